//! A physical plan in the logical nodes that survive `datafusion-proto` and a cut into stages.
//!
//! Whoever runs it adds exchanges and sorts of its own. An exported node has the columns of ours in any order, and is
//! read by name.
//!
//! | File | Exports |
//! |---|---|
//! | `mod` | projections, sorts, limits, unions and opaque operators |
//! | `leaves` | scans and `VALUES` |
//! | `join` | joins |
//! | `grouping` | aggregates and windows |
//! | `subqueries` | scalar subqueries, as cross joins |
//! | `files` | nothing: file patterns and Parquet footers that a cluster would get wrong |
//! | `nodes` | nothing: DataFusion's nodes, built without inferring schemas |
//! | `settings` | nothing: the shortcuts of DataFusion's physical rules that are wrong for a plan |

mod files;
mod grouping;
mod join;
mod leaves;
mod nodes;
mod settings;
mod subqueries;

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, AggregateUDF, Expr, LogicalPlan, ScalarUDF, lit};
use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, ColumnId, Exchange, ExprId, Filter, Hint, Join, Limit, Node, NodeId, Opaque, PartitionSort, Plan,
    Project, Quantifier, Ref, Scan, SetKind, SetOperation, Sort, Values, Window, with_stack,
};

pub use self::files::with_guarded_files;
use self::nodes::{filtered, no_rows, projected};
pub use self::settings::keep_sound_shortcuts;
use crate::export::rewrite;
use crate::export::single_value::SingleValue;
use crate::guards::false_constants::{always, opaque};
use crate::repair::similar_to_regex;
use crate::{Error, Exporter, Result, convert, guards};

/// The functions that an exported plan may call, beyond DataFusion's.
pub fn own_functions() -> Vec<ScalarUDF> {
    guards::scalar_functions().into_iter().chain([SingleValue::new().into(), similar_to_regex()]).collect()
}

/// Likewise, the aggregate functions.
pub fn own_aggregate_functions() -> Vec<AggregateUDF> {
    guards::aggregate_functions()
}

/// The plan below `root`, with the same joins in the same order. Its columns have the names of `names`.
pub fn export(plan: &Plan, root: NodeId, names: &DFSchema, state: &SessionState) -> Result<LogicalPlan> {
    let mut exporter = LogicalExporter {
        plan,
        exprs: Exporter::new(plan, state).for_cluster(),
        done: HashMap::new(),
        expanded_terms: HashMap::new(),
        has_lone_offset: false,
        joined_subqueries: 0,
    };
    let columns = plan.node(root).columns();
    let mut fields = Vec::with_capacity(columns.len());
    for (&column, (qualifier, named)) in columns.iter().zip(names.iter()) {
        let field = Field::clone(&*exporter.exprs.field(column)?).with_name(named.name());
        fields.push((qualifier.cloned(), Arc::new(field)));
    }
    let schema = Arc::new(DFSchema::new_with_metadata(fields, Default::default())?);
    Ok(guards::guarded_plan(Arc::unwrap_or_clone(exporter.deliver(root, columns, schema)?))?)
}

struct LogicalExporter<'a> {
    plan: &'a Plan,
    exprs: Exporter<'a>,
    done: HashMap<NodeId, Arc<LogicalPlan>>,
    /// For each computed column, the most terms that it has with all definitions below it put in.
    expanded_terms: HashMap<ColumnId, u32>,
    /// Whether an offset without a limit is among the operators exported so far.
    has_lone_offset: bool,
    /// Numbers the subqueries, so that their columns have names of their own.
    joined_subqueries: usize,
}

