//! From the algebra to a logical plan that `assemble` and DataFusion's physical planner take as it is.
//!
//! A column's field depends on its id alone, so schemas are put together rather than inferred. An exported operator
//! has the columns of its node in any order, and is read by name.
//!
//! | File | Exports |
//! |---|---|
//! | `mod` | projections, sorts, limits, unions and opaque operators |
//! | `common_parts` | what several calls of an aggregate compute, once |
//! | `counter` | counters of actual rows |
//! | `estimates` | the rows of each exported operator |
//! | `expr`, `call` | expressions; calls of functions |
//! | `fold` | constant expressions, for the planner to have them evaluated |
//! | `grouping` | aggregates and windows |
//! | `join`, `join_node` | joins, as extension nodes; their physical operators |
//! | `leaf` | scans with their filters, and `VALUES` |
//! | `lower` | what DataFusion lacks, restated in the algebra |
//! | `lost_traits` | orders and partitionings that DataFusion's physical rules lose track of |
//! | `one_phase` | aggregates without a partial phase |
//! | `padding` | constants that an outer join makes NULL |
//! | `shortcuts` | which shortcuts of DataFusion's physical rules are right for a plan |
//! | `single_value` | the check on a decorrelated scalar subquery |
//! | `standard/` | an exported plan without extension nodes or subqueries, for a cluster |
//! | `stream/` | plans in the stream convention, which go straight to operators |

mod call;
mod common_parts;
mod counter;
mod estimates;
mod expr;
mod fold;
mod grouping;
mod join;
mod join_node;
mod leaf;
mod lost_traits;
mod lower;
mod one_phase;
mod padding;
mod shortcuts;
mod single_value;
mod standard;
mod stream;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, Projection, SortExpr, lit};
use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, ColumnId, Direction, Exchange, ExprId, Filter, Hint, Join, Limit, NodeId, NullOrder, Opaque,
    PartitionSort, Plan, Project, Quantifier, Ref, Scan, SetKind, SetOperation, Sort, SortKey, Values, Window,
    with_stack,
};

use self::counter::CounterNode;
pub(crate) use self::counter::{Tallies, keeps_every_row};
pub(crate) use self::estimates::{Estimates, Origins, address};
pub(crate) use self::expr::balanced;
use self::expr::convert;
pub(crate) use self::fold::Folder;
pub(crate) use self::join_node::{Algorithm, JoinNode, JoinParts, JoinPlanner, MERGE_ORDER};
pub(crate) use self::lost_traits::restoring_lost_traits;
pub(crate) use self::one_phase::{OnePhaseNode, OnePhasePlanner};
pub(crate) use self::shortcuts::{keep_sound_shortcuts, with_sound_shortcuts};
pub(crate) use self::standard::{in_standard_nodes, own_functions};
pub(crate) use self::stream::{ReadyNode, ReadyPlanner, StreamExporter, StreamInputs};
use crate::spool::SpoolNode;
use crate::{Error, Result, types};

/// Column names in DataFusion's plans are for reading, and the id makes them unique.
const LONGEST_NAME: usize = 32;
/// DataFusion's time for a union grows with the square of its inputs.
const WIDEST_UNION: usize = 64;

/// Whether an exported plan counts the rows of its nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counting {
    Off,
    /// Nothing is pushed into a scan, whose count would then be that of another node.
    On,
}

/// The `columns` of the plan below `root`, called `names`.
pub(crate) fn export(
    plan: &Plan,
    root: NodeId,
    columns: &[ColumnId],
    names: &[Column],
    state: &SessionState,
    counting: Counting,
) -> Result<(LogicalPlan, Origins)> {
    if !plan.try_node(root)?.outer_columns().is_empty() {
        return Err(Error::unsupported("a plan that reads columns of an enclosing query"));
    }
    let mut exporter = Exporter::new(plan, state, counting);
    let mut fields = Vec::with_capacity(columns.len());
    for (&column, name) in columns.iter().zip(names) {
        let field = Field::clone(&*exporter.field(column)?).with_name(&name.name);
        fields.push((name.relation.clone(), Arc::new(field)));
    }
    let schema = Arc::new(DFSchema::new_with_metadata(fields, Default::default())?);
    Ok((Arc::unwrap_or_clone(exporter.deliver(root, columns, schema)?), exporter.origins))
}

/// A predicate without subqueries, and the schema of the columns that it reads, in the order of their ids.
pub(crate) fn export_predicate(plan: &Plan, predicate: ExprId, state: &SessionState) -> Result<(Expr, DFSchemaRef)> {
    let mut exporter = Exporter::new(plan, state, Counting::Off);
    Ok((exporter.predicate(predicate)?, exporter.schema(plan.expr(predicate).columns().as_slice())?))
}

