//! The builder of batch operators, which reads the physical algebra.
//!
//! A reader tells its input what it needs in a [`Request`], and gets a [`Subplan`] with just those columns, in the
//! order of their ids. The plan's exchanges and sorts are built where they stand. Each operator still checks what it
//! requires, since a scan may come with other partitions than the planner assumed.
//!
//! | File | Builds |
//! |---|---|
//! | `mod` | a query with its scalar subqueries, and the dispatch over nodes |
//! | `request`, `subplan` | nothing: what goes down the plan, and what comes up |
//! | `estimates` | nothing: the row counts that size exchanges and runtime filters |
//! | `scan`, `pushdown` | scans, with the filters and limits that reach them |
//! | `struct_fields` | scans that read only some fields of a struct |
//! | `runtime_filter` | the filters that joins, top-Ns and extremes fill in while they run |
//! | `projection` | projections and filters |
//! | `exchange` | exchanges |
//! | `join`, `aggregate`, `window`, `sort`, `limit` | those operators |
//! | `aggregate_shortcuts` | aggregates that keep few groups, skip files, or read only metadata |
//! | `first_ranks` | the first rows of each group, below a filter on a rank |
//! | `union` | unions and `VALUES` |
//! | `block` | shared blocks |
//! | `held_error` | the operators that hold the error of a subquery |
//! | `recursion` | recursive queries |
//! | `foreign` | `UNNEST` and extension nodes |
//! | `enforce` | the exchanges and sorts that foreign operators require |
//! | `statement` | what goes around a query: a write, `EXPLAIN`, and the user's physical rules |

mod aggregate;
mod aggregate_shortcuts;
mod block;
mod enforce;
mod estimates;
mod exchange;
mod first_ranks;
mod foreign;
mod held_error;
mod join;
mod limit;
mod projection;
mod pushdown;
mod recursion;
mod request;
mod runtime_filter;
mod scan;
mod sort;
mod statement;
mod struct_fields;
mod subplan;
mod union;
mod window;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::config::OptimizerOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::physical_planning_context::{
    PhysicalPlanningContext, ScalarSubqueryResults, SubqueryIndex,
};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::scalar_subquery::{ScalarSubqueryExec, ScalarSubqueryLink};
use futures::future::BoxFuture;
use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;
use vaterite_algebra::{
    Aggregate, ColumnId, Exchange, Filter, Hint, HoldError, Join, Limit, Node, NodeId, Opaque, Plan, Project,
    RaiseError, Ref, Scan, SetOperation, Sort, TableKind, Values, Window, with_stack,
};

use self::block::Block;
pub use self::estimates::Estimates;
pub(crate) use self::foreign::ForeignPlanner;
use self::request::Request;
pub(crate) use self::statement::Nullability;
use self::struct_fields::UsedFields;
use self::subplan::{PhysicalValue, Subplan};
use crate::guards::eager_subquery;
use crate::guards::keys::{guard_key, needs_guard};
use crate::operators::array_table::ArrayTable;
use crate::operators::held_error::{PendingError, Prober};
use crate::operators::recursion::{Replay, WorkTable};
use crate::operators::spool::Spools;
use crate::{Counting, Error, Exporter, Profile, Result, guarded_expr};

/// Gives the prober of a plan. Few plans need one.
pub(crate) type ProberSource<'a> = dyn Fn() -> Arc<dyn Prober> + Sync + 'a;

/// Builds the operators of one statement or job.
pub struct Builder<'a> {
    plan: &'a Plan,
    state: &'a SessionState,
    estimates: &'a Estimates,
    foreign: ForeignPlanner<'a>,
    exporter: Exporter<'a>,
    /// It is there if the plan is to be measured.
    profile: Option<Profile>,
    counting: Counting,
    spools: Spools,
    /// By their roots.
    blocks: HashMap<NodeId, Block>,
    /// The scalar subqueries of the query that is being built.
    subqueries: PhysicalPlanningContext,
    /// Of the query that is being built.
    used_fields: UsedFields,
    /// The bound that a join built now would inherit from those above it, if that is known.
    array_table: Option<ArrayTable>,
    /// The recursive queries in each of whose rounds the operators built now run, the innermost last.
    loops: Vec<Arc<WorkTable>>,
    /// The blocks that are read within those, by their roots.
    replays: HashMap<NodeId, Arc<Replay>>,
    prober: Option<&'a ProberSource<'a>>,
    /// By their flags.
    pending_errors: HashMap<ColumnId, PendingError>,
}

