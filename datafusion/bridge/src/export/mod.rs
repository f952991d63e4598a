//! From the algebra's expressions to DataFusion's, and what scans, joins and aggregates ask of DataFusion.
//!
//! A column is named by its id, as in `price#7`, so a name means the same in every operator of a plan.
//!
//! | File | Exports |
//! |---|---|
//! | `expr`, `call`, `subquery` | expressions; calls of functions; subqueries |
//! | `conditional`, `lazy` | expressions whose operands guard each other; the functions that evaluate some of those |
//! | `hooks` | calls as their functions' own `simplify` has them |
//! | `scan`, `join`, `aggregate` | the arguments of those operators |
//! | `rewrite` | what DataFusion lacks, in terms of what it has |
//! | `fold` | constant expressions, for the planner to have them evaluated |
//! | `single_value` | the check on a decorrelated scalar subquery |

pub(crate) mod aggregate;
mod call;
mod conditional;
mod expr;
mod fold;
mod hooks;
pub(crate) mod join;
mod lazy;
pub(crate) mod rewrite;
mod scan;
pub(crate) mod single_value;
mod subquery;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, SortExpr, Subquery, Unnest};
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, Direction, ExprId, NodeId, NullOrder, Opaque, Plan, Project, SortKey};

pub(crate) use self::conditional::conjunction;
pub use self::expr::convert;
pub(crate) use self::fold::Folder;
pub(crate) use self::scan::ScanSpec;
pub use self::scan::provider_of;
use crate::operators::held_error::PendingError;
use crate::{Result, types};

/// Column names in DataFusion's plans are for reading, and the id makes them unique.
const LONGEST_NAME: usize = 32;

/// Where a plan is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// In this process, where a function can hold anything.
    Local,
    /// In others, which know functions by their names.
    Cluster,
}

/// Turns the expressions of one plan into DataFusion's.
pub struct Exporter<'a> {
    plan: &'a Plan,
    state: &'a SessionState,
    fields: HashMap<ColumnId, FieldRef>,
    /// Each `EXISTS` and `ANY` so far, in terms of scalar subqueries.
    rewritten: HashMap<ExprId, ExprId>,
    /// What stands for the root of each scalar subquery so far.
    placeholders: HashMap<NodeId, Subquery>,
    /// The errors of those that may fail.
    held_errors: HashMap<NodeId, PendingError>,
    target: Target,
    /// How many expressions around the current one have it in them twice.
    repetitions: u32,
}

impl<'a> Exporter<'a> {
    /// Functions that `plan` only names are looked up in `state`.
    pub fn new(plan: &'a Plan, state: &'a SessionState) -> Self {
        Self {
            plan,
            state,
            fields: HashMap::new(),
            rewritten: HashMap::new(),
            placeholders: HashMap::new(),
            held_errors: HashMap::new(),
            target: Target::Local,
            repetitions: 0,
        }
    }

    pub(crate) fn for_cluster(self) -> Self {
        Self { target: Target::Cluster, ..self }
    }

    /// The name and the type of a column. It is always nullable: operators work out their own nullability.
    pub fn field(&mut self, id: ColumnId) -> Result<FieldRef> {
        if let Some(field) = self.fields.get(&id) {
            return Ok(field.clone());
        }
        let column = self.plan.column(id);
        let name = &column.name()[..column.name().floor_char_boundary(LONGEST_NAME)];
        let field = Arc::new(Field::new(format!("{name}#{}", id.index()), types::to_arrow(column.data_type())?, true));
        self.fields.insert(id, field.clone());
        Ok(field)
    }

    /// The [field](Self::field) of each column.
    pub fn fields(&mut self, columns: &[ColumnId]) -> Result<Vec<FieldRef>> {
        columns.iter().map(|&column| self.field(column)).collect()
    }

    /// Those fields as a schema.
    pub fn schema(&mut self, columns: &[ColumnId]) -> Result<DFSchemaRef> {
        schema_of(self.fields(columns)?)
    }

    pub(crate) fn column(&mut self, id: ColumnId) -> Result<Expr> {
        Ok(Expr::Column(Column::new_unqualified(self.field(id)?.name())))
    }

    pub(crate) fn columns(&mut self, ids: &[ColumnId]) -> Result<Vec<Expr>> {
        ids.iter().map(|&id| self.column(id)).collect()
    }

    pub(crate) fn sort_keys(&mut self, keys: &[SortKey]) -> Result<Vec<SortExpr>> {
        let mut export = |key: &SortKey| {
            Ok(self.column(key.column)?.sort(key.direction == Direction::Ascending, key.nulls == NullOrder::First))
        };
        keys.iter().map(&mut export).collect()
    }

    /// DataFusion's operator for `opaque`, over empty inputs, if it has one.
    pub(crate) fn opaque_operator(&mut self, opaque: &Opaque) -> Result<Option<LogicalPlan>> {
        let Some(LogicalPlan::Unnest(unnest)) = opaque.implementation.get().filter(|_| opaque.carried > 0) else {
            return Ok(opaque.implementation.get().cloned());
        };
        let own = unnest.input.schema();
        let carried = self.schema(&opaque.input_columns[0][own.fields().len()..])?;
        let input = EmptyRelation { produce_one_row: false, schema: Arc::new(own.join(&carried)?) };
        let input = Arc::new(LogicalPlan::EmptyRelation(input));
        Ok(Some(LogicalPlan::Unnest(Unnest::try_new(input, unnest.exec_columns.clone(), unnest.options.clone())?)))
    }

    /// The value of each column of `project`.
    pub fn outputs(&mut self, project: &Project) -> Result<Vec<Expr>> {
        let mut exprs = Vec::with_capacity(project.columns().len());
        for &column in project.columns() {
            let definition = project.definition(column).unwrap_or(self.plan.reference(column));
            let field = self.field(column)?;
            exprs.push(self.expr_as(definition, field.data_type())?);
        }
        Ok(exprs)
    }
}

/// A schema of unqualified `fields`.
pub fn schema_of(fields: Vec<FieldRef>) -> Result<DFSchemaRef> {
    Ok(Arc::new(DFSchema::try_from(Arc::new(Schema::new(fields)))?))
}
