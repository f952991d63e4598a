//! The one step from analyzed statements to a physical plan in the algebra.

use std::num::NonZeroU32;
use std::time::Duration;

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::LogicalPlan;
use vaterite_algebra::{Accepts, Job, NodeId, Plan, Sink};
use vaterite_metadata::Query;
use vaterite_planner::cost::with_costs;
use vaterite_planner::{Convention, Optimized, Planner, StopReason};

use super::{Goal, StatementPlanner};
use crate::export::{Folder, Target};
use crate::import::import;
use crate::statement::is_query;
use crate::{Error, Explanation, PhasePlan, PlanNode, Result, Tables, Trace, query_of};

/// One result of a statement. A job has one for each sink.
#[derive(Clone, Debug)]
pub struct Output {
    /// A query, or a statement around one.
    pub statement: LogicalPlan,
    /// Where the rows go, if it is part of a job.
    pub sink: Option<String>,
    /// If the sink can take updates, the positions of the columns by which it finds a row.
    pub key: Option<Vec<usize>>,
}

impl Output {
    /// The only output of a statement.
    pub fn of(statement: LogicalPlan) -> Self {
        Self { statement, sink: None, key: None }
    }

    /// Whether there is a query to optimize. `UPDATE`, `DELETE` and `DESCRIBE` have none.
    pub fn has_query(&self) -> bool {
        is_query(query_of(&self.statement))
    }

    /// What is explained or measured is the query alone, so that nothing is written.
    pub fn for_goal(self, goal: Goal) -> Self {
        if goal == Goal::Run { self } else { Self { statement: query_of(&self.statement).clone(), ..self } }
    }
}

/// Why Vaterite has no plan for a statement.
#[derive(Debug)]
pub enum Refusal {
    /// It is beyond Vaterite, and DataFusion may plan it.
    Declined(Error),
    /// The statement fails. So it does if it cannot be decorrelated: DataFusion refuses that too, or gets it wrong.
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Declined(error) | Refusal::Failed(error)) = refusal;
        error
    }
}

/// A physical plan, with the metadata query that it was found with.
pub struct Optimization<'p> {
    query: Query<'p>,
    /// The root as it was imported.
    written: NodeId,
    optimized: Optimized,
    planning: Duration,
    trace: Trace,
}

impl StatementPlanner {
    /// Adds the analyzed outputs to `plan`, and optimizes them. None of DataFusion's relational rules sees them.
    pub fn optimize<'p>(
        &self,
        plan: &'p Plan,
        outputs: &[Output],
        tables: &Tables,
        convention: Convention,
    ) -> Result<Optimization<'p>, Refusal> {
        let mut roots = Vec::with_capacity(outputs.len());
        for output in outputs {
            let refusal = |error| match error {
                // Stock planning would ignore the hint that it is about.
                Error::Planner(_) => Refusal::Failed(error),
                _ => Refusal::Declined(error),
            };
            roots.push(self.import(plan, query_of(&output.statement), tables).map_err(refusal)?);
        }
        let written = root_above(plan, &roots, outputs).map_err(Refusal::Declined)?;

        let query = self.query(plan);
        let planner = if convention == Convention::STREAM { self.planner().for_streams() } else { self.planner() };
        let optimized = planner.optimize_with(&query, written, &Folder(&self.state)).map_err(Error::from)?;
        let optimization =
            Optimization { query, written, optimized, planning: self.start.elapsed(), trace: self.options.trace };
        if optimization.outputs().len() != outputs.len() {
            return Err(Refusal::Declined(Error::unsupported("a phase that changes the sinks of a job")));
        }
        Ok(optimization)
    }

    /// Adds an analyzed query to `plan` as it was written.
    pub fn import(&self, plan: &Plan, analyzed: &LogicalPlan, tables: &Tables) -> Result<NodeId> {
        import(plan, analyzed, tables, &self.state)
    }

    /// A metadata query over `plan`, with the statement's providers.
    pub fn query<'p>(&self, plan: &'p Plan) -> Query<'p> {
        Query::with_backend(plan, &with_costs(&self.options.providers), self.options.backend)
    }

    pub(super) fn planner(&self) -> Planner {
        let partitions = u32::try_from(self.state.config().target_partitions()).ok().and_then(NonZeroU32::new);
        let mut budget = self.options.planner.budget();
        // Parsing and binding have had their share.
        budget.time = budget.time.map(|time| time.saturating_sub(self.start.elapsed()));
        let settings = &self.state.config_options().optimizer;
        let mut strategies = self.options.planner.strategies();
        strategies.reorder_joins &= settings.join_reordering;
        strategies.prefer_hash_joins &= settings.prefer_hash_join;
        strategies.repartition_joins &= settings.repartition_joins;
        strategies.repartition_aggregates &= settings.repartition_aggregations;
        strategies.repartition_windows &= settings.repartition_windows;
        strategies.catch_errors = self.target == Target::Local;
        strategies.hold_errors = self.target == Target::Local;
        strategies.materialize = self.target == Target::Local;
        strategies.index_joins = self.target == Target::Local;
        if let MemoryLimit::Finite(bytes) = self.state.runtime_env().memory_pool.memory_limit() {
            strategies.memory_limit = Some(bytes as u64);
        }
        let planner = self.options.planner.clone().with_budget(budget).with_strategies(strategies);
        planner.with_parallelism(partitions.unwrap_or(NonZeroU32::MIN))
    }
}

