//! From the algebra's expressions to DataFusion's, and what scans, joins and aggregates ask of DataFusion.
//!
//! A column is named by its id, as in `price#7`, so a name means the same in every operator of a plan.
//!
//! | File | Exports |
//! |---|---|
//! | `expr`, `call`, `subquery` | expressions; calls of functions; subqueries |
//! | `scan`, `join`, `aggregate` | the arguments of those operators |
//! | `rewrite` | what DataFusion lacks, in terms of what it has |
//! | `fold` | constant expressions, for the planner to have them evaluated |
//! | `single_value` | the check on a decorrelated scalar subquery |

pub(crate) mod aggregate;
mod call;
mod expr;
mod fold;
pub(crate) mod join;
pub(crate) mod rewrite;
mod scan;
pub(crate) mod single_value;
mod subquery;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, SortExpr, Subquery};
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, Direction, ExprId, NodeId, NullOrder, Plan, Project, SortKey};

pub(crate) use self::expr::balanced;
pub use self::expr::{conjunction, convert};
pub(crate) use self::fold::Folder;
pub(crate) use self::scan::ScanSpec;
pub use self::scan::provider_of;
use crate::{Result, types};

/// Column names in DataFusion's plans are for reading, and the id makes them unique.
const LONGEST_NAME: usize = 32;

/// Turns the expressions of one plan into DataFusion's.
pub struct Exporter<'a> {
    plan: &'a Plan,
    state: &'a SessionState,
    fields: HashMap<ColumnId, FieldRef>,
    /// Each `EXISTS` and `ANY` so far, in terms of scalar subqueries.
    rewritten: HashMap<ExprId, ExprId>,
    /// What stands for the root of each scalar subquery so far.
    placeholders: HashMap<NodeId, Subquery>,
}

impl<'a> Exporter<'a> {
    /// Functions that `plan` only names are looked up in `state`.
    pub fn new(plan: &'a Plan, state: &'a SessionState) -> Self {
        Self { plan, state, fields: HashMap::new(), rewritten: HashMap::new(), placeholders: HashMap::new() }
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