struct Exporter<'a> {
    plan: &'a Plan,
    state: &'a SessionState,
    counting: Counting,
    fields: HashMap<ColumnId, FieldRef>,
    done: HashMap<NodeId, Arc<LogicalPlan>>,
    origins: Origins,
    /// For each computed column, the most terms that it has with all definitions below it put in.
    expanded_terms: HashMap<ColumnId, u32>,
    /// Whether an offset without a limit is among the operators exported so far.
    has_lone_offset: bool,
}

impl<'a> Exporter<'a> {
    fn new(plan: &'a Plan, state: &'a SessionState, counting: Counting) -> Self {
        let (fields, done, origins, expanded_terms) = Default::default();
        Self { plan, state, counting, fields, done, origins, expanded_terms, has_lone_offset: false }
    }

    fn node(&mut self, id: NodeId) -> Result<Arc<LogicalPlan>> {
        if let Some(known) = self.done.get(&id) {
            return Ok(known.clone());
        }
        let mut exported = with_stack(|| self.operator(id))?;
        if self.counting == Counting::On && !keeps_every_row(self.plan.node(id)) {
            exported = CounterNode::over(exported, id);
        }
        self.done.insert(id, exported.clone());
        self.origins.push((exported.clone(), id));
        Ok(exported)
    }

    fn operator(&mut self, id: NodeId) -> Result<Arc<LogicalPlan>> {
        let plan = self.plan;
        let node = plan.node(id);
        let input = || below_enforcers(plan, node.inputs()[0]);
        if is_enforcer(node) || node.operator::<Hint>().is_some() {
            self.node(input())
        } else if let Some(reference) = node.operator::<Ref>() {
            let block = SpoolNode::over(node.inputs()[0], self.node(node.inputs()[0])?);
            self.project(&reference.project, block)
        } else if let Some(project) = node.operator::<Project>() {
            let input = self.node(input())?;
            self.project(project, input)
        } else if let Some(scan) = node.operator::<Scan>() {
            self.scan(scan, None, None)
        } else if let Some(filter) = node.operator::<Filter>() {
            match plan.node(input()).operator::<Scan>().filter(|_| self.counting == Counting::Off) {
                Some(scan) => self.scan(scan, Some(filter.predicate), None),
                None => Ok(filtered(self.node(input())?, self.predicate(filter.predicate)?)),
            }
        } else if let Some(join) = node.operator::<Join>() {
            self.join(node, join)
        } else if let Some(aggregate) = node.operator::<Aggregate>() {
            self.aggregate(node, aggregate)
        } else if let Some(window) = node.operator::<Window>() {
            self.window(window, input())
        } else if let Some(sort) = node.operator::<Sort>() {
            self.sort(sort, input(), None)
        } else if let Some(limit) = node.operator::<Limit>() {
            self.limit(limit, input())
        } else if let Some(values) = node.operator::<Values>() {
            self.values(values)
        } else if let Some(operation) = node.operator::<SetOperation>() {
            self.set_operation(operation, node.inputs())
        } else if let Some(opaque) = node.operator::<Opaque>() {
            self.opaque(opaque, node.inputs())
        } else {
            Err(Error::unsupported(format!("running a node of class {}", node.class())))
        }
    }

    /// Every field is nullable here. Physical operators work out their own nullability.
    fn field(&mut self, id: ColumnId) -> Result<FieldRef> {
        if let Some(field) = self.fields.get(&id) {
            return Ok(field.clone());
        }
        let column = self.plan.column(id);
        let name = &column.name()[..column.name().floor_char_boundary(LONGEST_NAME)];
        let field = Arc::new(Field::new(format!("{name}#{}", id.index()), types::to_arrow(column.data_type())?, true));
        self.fields.insert(id, field.clone());
        Ok(field)
    }

    fn fields(&mut self, columns: &[ColumnId]) -> Result<Vec<FieldRef>> {
        columns.iter().map(|&column| self.field(column)).collect()
    }

    fn schema(&mut self, columns: &[ColumnId]) -> Result<DFSchemaRef> {
        schema_of(self.fields(columns)?)
    }

    fn column(&mut self, id: ColumnId) -> Result<Expr> {
        Ok(Expr::Column(Column::new_unqualified(self.field(id)?.name())))
    }