/// The one query, or a job above the sinks of several.
fn root_above(plan: &Plan, queries: &[NodeId], outputs: &[Output]) -> Result<NodeId> {
    if let (&[only], [Output { sink: None, .. }]) = (queries, outputs) {
        return Ok(only);
    }
    let mut sinks = Vec::with_capacity(outputs.len());
    for (&query, output) in queries.iter().zip(outputs) {
        let columns = plan.node(query).columns();
        let key = output.key.as_ref().map(|key| Accepts::Upserts(key.iter().map(|&at| columns[at]).collect()));
        let sink = Sink::new(output.sink.as_deref().unwrap_or_default(), columns.to_vec());
        sinks.push(plan.add(sink.accepting(key.unwrap_or(Accepts::Inserts)), &[query])?);
    }
    Ok(plan.add(Job::default(), &sinks)?)
}

impl<'p> Optimization<'p> {
    /// The metadata of the plan.
    pub fn query(&self) -> &Query<'p> {
        &self.query
    }

    /// The root of the physical plan.
    pub fn root(&self) -> NodeId {
        self.optimized.root
    }

    /// What the planner found, without the metadata query.
    pub fn into_optimized(self) -> Optimized {
        self.optimized
    }

    /// The sinks of a job, or else the root.
    pub fn outputs(&self) -> Vec<NodeId> {
        let root = self.query.plan().node(self.root());
        if root.operator::<Job>().is_some() { root.inputs().to_vec() } else { vec![self.root()] }
    }

    /// The plan with its metadata.
    pub fn explanation(&self) -> Result<Explanation> {
        let Self { query, optimized, .. } = self;
        query.plan().qualify_columns();
        let traced = optimized.phases.iter().filter(|_| matches!(self.trace, Trace::Phases | Trace::All));
        let starts = std::iter::once(self.written).chain(optimized.phases.iter().map(|phase| phase.root));
        let phases = traced.zip(starts).map(|(phase, start)| PhasePlan {
            name: phase.name.clone(),
            before: query.plan().show_tree(start),
            plan: query.plan().show_tree(phase.root),
            fired: phase.fired.clone(),
            stop: phase.stop.clone(),
        });
        let cut_short = optimized.phases.iter().filter(|phase| phase.stop != StopReason::FixedPoint);
        let blocks = optimized.blocks.iter().copied().chain(self.outputs());
        Ok(Explanation {
            plan: PlanNode::annotated(query, optimized, self.trace)?,
            blocks: blocks.map(NodeId::get).collect(),
            ranking: Some(optimized.pricing.ranking()),
            stages: vaterite_planner::stages(query.plan(), optimized.root)?,
            cut_short: cut_short.map(|phase| (phase.name.clone(), phase.stop.clone())).collect(),
            phases: phases.collect(),
            planning: self.planning,
            execution: None,
            fallback: None,
            backend: query.backend(),
            counters: query.counters(),
        })
    }
}