impl LogicalExporter<'_> {
    fn node(&mut self, id: NodeId) -> Result<Arc<LogicalPlan>> {
        if let Some(known) = self.done.get(&id) {
            return Ok(known.clone());
        }
        let exported = with_stack(|| self.operator(id))?;
        self.done.insert(id, exported.clone());
        Ok(exported)
    }

    fn operator(&mut self, id: NodeId) -> Result<Arc<LogicalPlan>> {
        let plan = self.plan;
        let node = plan.node(id);
        let input = || below_enforcers(plan, node.inputs()[0]);
        if is_enforcer(node) || node.operator::<Hint>().is_some() {
            self.node(input())
        } else if let Some(reference) = node.operator::<Ref>() {
            let block = self.node(input())?;
            self.project(&reference.project, block)
        } else if let Some(project) = node.operator::<Project>() {
            let input = self.node(input())?;
            self.project(project, input)
        } else if let Some(scan) = node.operator::<Scan>() {
            self.scan(scan, None, None)
        } else if let Some(filter) = node.operator::<Filter>() {
            match plan.node(input()).operator::<Scan>() {
                Some(scan) => self.scan(scan, Some(filter.predicate), None),
                None => {
                    let rows = filtered(self.node(input())?, self.exprs.predicate(filter.predicate)?);
                    self.without_subqueries(rows)
                }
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

    /// `columns` of `node`, under the names and types of `schema`.
    fn deliver(&mut self, node: NodeId, columns: &[ColumnId], schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
        let mut exprs = Vec::with_capacity(columns.len());
        for (&column, target) in columns.iter().zip(schema.fields()) {
            exprs.push(convert(self.exprs.column(column)?, self.exprs.field(column)?.data_type(), target.data_type()));
        }
        projected(self.node(node)?, exprs, schema)
    }

    /// Turns the fields of `input` into `columns`, by position.
    fn adopt(&mut self, input: Arc<LogicalPlan>, columns: &[ColumnId]) -> Result<Arc<LogicalPlan>> {
        let schema = self.exprs.schema(columns)?;
        if input.schema().fields() == schema.fields() {
            return Ok(input);
        }
        let exprs = (input.schema().iter().zip(schema.fields()))
            .map(|(source, target)| convert(Expr::from(source), source.1.data_type(), target.data_type()))
            .collect();
        projected(input, exprs, schema)
    }

    fn project(&mut self, project: &Project, input: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        let mut outputs = self.exprs.outputs(project)?;
        for (output, &column) in outputs.iter_mut().zip(project.columns()) {
            if project.definition(column).is_some_and(|definition| self.expands_too_far(column, definition)) {
                *output = opaque(std::mem::take(output))?;
            }
        }
        let rows = projected(input, outputs, self.exprs.schema(project.columns())?)?;
        self.without_subqueries(rows)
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

    /// The input of an operator that needs it in some order.
    ///
    /// DataFusion's rules move a sort below an offset without a limit, which then skips other rows. They stop at a filter.
    fn to_be_sorted(&self, input: Arc<LogicalPlan>) -> Arc<LogicalPlan> {
        if self.has_lone_offset { filtered(input, always().call(Vec::new())) } else { input }
    }

    fn sort(&mut self, sort: &Sort, input: NodeId, fetch: Option<usize>) -> Result<Arc<LogicalPlan>> {
        let input = self.node(input)?;
        if sort.keys.is_empty() {
            return Ok(input);
        }
        let input = self.to_be_sorted(input);
        Ok(Arc::new(LogicalPlan::Sort(logical::Sort { expr: self.exprs.sort_keys(&sort.keys)?, input, fetch })))
    }

    fn limit(&mut self, limit: &Limit, input: NodeId) -> Result<Arc<LogicalPlan>> {
        let below = self.plan.node(input);
        if limit.fetch == Some(0) {
            return no_rows(self.exprs.schema(below.columns())?);
        }
        // DataFusion counts rows in signed numbers, and no input is longer than those reach.
        let offset = i64::try_from(limit.offset).unwrap_or(i64::MAX);
        let fetch = limit.fetch.and_then(|fetch| i64::try_from(fetch).ok());
        let needed = fetch.and_then(|fetch| usize::try_from(fetch.checked_add(offset)?).ok());
        let input = if let Some(sort) = below.operator::<Sort>() {
            self.sort(sort, below.inputs()[0], needed)?
        } else if let Some(scan) = below.operator::<Scan>() {
            self.scan(scan, None, needed)?
        } else {
            self.node(input)?
        };
        self.has_lone_offset |= offset > 0 && fetch.is_none();
        let limit = logical::Limit { skip: Some(lit(offset).into()), fetch: fetch.map(|it| lit(it).into()), input };
        Ok(Arc::new(LogicalPlan::Limit(limit)))
    }

    fn set_operation(&mut self, operation: &SetOperation, inputs: &[NodeId]) -> Result<Arc<LogicalPlan>> {
        if (operation.kind, operation.quantifier) != (SetKind::Union, Quantifier::All) {
            return self.node(rewrite::set_operation(self.plan, operation, inputs)?);
        }
        let schema = self.exprs.schema(&operation.columns)?;
        let branches = inputs.iter().zip(&operation.input_columns);
        let branches = branches.map(|(&input, columns)| self.deliver(input, columns, schema.clone()));
        nodes::united(branches.collect::<Result<_>>()?, &schema)
    }

    fn opaque(&mut self, opaque: &Opaque, inputs: &[NodeId]) -> Result<Arc<LogicalPlan>> {
        let operator = match self.exprs.opaque_operator(opaque)? {
            Some(LogicalPlan::RecursiveQuery(_)) => return Err(Error::unsupported("a recursive query on a cluster")),
            Some(LogicalPlan::Extension(_)) | None => {
                return Err(Error::unsupported(format!("the extension node {} on a cluster", opaque.name)));
            }
            Some(operator) => operator,
        };
        let mut delivered = Vec::with_capacity(inputs.len());
        for ((&input, columns), stand_in) in inputs.iter().zip(&opaque.input_columns).zip(operator.inputs()) {
            delivered.push(Arc::unwrap_or_clone(self.deliver(input, columns, stand_in.schema().clone())?));
        }
        let mut delivered = delivered.into_iter();
        let rebuilt = operator.map_children(|old| Ok(Transformed::yes(delivered.next().unwrap_or(old))))?;
        self.adopt(Arc::new(rebuilt.data), &opaque.columns)
    }
}

fn is_enforcer(node: &Node) -> bool {
    node.operator::<Exchange>().is_some() || node.operator::<PartitionSort>().is_some()
}

fn below_enforcers(plan: &Plan, mut id: NodeId) -> NodeId {
    while is_enforcer(plan.node(id)) {
        id = plan.node(id).inputs()[0];
    }
    id
}
