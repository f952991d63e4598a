//! Planning by Vaterite: import, optimize, export, and make DataFusion's operators.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Column;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use hashbrown::HashMap;
use vaterite_algebra::{Accepts, ColumnId, Job, NodeId, Plan, Sink};
use vaterite_metadata::Query;
use vaterite_planner::cost::with_costs;
use vaterite_planner::{Optimized, Planner, StopReason};

use super::{Attempt, Goal, Output, Pipeline, Planned, query_within};
use crate::assemble::{Survey, assemble};
use crate::export::{
    Counting, Estimates, Folder, JoinPlanner, OnePhasePlanner, ReadyPlanner, export, keeps_every_row,
    restoring_lost_traits, with_sound_shortcuts,
};
use crate::import::import;
use crate::limits::with_room_to_run;
use crate::session::HostPlanner;
use crate::spool::Spools;
use crate::{Error, Explanation, PhasePlan, PlanNode, Result, Run, Trace};

impl Pipeline<'_> {
    /// Plans simplified outputs as far as `goal` needs them.
    pub(crate) async fn attempt(&self, simplified: &[Output], goal: Goal<'_>) -> Result<Attempt<Planned>> {
        let mut statements: Vec<LogicalPlan> = simplified.iter().map(|output| output.plan.clone()).collect();
        let plan = Plan::new();
        let root = match import_all(&plan, &mut statements, simplified) {
            Ok(root) => root,
            Err(reason) => return Ok(Attempt::Declined(reason.to_string())),
        };
        let (mut planned, root, estimates) = match self.replace_by_optimized(&plan, root, &mut statements, goal)? {
            Attempt::Planned((planned, ..)) if matches!(goal, Goal::Explain) => return Ok(Attempt::Planned(planned)),
            Attempt::Planned(all) => all,
            Attempt::Declined(reason) => return Ok(Attempt::Declined(reason)),
        };
        let physical = match self.assembled(&statements, &estimates).await.transpose() {
            Some(assembled) => assembled.map(|only| vec![only]),
            None => self.physical(&plan, root, &statements, goal).await,
        };
        Ok(match physical {
            Ok(physical) => {
                planned.physical = physical;
                Attempt::Planned(planned)
            }
            Err(cancelled @ Error::Planner(vaterite_planner::Error::Cancelled)) => return Err(cancelled),
            Err(refusal) => Attempt::Declined(format!("DataFusion refused the plan: {refusal}")),
        })
    }

    pub(super) fn query<'p>(&self, plan: &'p Plan) -> Query<'p> {
        Query::with_backend(plan, &with_costs(&self.options.providers), self.options.backend)
    }

    pub(super) fn planner(&self) -> Planner {
        let partitions = u32::try_from(self.state.config().target_partitions()).ok().and_then(NonZeroU32::new);
        let mut budget = self.options.planner.budget();
        // Parsing and binding have had their share.
        budget.time = budget.time.map(|time| time.saturating_sub(self.start.elapsed()));
        let planner = self.options.planner.clone().with_budget(budget).with_cancellation(self.cancellation.clone());
        planner.with_parallelism(partitions.unwrap_or(NonZeroU32::MIN))
    }

    /// Replaces the query of each statement, and also gives the root of the optimized plan and its estimates.
    fn replace_by_optimized(
        &self,
        plan: &Plan,
        root: NodeId,
        statements: &mut [LogicalPlan],
        goal: Goal<'_>,
    ) -> Result<Attempt<(Planned, NodeId, Estimates)>> {
        let query = self.query(plan);
        // What we cannot decorrelate is an error: stock DataFusion refuses it too, or gets it wrong.
        let optimized = self.planner().optimize_with(&query, root, &Folder(&self.state))?;
        let finished = Instant::now();

        let (counting, outputs) = (goal.counting(), outputs(plan, optimized.root));
        if outputs.len() != statements.len() {
            return Ok(Attempt::Declined("a phase has changed the sinks of the job".to_owned()));
        }
        let mut estimates = Estimates::default();
        for (logical, output) in statements.iter_mut().map(query_within).zip(outputs) {
            let node = plan.node(output);
            let (root, columns) =
                node.operator::<Sink>().map_or((output, node.columns()), |it| (node.inputs()[0], &it.columns));
            match export(plan, root, columns, &logical.schema().columns(), &self.state, counting) {
                Ok((exported, origins)) => {
                    *logical = exported;
                    if matches!(goal, Goal::Run) {
                        estimates.add(&query, origins)?;
                    }
                }
                Err(reason) => return Ok(Attempt::Declined(reason.to_string())),
            }
        }
        let explanation =
            (!matches!(goal, Goal::Run)).then(|| self.explanation(&query, root, &optimized, finished)).transpose()?;
        let stand_ins = if counting == Counting::On { stand_ins(plan) } else { HashMap::new() };
        Ok(Attempt::Planned((Planned { explanation, stand_ins, ..Planned::default() }, optimized.root, estimates)))
    }

    pub(super) fn explanation(
        &self,
        query: &Query<'_>,
        written: NodeId,
        optimized: &Optimized,
        finished: Instant,
    ) -> Result<Explanation> {
        let traced = optimized.phases.iter().filter(|_| self.options.trace == Trace::Phases);
        let starts = std::iter::once(written).chain(optimized.phases.iter().map(|phase| phase.root));
        let phases = traced.zip(starts).map(|(phase, start)| PhasePlan {
            name: phase.name.clone(),
            before: query.plan().show_tree(start),
            plan: query.plan().show_tree(phase.root),
            fired: phase.fired.clone(),
            stop: phase.stop.clone(),
        });
        let cut_short = optimized.phases.iter().filter(|phase| phase.stop != StopReason::FixedPoint);
        let blocks = optimized.blocks.iter().copied().chain(outputs(query.plan(), optimized.root));
        Ok(Explanation {
            plan: PlanNode::annotated(query, optimized)?,
            blocks: blocks.map(NodeId::get).collect(),
            ranking: Some(optimized.pricing.ranking()),
            stages: vaterite_planner::stages(query.plan(), optimized.root)?,
            cut_short: cut_short.map(|phase| (phase.name.clone(), phase.stop.clone())).collect(),
            phases: phases.collect(),
            planning: finished - self.start,
            execution: None,
            fallback: None,
            backend: query.backend(),
            counters: query.counters(),
        })
    }

    /// Makes the plan below `root` executable as it stands.
    pub(crate) async fn prepare_plan(&self, plan: &Plan, root: NodeId) -> Result<Run> {
        let columns = plan.try_node(root)?.columns();
        // A schema tells columns of one name apart by their qualifiers.
        let name = |&id: &ColumnId| Column::new(Some(format!("t{}", id.index())), plan.column(id).name());
        let names: Vec<Column> = columns.iter().map(name).collect();
        let (exported, _) = export(plan, root, columns, &names, &self.state, Counting::Off)?;
        Ok(self.runnable(self.physical(plan, root, &[exported], Goal::Run).await?.remove(0), None, Vec::new()))
    }

    /// The operators of a lone query, unless it takes DataFusion's physical planner.
    async fn assembled(
        &self,
        exported: &[LogicalPlan],
        estimates: &Estimates,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        self.cancellation.check()?;
        let [only] = exported else { return Ok(None) };
        let Some(survey) = Survey::of(only, &self.state).await? else { return Ok(None) };
        Ok(Some(with_room_to_run(assemble(&survey, estimates, &self.state)?)?))
    }

    /// DataFusion's physical planner and rules, which here leave the sides of joins alone.
    pub(super) async fn physical(
        &self,
        plan: &Plan,
        root: NodeId,
        exported: &[LogicalPlan],
        goal: Goal<'_>,
    ) -> Result<Vec<Arc<dyn ExecutionPlan>>> {
        let mut state = with_sound_shortcuts(self.state.clone(), plan, root);
        let config = state.config_mut().options_mut();
        config.optimizer.join_reordering = false;
        // The check compares the metadata of fields, which exported schemas leave out.
        config.execution.skip_physical_aggregate_schema_check = true;
        let mut extensions: Vec<Arc<dyn ExtensionPlanner + Send + Sync>> =
            vec![Arc::new(JoinPlanner), Arc::new(OnePhasePlanner), Arc::new(Spools::default()), Arc::new(ReadyPlanner)];
        if let Goal::Count(tallies) = goal {
            extensions.push(tallies.clone());
        }
        if let Some(host) = state.config().get_extension::<HostPlanner>() {
            extensions.push(host);
        }
        let (planner, mut physical) = (DefaultPhysicalPlanner::with_extension_planners(extensions), Vec::new());
        for logical in exported {
            self.cancellation.check()?;
            physical.push(with_room_to_run(match planner.create_physical_plan(logical, &state).await {
                Ok(physical) => physical,
                // The repair is seldom needed, so only a refused plan pays for it.
                Err(_) => planner.create_physical_plan(logical, &restoring_lost_traits(state.clone())).await?,
            })?);
        }
        Ok(physical)
    }
}