    fn columns(&mut self, ids: &[ColumnId]) -> Result<Vec<Expr>> {
        ids.iter().map(|&id| self.column(id)).collect()
    }

    fn sort_keys(&mut self, keys: &[SortKey]) -> Result<Vec<SortExpr>> {
        let mut export = |key: &SortKey| {
            Ok(self.column(key.column)?.sort(key.direction == Direction::Ascending, key.nulls == NullOrder::First))
        };
        keys.iter().map(&mut export).collect()
    }

    /// `columns` of `node`, under the names and types of `schema`.
    fn deliver(&mut self, node: NodeId, columns: &[ColumnId], schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
        let mut exprs = Vec::with_capacity(columns.len());
        for (&column, target) in columns.iter().zip(schema.fields()) {
            exprs.push(convert(self.column(column)?, self.field(column)?.data_type(), target.data_type()));
        }
        projected(self.node(node)?, exprs, schema)
    }

    /// Turns the fields of `input` into `columns`, by position.
    fn adopt(&mut self, input: Arc<LogicalPlan>, columns: &[ColumnId]) -> Result<Arc<LogicalPlan>> {
        let schema = self.schema(columns)?;
        if input.schema().fields() == schema.fields() {
            return Ok(input);
        }
        let exprs = (input.schema().iter().zip(schema.fields()))
            .map(|(source, target)| convert(Expr::from(source), source.1.data_type(), target.data_type()))
            .collect();
        projected(input, exprs, schema)
    }

    fn project(&mut self, project: &Project, input: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        let mut outputs = self.outputs(project)?;
        for (output, &column) in outputs.iter_mut().zip(project.columns()) {
            if project.definition(column).is_some_and(|definition| self.expands_too_far(column, definition)) {
                *output = padding::unknown(std::mem::take(output))?;
            }
        }
        projected(input, outputs, self.schema(project.columns())?)
    }

    /// DataFusion copies definitions into a filter until it meets a volatile one, which can double it at each step.
    fn expands_too_far(&mut self, column: ColumnId, definition: ExprId) -> bool {
        const MOST_TERMS: u32 = 256;
        let expr = self.plan.expr(definition);
        let largest_read = expr.columns().iter().filter_map(|read| self.expanded_terms.get(&read)).max();
        let terms = expr.size().saturating_mul(largest_read.copied().unwrap_or(1));
        let is_too_far = terms > MOST_TERMS && terms > expr.size() && expr.size() > 1;
        self.expanded_terms.insert(column, if is_too_far { 1 } else { terms });
        is_too_far
    }

    fn outputs(&mut self, project: &Project) -> Result<Vec<Expr>> {
        let mut exprs = Vec::with_capacity(project.columns().len());
        for &column in project.columns() {
            let definition = project.definition(column).unwrap_or(self.plan.reference(column));
            let field = self.field(column)?;
            exprs.push(self.expr_as(definition, field.data_type())?);
        }
        Ok(exprs)
    }

    /// The input of an operator that needs it in some order.
    ///
    /// DataFusion's rules move a sort below an offset without a limit, which then skips other rows. They stop at a filter.
    fn to_be_sorted(&self, input: Arc<LogicalPlan>) -> Arc<LogicalPlan> {
        if self.has_lone_offset { filtered(input, padding::always().call(Vec::new())) } else { input }
    }

    fn sort(&mut self, sort: &Sort, input: NodeId, fetch: Option<usize>) -> Result<Arc<LogicalPlan>> {
        let input = self.node(input)?;
        if sort.keys.is_empty() {
            return Ok(input);
        }
        let input = self.to_be_sorted(input);
        Ok(Arc::new(LogicalPlan::Sort(logical::Sort { expr: self.sort_keys(&sort.keys)?, input, fetch })))
    }

    fn limit(&mut self, limit: &Limit, input: NodeId) -> Result<Arc<LogicalPlan>> {
        let below = self.plan.node(input);
        if limit.fetch == Some(0) {
            return Ok(no_rows(self.schema(below.columns())?));
        }
        // DataFusion counts rows in signed numbers, and no input is longer than those reach.
        let offset = i64::try_from(limit.offset).unwrap_or(i64::MAX);
        let fetch = limit.fetch.and_then(|fetch| i64::try_from(fetch).ok());
        let needed = fetch.and_then(|fetch| usize::try_from(fetch.checked_add(offset)?).ok());
        let input = if let Some(sort) = below.operator::<Sort>() {
            self.sort(sort, below.inputs()[0], needed)?
        } else if let Some(scan) = below.operator::<Scan>().filter(|_| self.counting == Counting::Off) {
            self.scan(scan, None, needed)?
        } else if let Some(filter) = below.operator::<Filter>().filter(|_| self.counting == Counting::Off)
            && let Some(scan) = self.plan.node(below_enforcers(self.plan, below.inputs()[0])).operator::<Scan>()
        {
            self.scan(scan, Some(filter.predicate), needed)?
        } else {
            self.node(input)?
        };
        self.has_lone_offset |= offset > 0 && fetch.is_none();
        let (skip, fetch) = (Some(Box::new(lit(offset))), fetch.map(|fetch| Box::new(lit(fetch))));
        Ok(Arc::new(LogicalPlan::Limit(logical::Limit { skip, fetch, input })))
    }

