//! Builds DataFusion's operators for an exported plan, each once and with the exchanges and sorts that it needs.
//!
//! DataFusion's physical planner and rules arrive at much the same plan, but rebuild every operator several times on
//! the way, and know nothing of our estimates. They still get the plans that `survey` turns down.
//!
//! | File | Job |
//! |---|---|
//! | `survey` | whether a plan can be built here, and its scans |
//! | `mod` | filters, unions, spools and subqueries |
//! | `flow` | an operator's rows, and moving them between partitions |
//! | `grouping` | aggregates and windows |
//! | `join`, `array_table` | joins; the size up to which one on an integer uses an array |
//! | `order` | sorts and limits |
//! | `projection` | projections |
//! | `runtime_filter` | what a join or a top-N finds out while it runs, on its way down to the scans |
//! | `scan` | scans, with the filters that reach them |

mod array_table;
mod flow;
mod grouping;
mod join;
mod order;
mod projection;
mod runtime_filter;
mod scan;
mod survey;

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::{
    PhysicalPlanningContext, ScalarSubqueryResults, SubqueryIndex,
};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Values};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::scalar_subquery::{ScalarSubqueryExec, ScalarSubqueryLink};
use datafusion::physical_plan::union::UnionExec;
use vaterite_algebra::with_stack;

use self::array_table::ArrayTable;
use self::flow::{Flow, Work};
use self::runtime_filter::RuntimeFilters;
pub(crate) use self::survey::Survey;
use crate::export::{Estimates, JoinNode, OnePhaseNode};
use crate::spool::{SpoolNode, Spools};

type Operator = Arc<dyn ExecutionPlan>;

struct Assembler<'a> {
    state: &'a SessionState,
    survey: &'a Survey<'a>,
    estimates: &'a Estimates,
    spools: Spools,
    /// The scalar subqueries of the query that is being built.
    subqueries: PhysicalPlanningContext,
    /// The bound that a join built now would inherit from those above it, if that is known.
    array_table: Option<ArrayTable>,
    /// Among the operators built so far.
    has_window: bool,
}

/// The operators of the plan that `survey` has seen.
pub(crate) fn assemble(survey: &Survey<'_>, estimates: &Estimates, state: &SessionState) -> Result<Operator> {
    let (spools, subqueries) = Default::default();
    let array_table = Some(ArrayTable::new(None, state.config_options()));
    Assembler { state, survey, estimates, spools, subqueries, array_table, has_window: false }.query(survey.root)
}

/// The position of the column that `expr` is, whatever it calls that.
fn position_of(expr: &Expr, input: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Alias(alias) => position_of(&alias.expr, input),
        Expr::Column(column) => input.maybe_index_of_column(column),
        _ => None,
    }
}

impl Assembler<'_> {
    fn config(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn lower(&self, expr: &Expr, input: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        create_physical_expr(expr, input, self.state.execution_props(), &self.subqueries)
    }

    /// A plan that runs on its own, after its scalar subqueries.
    fn query(&mut self, root: &LogicalPlan) -> Result<Operator> {
        let (survey, mut links) = (self.survey, Vec::new());
        let subqueries = survey.subqueries_of(root);
        for (position, subquery) in subqueries.iter().enumerate() {
            let plan = with_stack(|| self.query(&subquery.subquery))?;
            links.push(ScalarSubqueryLink { plan: flow::in_one_partition(plan), index: SubqueryIndex::new(position) });
        }
        let indexes = subqueries.iter().zip(&links).map(|(&subquery, link)| (subquery.clone(), link.index)).collect();
        let results = ScalarSubqueryResults::new(links.len());
        let outer = std::mem::replace(&mut self.subqueries, PhysicalPlanningContext::new(indexes, results.clone()));
        let plan = self.flow(root, RuntimeFilters::default())?.plan;
        self.subqueries = outer;
        Ok(if links.is_empty() { plan } else { Arc::new(ScalarSubqueryExec::new(plan, links, results)) })
    }

    /// The rows of `node`, of which those that fail one of `filters` may be missing.
    fn flow(&mut self, node: &LogicalPlan, filters: RuntimeFilters) -> Result<Flow> {
        self.narrowed(node, None, filters)
    }

    /// Likewise. A projection, a filter or a join gives only the columns at the positions `kept`, and so copies no others.
    fn narrowed(&mut self, node: &LogicalPlan, kept: Option<Vec<usize>>, filters: RuntimeFilters) -> Result<Flow> {
        let flow = with_stack(|| match node {
            LogicalPlan::TableScan(_) => self.scan(node, None, kept, filters),
            LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::TableScan(_)) => {
                self.scan(&filter.input, Some(node), kept, filters)
            }
            LogicalPlan::Filter(Filter { predicate, input, .. }) => {
                let (rows, lowered) = (self.flow(input, filters)?, self.lower(predicate, input.schema())?);
                self.filter(self.spread(rows, Work::of([predicate]))?, lowered, kept)
            }
            LogicalPlan::Projection(projection) => self.projection(projection, kept, filters),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, grouping::Phases::Two, filters),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Sort(sort) => self.sort(sort, filters),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.flow(input, filters.clone()));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                Ok(Flow::above(UnionExec::try_new(inputs.iter().map(|it| it.plan.clone()).collect())?, &inputs))
            }
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => {
                Ok(Flow::leaf(Arc::new(PlaceholderRowExec::new(empty.schema.inner().clone()))))
            }
            LogicalPlan::EmptyRelation(empty) => Ok(Flow::leaf(Arc::new(EmptyExec::new(empty.schema.inner().clone())))),
            _ if let Some(join) = JoinNode::of(node) => self.join(node, join, kept, filters),
            _ if let Some(aggregate) = OnePhaseNode::within(node) => {
                self.aggregate(aggregate, grouping::Phases::One, filters)
            }
            _ if let Some(spool) = SpoolNode::of(node) => self.spool(spool),
            other => internal_err!("the survey has let `{}` pass", other.display()),
        })?;
        Ok(Flow { rows: self.estimates.rows(node).unwrap_or(flow.rows), ..flow })
    }

    fn filter(&self, input: Flow, predicate: Arc<dyn PhysicalExpr>, kept: Option<Vec<usize>>) -> Result<Flow> {
        let filter = FilterExecBuilder::new(predicate, input.plan.clone()).apply_projection(kept)?;
        Ok(input.through(filter.with_batch_size(self.state.config().batch_size()).build()?))
    }

    fn values(&self, Values { schema, values }: &Values) -> Result<Flow> {
        let rows = values.iter().map(|row| row.iter().map(|cell| self.lower(cell, schema)).collect());
        Ok(Flow::leaf(MemorySourceConfig::try_new_as_values(schema.inner().clone(), rows.collect::<Result<_>>()?)?))
    }

    fn spool(&mut self, spool: &SpoolNode) -> Result<Flow> {
        let reader = match self.spools.reader(spool) {
            Some(reader) => reader,
            None => {
                // It runs below whichever reader comes first.
                let outer_table = self.array_table.take();
                let producer = self.query(spool.block())?;
                self.array_table = outer_table;
                self.spools.first_reader(spool, producer)
            }
        };
        Ok(Flow { rows: self.estimates.rows(spool.block()).unwrap_or(f64::INFINITY), ..Flow::leaf(reader) })
    }
}