impl<'a> Builder<'a> {
    /// With a way of `counting`, the plan is built to be measured.
    pub(crate) fn new(
        plan: &'a Plan,
        state: &'a SessionState,
        estimates: &'a Estimates,
        foreign: ForeignPlanner<'a>,
        counting: Option<Counting>,
    ) -> Self {
        Self {
            plan,
            state,
            estimates,
            foreign,
            exporter: Exporter::new(plan, state),
            profile: counting.map(|_| Profile::default()),
            counting: counting.unwrap_or(Counting::AsRun),
            spools: Spools::default(),
            blocks: HashMap::new(),
            subqueries: PhysicalPlanningContext::default(),
            used_fields: UsedFields::default(),
            array_table: Some(ArrayTable::new(None, state.config_options())),
            loops: Vec::new(),
            replays: HashMap::new(),
            prober: None,
            pending_errors: HashMap::new(),
        }
    }

    /// The measurements to come, if the plan is built to be measured.
    pub fn into_profile(self) -> Option<Profile> {
        self.profile
    }

    fn settings(&self) -> &'a OptimizerOptions {
        &self.state.config_options().optimizer
    }

    /// Whether a filter or a limit may be applied below its node, which changes the counts in between.
    fn pushes_down(&self) -> bool {
        self.counting == Counting::AsRun
    }

    fn lower(&self, expr: &Expr, input: &DFSchema) -> Result<PhysicalValue> {
        let guarded = guarded_expr(expr.clone(), input)?;
        Ok(create_physical_expr(&guarded, input, self.state.execution_props(), &self.subqueries)?)
    }

    /// [`lower`](Self::lower), for a value that rows are sorted, grouped or joined by.
    fn lower_key(&self, key: &Expr, input: &DFSchema) -> Result<PhysicalValue> {
        let mut key = key.clone();
        guard_key(&mut key, input)?;
        self.lower(&key, input)
    }

    /// A column of `rows`, as such a key.
    fn key(&mut self, rows: &Subplan, column: ColumnId) -> Result<PhysicalValue> {
        if !needs_guard(self.exporter.field(column)?.data_type()) {
            return rows.column(column);
        }
        let schema = self.exporter.schema(&rows.columns)?;
        let value = self.exporter.column(column)?;
        self.lower_key(&value, &schema)
    }

    fn keys(&mut self, rows: &Subplan, columns: &[ColumnId]) -> Result<Vec<PhysicalValue>> {
        columns.iter().map(|&column| self.key(rows, column)).collect()
    }

    /// A plan that runs on its own, after its scalar subqueries.
    fn query(&mut self, root: NodeId, request: Request) -> BoxFuture<'_, Result<Subplan>> {
        with_growing_stack(async move {
            let mut links = Vec::new();
            let mut indexes = Vec::new();
            for (position, subquery) in self.scalar_subqueries(root)?.into_iter().enumerate() {
                let index = SubqueryIndex::new(position);
                indexes.push((self.exporter.placeholder(subquery)?, index));
                let rows = self.query(subquery, Request::of(self.plan.node(subquery).column_set().clone())).await?;
                let plan = rows.gathered()?.operator;
                let plan = self.exporter.held_error(subquery).into_iter().fold(plan, eager_subquery::holding);
                links.push(ScalarSubqueryLink { plan, index });
            }
            let results = ScalarSubqueryResults::new(links.len());
            let own = PhysicalPlanningContext::new(indexes.into_iter().collect(), results.clone());
            let outer = std::mem::replace(&mut self.subqueries, own);
            let outer_fields = std::mem::replace(&mut self.used_fields, UsedFields::of(self.plan, root));
            let mut rows = self.node(root, request).await?;
            self.used_fields = outer_fields;
            self.subqueries = outer;
            if !links.is_empty() {
                rows.operator = Arc::new(ScalarSubqueryExec::new(rows.operator, links, results));
            }
            Ok(rows)
        })
    }

    /// Those of the query at `root`. A block or a subquery is a query of its own.
    fn scalar_subqueries(&mut self, root: NodeId) -> Result<IndexSet<NodeId>> {
        let mut exprs = Vec::new();
        let mut pending = vec![root];
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            let node = self.plan.node(id);
            node.for_each_expr(|expr| exprs.push(expr));
            if node.operator::<Ref>().is_none() {
                pending.extend(node.inputs().iter().filter(|&&input| seen.insert(input)));
            }
        }
        let mut roots = IndexSet::new();
        exprs.into_iter().try_for_each(|expr| self.exporter.collect_subqueries(expr, &mut roots))?;
        Ok(roots)
    }

    fn node(&mut self, id: NodeId, request: Request) -> BoxFuture<'_, Result<Subplan>> {
        with_growing_stack(async move {
            let columns = request.columns.clone();
            let rows = self.operator(id, request).await?;
            let rows = self.arranged(rows, columns.as_slice())?;
            self.finished(id, rows)
        })
    }

    /// The node's operators. They yield at least the requested columns, in any order.
    async fn operator(&mut self, id: NodeId, request: Request) -> Result<Subplan> {
        let node = self.plan.node(id);
        let input = || node.inputs()[0];
        if let Some(scan) = node.operator::<Scan>() {
            match scan.table.kind {
                TableKind::LoopVariable => self.loop_variable(scan),
                _ => self.scan(id, scan, None, request).await,
            }
        } else if let Some(filter) = node.operator::<Filter>() {
            self.filter(id, filter.predicate, request).await
        } else if let Some(reference) = node.operator::<Ref>() {
            self.reference(id, &reference.project, input(), request).await
        } else if let Some(project) = node.operator::<Project>() {
            self.project(project, input(), request).await
        } else if let Some(exchange) = node.operator::<Exchange>() {
            self.exchange(&exchange.distribution, input(), request).await
        } else if let Some(join) = node.operator::<Join>() {
            self.join(id, join, request).await
        } else if let Some(aggregate) = node.operator::<Aggregate>() {
            self.aggregate(id, aggregate, request).await
        } else if let Some(window) = node.operator::<Window>() {
            self.window(window, input(), request).await
        } else if let Some(sort) = node.operator::<Sort>() {
            self.sort(id, sort, request).await
        } else if let Some(limit) = node.operator::<Limit>() {
            self.limit(id, limit, request).await
        } else if let Some(operation) = node.operator::<SetOperation>() {
            self.set_operation(operation, node.inputs(), request).await
        } else if let Some(values) = node.operator::<Values>() {
            self.values(values)
        } else if let Some(opaque) = node.operator::<Opaque>() {
            self.opaque(opaque, node.inputs()).await
        } else if let Some(hold) = node.operator::<HoldError>() {
            self.hold_error(hold.need, input(), request).await
        } else if let Some(raise) = node.operator::<RaiseError>() {
            self.raise_error(raise.flag, input(), request).await
        } else if node.operator::<Hint>().is_some() {
            self.node(input(), request).await
        } else {
            Err(Error::unsupported(format!("running a node of class {}", node.class())))
        }
    }

    /// Makes `rows` the result of the node `id`.
    fn finished(&mut self, id: NodeId, mut rows: Subplan) -> Result<Subplan> {
        rows.estimate = self.estimates.rows(id).unwrap_or(rows.estimate);
        rows.cuts.retain(|cut| cut.owner != id);
        rows.row_filters.retain(|&owner| owner != id);
        let Some(profile) = &mut self.profile else { return Ok(rows) };
        let node = self.plan.node(id);
        // A sort that is the lower half of a top-N yields fewer rows than it stands for.
        rows.operator = if self.counting == Counting::Exact && keeps_every_row(node) {
            profile.alias(id, node.inputs()[0]);
            profile.meter(id, rows.operator)?
        } else {
            profile.count(id, rows.operator, &rows.cuts)?
        };
        Ok(rows)
    }
}

/// Whether `node` has a row for each of its input's.
fn keeps_every_row(node: &Node) -> bool {
    node.operator::<Project>().is_some()
        || node.operator::<Sort>().is_some()
        || node.operator::<Window>().is_some()
        || node.operator::<Exchange>().is_some()
        || node.operator::<Hint>().is_some()
}

/// Boxes a step of the recursion over a plan, and polls it with enough stack, so that depth is no error.
fn with_growing_stack<'a, T>(step: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    let mut step = Box::pin(step);
    Box::pin(std::future::poll_fn(move |context| with_stack(|| step.as_mut().poll(context))))
}