/// The one query, or a job above the sinks of several. Each statement is that of one of `outputs`.
pub(super) fn import_all(plan: &Plan, statements: &mut [LogicalPlan], outputs: &[Output]) -> Result<NodeId> {
    if let ([only], [Output { sink: None, .. }]) = (&mut *statements, outputs) {
        return import(plan, query_within(only));
    }
    let sink = |(statement, output): (&mut LogicalPlan, &Output)| -> Result<NodeId, Error> {
        let input = import(plan, query_within(statement))?;
        let columns = plan.node(input).columns();
        let key = output.key.as_ref().map(|key| Accepts::Upserts(key.iter().map(|&at| columns[at]).collect()));
        let sink = Sink::new(output.sink.as_deref().unwrap_or_default(), columns.to_vec());
        Ok(plan.add(sink.accepting(key.unwrap_or(Accepts::Inserts)), &[input])?)
    };
    Ok(plan.add(Job::default(), &statements.iter_mut().zip(outputs).map(sink).collect::<Result<Vec<_>>>()?)?)
}

/// The sinks of a job, or else the root.
pub(super) fn outputs(plan: &Plan, root: NodeId) -> Vec<NodeId> {
    plan.node(root).operator::<Job>().map_or_else(|| vec![root], |_| plan.node(root).inputs().to_vec())
}

/// For each node without a counter, the one below it that has as many rows.
pub(super) fn stand_ins(plan: &Plan) -> HashMap<u32, u32> {
    let mut found = HashMap::new();
    // An input is older than its readers.
    for id in (0..).take(plan.node_count()) {
        let node = plan.node(NodeId::new(id));
        if keeps_every_row(node) {
            let input = node.inputs()[0].get();
            found.insert(id, found.get(&input).copied().unwrap_or(input));
        }
    }
    found
}