    fn set_operation(&mut self, operation: &SetOperation, inputs: &[NodeId]) -> Result<Arc<LogicalPlan>> {
        if (operation.kind, operation.quantifier) != (SetKind::Union, Quantifier::All) {
            return self.node(lower::set_operation(self.plan, operation, inputs)?);
        }
        let schema = self.schema(&operation.columns)?;
        let mut inputs: Vec<_> = (inputs.iter().zip(&operation.input_columns))
            .map(|(&input, columns)| self.deliver(input, columns, schema.clone()))
            .collect::<Result<_>>()?;
        let united = |inputs| Arc::new(LogicalPlan::Union(logical::Union { inputs, schema: schema.clone() }));
        while inputs.len() > WIDEST_UNION {
            let size = inputs.len().div_ceil(inputs.len().div_ceil(WIDEST_UNION));
            let part = |part: &[Arc<LogicalPlan>]| if let [only] = part { only.clone() } else { united(part.to_vec()) };
            inputs = inputs.chunks(size).map(part).collect();
        }
        Ok(united(inputs))
    }

    fn opaque(&mut self, opaque: &Opaque, inputs: &[NodeId]) -> Result<Arc<LogicalPlan>> {
        let operator = (opaque.implementation.get::<LogicalPlan>())
            .filter(|operator| operator.inputs().len() == inputs.len())
            .ok_or_else(|| Error::unsupported(format!("running {}, which is not DataFusion's", opaque.name)))?;
        let mut delivered = Vec::with_capacity(inputs.len());
        for ((&input, columns), stand_in) in inputs.iter().zip(&opaque.input_columns).zip(operator.inputs()) {
            delivered.push(Arc::unwrap_or_clone(self.deliver(input, columns, stand_in.schema().clone())?));
        }
        let mut delivered = delivered.into_iter();
        let rebuilt = operator.clone().map_children(|old| Ok(Transformed::yes(delivered.next().unwrap_or(old))))?;
        self.adopt(Arc::new(rebuilt.data), &opaque.columns)
    }
}

/// DataFusion drops any that it is given, and adds those that its operators require, which are the same.
fn is_enforcer(node: &vaterite_algebra::Node) -> bool {
    node.operator::<Exchange>().is_some() || node.operator::<PartitionSort>().is_some()
}

fn below_enforcers(plan: &Plan, mut id: NodeId) -> NodeId {
    while is_enforcer(plan.node(id)) {
        id = plan.node(id).inputs()[0];
    }
    id
}

fn schema_of(fields: Vec<FieldRef>) -> Result<DFSchemaRef> {
    Ok(Arc::new(DFSchema::from_unqualified_fields(fields.into(), Default::default())?))
}

fn no_rows(schema: DFSchemaRef) -> Arc<LogicalPlan> {
    Arc::new(LogicalPlan::EmptyRelation(logical::EmptyRelation { produce_one_row: false, schema }))
}

fn one_row() -> Arc<LogicalPlan> {
    let schema = Arc::new(DFSchema::empty());
    Arc::new(LogicalPlan::EmptyRelation(logical::EmptyRelation { produce_one_row: true, schema }))
}

fn filtered(input: Arc<LogicalPlan>, predicate: Expr) -> Arc<LogicalPlan> {
    Arc::new(LogicalPlan::Filter(logical::Filter::new(predicate, input)))
}

/// Outputs `exprs`, under the names of `schema`.
fn projected(input: Arc<LogicalPlan>, exprs: Vec<Expr>, schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
    let named = exprs.into_iter().zip(schema.iter()).map(|(expr, (qualifier, field))| match &expr {
        Expr::Column(column) if column.name == *field.name() && column.relation.as_ref() == qualifier => expr,
        _ => expr.alias_qualified(qualifier.cloned(), field.name()),
    });
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new_with_schema(named.collect(), input, schema.clone())?)))
}
