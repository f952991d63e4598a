//! The steps from a bound query to a plan that runs.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Column;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use futures::TryStreamExt;
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, NodeId, Plan};
use vaterite_metadata::{Counters, Query};
use vaterite_planner::cost::with_costs;
use vaterite_planner::{Optimized, StopReason};

use crate::catalog::CatalogTable;
use crate::export::{
    Counting, Folder, JoinPlanner, OnePhasePlanner, Tallies, export, keeps_every_row, restoring_lost_traits,
};
use crate::hints::HintNode;
use crate::import::import;
use crate::simplify::simplify;
use crate::{Error, Explanation, Optimizer, Options, PhasePlan, PlanNode, Result, Run, Trace, literals};

/// Plans one statement.
pub(crate) struct Pipeline<'a> {
    pub(crate) state: SessionState,
    options: &'a Options,
    start: Instant,
}

/// Who takes a bound statement.
enum Route {
    Vaterite,
    Stock { fallback: Option<String> },
}

/// The outcome of Vaterite's part in planning.
pub(crate) enum Attempt<T> {
    Planned(T),
    /// Why DataFusion has to plan the query.
    Declined(String),
}

/// A plan that counts rows as it runs, and the explanation that the counts are for.
struct Counted {
    explanation: Explanation,
    plan: Arc<dyn ExecutionPlan>,
    stand_ins: HashMap<u32, u32>,
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(state: SessionState, options: &'a Options, start: Instant) -> Self {
        Self { state, options, start }
    }

    pub(crate) fn is_stock(&self) -> bool {
        self.options.optimizer == Optimizer::Stock
    }

    /// DataFusion's analyzer, without its final check, which refuses some valid correlated subqueries.
    pub(crate) fn analyze(&self, bound: LogicalPlan) -> Result<LogicalPlan> {
        let (analyzer, config) = (self.state.analyzer(), self.state.config().options());
        let mut plan = literals::narrow_beside_floats(bound)?;
        if !analyzer.function_rewrites.is_empty() {
            plan = ApplyFunctionRewrites::new(analyzer.function_rewrites.clone()).analyze(plan, config)?;
        }
        for rule in &analyzer.rules {
            plan = rule.analyze(plan, config)?;
        }
        Ok(literals::exact_beside_decimals(plan)?)
    }

    /// The query as the importer takes it. None of DataFusion's relational rules has seen it.
    async fn simplified(&self, bound: LogicalPlan) -> Result<LogicalPlan> {
        self.measure(&bound).await?;
        Ok(simplify(self.analyze(bound)?, &self.state)?)
    }

    /// Makes sure that the tables of `query` have their statistics.
    pub(crate) async fn measure(&self, query: &LogicalPlan) -> Result<()> {
        for table in CatalogTable::read_by(query)? {
            table.measure(&self.state).await?;
        }
        Ok(())
    }

    /// Imports, plans and exports a simplified query, and hands the results to `finish`.
    fn plan<T>(
        &self,
        simplified: &LogicalPlan,
        counting: Counting,
        finish: impl FnOnce(&Query<'_>, &Optimized, LogicalPlan, Instant) -> Result<T>,
    ) -> Result<Attempt<T>> {
        let plan = Plan::new();
        let root = match import(&plan, simplified) {
            Ok(root) => root,
            Err(reason) => return Ok(Attempt::Declined(reason.to_string())),
        };
        let query = Query::with_backend(&plan, &with_costs(&self.options.providers), self.options.backend);
        let partitions = u32::try_from(self.state.config().target_partitions()).ok().and_then(NonZeroU32::new);
        let planner = self.options.planner.clone().with_parallelism(partitions.unwrap_or(NonZeroU32::MIN));
        // What we cannot decorrelate is an error: stock DataFusion refuses it too, or gets it wrong.
        let optimized = planner.optimize_with(&query, root, &Folder(&self.state))?;
        let planned = Instant::now();
        match export(&plan, optimized.root, &simplified.schema().columns(), &self.state, counting) {
            Ok(exported) => finish(&query, &optimized, exported, planned).map(Attempt::Planned),
            Err(reason) => Ok(Attempt::Declined(reason.to_string())),
        }
    }

    pub(crate) async fn explain(&self, bound: LogicalPlan) -> Result<Explanation> {
        let (physical, fallback) = match self.route(&bound) {
            Route::Stock { fallback } => (self.stock(bound).await?, fallback),
            Route::Vaterite => {
                let simplified = self.simplified(bound).await?;
                let finish =
                    |query: &Query<'_>, optimized: &Optimized, _, planned| self.explanation(query, optimized, planned);
                match self.plan(&simplified, Counting::Off, finish)? {
                    Attempt::Planned(explanation) => return Ok(explanation),
                    Attempt::Declined(reason) => (self.fall_back(simplified, &reason).await?, Some(reason)),
                }
            }
        };
        Ok(self.stock_explanation(&physical, fallback))
    }

    /// Explains a query, and runs it to count the rows of each node.
    pub(crate) async fn explain_analyze(&self, bound: LogicalPlan) -> Result<Explanation> {
        let (paths, tallies) = (paths_read_by(&bound)?, Arc::new(Tallies::default()));
        let Counted { mut explanation, plan, stand_ins } = self.counted(bound, &tallies).await?;
        let run = Run { plan, task: self.state.task_ctx(), planning: explanation.planning, fallback: None, paths };
        let start = Instant::now();
        let mut batches = run.stream()?;
        while batches.try_next().await?.is_some() {}
        explanation.execution = Some(start.elapsed());
        explanation.plan.set_actual(|id| tallies.actual(stand_ins.get(&id).copied().unwrap_or(id)));
        Ok(explanation)
    }

    async fn counted(&self, bound: LogicalPlan, tallies: &Arc<Tallies>) -> Result<Counted> {
        let (physical, fallback) = match self.route(&bound) {
            Route::Stock { fallback } => (self.stock(bound).await?, fallback),
            Route::Vaterite => {
                let simplified = self.simplified(bound).await?;
                let attempt = self.plan(&simplified, Counting::On, |query, optimized, exported, planned| {
                    Ok((self.explanation(query, optimized, planned)?, exported, stand_ins(query.plan())))
                })?;
                match attempt {
                    Attempt::Planned((explanation, exported, stand_ins)) => {
                        let plan = self.physical(&exported, Some(tallies.clone())).await?;
                        return Ok(Counted { explanation, plan, stand_ins });
                    }
                    Attempt::Declined(reason) => (self.fall_back(simplified, &reason).await?, Some(reason)),
                }
            }
        };
        let explanation = self.stock_explanation(&physical, fallback);
        Ok(Counted { explanation, plan: tallies.count_all(physical)?, stand_ins: HashMap::new() })
    }

    fn explanation(&self, query: &Query<'_>, optimized: &Optimized, planned: Instant) -> Result<Explanation> {
        let traced = optimized.phases.iter().filter(|_| self.options.trace == Trace::Phases);
        let phases = traced.map(|phase| PhasePlan {
            name: phase.name.clone(),
            plan: query.plan().show_tree(phase.root),
            fired: phase.fired.clone(),
            stop: phase.stop.clone(),
        });
        let cut_short = optimized.phases.iter().filter(|phase| phase.stop != StopReason::FixedPoint);
        Ok(Explanation {
            plan: PlanNode::annotated(query, optimized)?,
            ranking: Some(optimized.pricing.ranking()),
            stages: vaterite_planner::stages(query.plan(), optimized.root)?,
            cut_short: cut_short.map(|phase| (phase.name.clone(), phase.stop.clone())).collect(),
            phases: phases.collect(),
            planning: planned - self.start,
            execution: None,
            fallback: None,
            backend: query.backend(),
            counters: query.counters(),
        })
    }

    fn stock_explanation(&self, physical: &Arc<dyn ExecutionPlan>, fallback: Option<String>) -> Explanation {
        Explanation {
            planning: self.start.elapsed(),
            plan: PlanNode::stock(physical),
            ranking: None,
            stages: Vec::new(),
            cut_short: Vec::new(),
            phases: Vec::new(),
            execution: None,
            fallback,
            backend: self.options.backend,
            counters: Counters::default(),
        }
    }

    /// Plans a query, or a `COPY` of one.
    pub(crate) async fn prepare(&self, bound: LogicalPlan) -> Result<Run> {
        let paths = paths_read_by(&bound)?;
        let (plan, fallback) = match self.route(&bound) {
            Route::Stock { fallback } => (self.stock(bound).await?, fallback),
            Route::Vaterite => self.executable(bound).await?,
        };
        Ok(Run { plan, task: self.state.task_ctx(), planning: self.start.elapsed(), fallback, paths })
    }

    async fn executable(&self, bound: LogicalPlan) -> Result<(Arc<dyn ExecutionPlan>, Option<String>)> {
        let simplified = self.simplified(bound).await?;
        match self.attempt(&simplified).await? {
            Attempt::Planned(physical) => Ok((physical, None)),
            Attempt::Declined(reason) => Ok((self.fall_back(simplified, &reason).await?, Some(reason))),
        }
    }

    /// Plans a simplified query, or a statement around one, all the way to DataFusion's operators.
    pub(crate) async fn attempt(&self, simplified: &LogicalPlan) -> Result<Attempt<Arc<dyn ExecutionPlan>>> {
        let mut statement = simplified.clone();
        let query = query_within(&mut statement);
        *query = match self.plan(query, Counting::Off, |_, _, exported, _| Ok(exported))? {
            Attempt::Planned(exported) => exported,
            Attempt::Declined(reason) => return Ok(Attempt::Declined(reason)),
        };
        Ok(match self.physical(&statement, None).await {
            Ok(physical) => Attempt::Planned(physical),
            Err(refusal) => Attempt::Declined(format!("DataFusion refused the plan: {refusal}")),
        })
    }

    /// Makes the plan below `root` executable as it stands.
    pub(crate) async fn prepare_plan(&self, plan: &Plan, root: NodeId) -> Result<Run> {
        let exported = {
            // A schema tells columns of one name apart by their qualifiers.
            let name = |&id: &ColumnId| Column::new(Some(format!("t{}", id.index())), plan.column(id).name());
            let names: Vec<Column> = plan.try_node(root)?.columns().iter().map(name).collect();
            export(plan, root, &names, &self.state, Counting::Off)?
        };
        let plan = self.physical(&exported, None).await?;
        Ok(Run { plan, task: self.state.task_ctx(), planning: self.start.elapsed(), fallback: None, paths: Vec::new() })
    }

    fn route(&self, bound: &LogicalPlan) -> Route {
        match bound {
            _ if self.is_stock() => Route::Stock { fallback: None },
            LogicalPlan::DescribeTable(_) => Route::Stock { fallback: None },
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => {
                Route::Stock { fallback: Some("the EXPLAIN statement shows DataFusion's own plan".to_owned()) }
            }
            _ => Route::Vaterite,
        }
    }

    /// DataFusion's physical planner and rules, which here leave the sides of joins alone.
    async fn physical(&self, exported: &LogicalPlan, tallies: Option<Arc<Tallies>>) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = self.state.clone();
        let config = state.config_mut().options_mut();
        config.optimizer.join_reordering = false;
        // The check compares the metadata of fields, which exported schemas leave out.
        config.execution.skip_physical_aggregate_schema_check = true;
        let mut extensions: Vec<Arc<dyn ExtensionPlanner + Send + Sync>> =
            vec![Arc::new(JoinPlanner), Arc::new(OnePhasePlanner)];
        extensions.extend(tallies.map(|tallies| tallies as _));
        let planner = DefaultPhysicalPlanner::with_extension_planners(extensions);
        match planner.create_physical_plan(exported, &state).await {
            Ok(physical) => Ok(physical),
            // The repair is seldom needed, so only a refused plan pays for it.
            Err(_) => Ok(planner.create_physical_plan(exported, &restoring_lost_traits(state)).await?),
        }
    }

    async fn stock(&self, bound: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let bound = if self.is_stock() { bound } else { HintNode::remove_all(bound)? };
        Ok(self.state.create_physical_plan(&bound).await?)
    }

    async fn fall_back(&self, simplified: LogicalPlan, reason: &str) -> Result<Arc<dyn ExecutionPlan>> {
        tracing::info!(reason, "the query is left to stock planning");
        let planned = match self.state.optimizer().optimize(HintNode::remove_all(simplified)?, &self.state, |_, _| {}) {
            Ok(optimized) => self.state.query_planner().create_physical_plan(&optimized, &self.state).await,
            Err(refusal) => Err(refusal),
        };
        planned.map_err(|error| match error.find_root() {
            // DataFusion names only the expression that it cannot run, so our reason says more.
            DataFusionError::NotImplemented(what) | DataFusionError::Plan(what) => {
                Error::sql(format!("{reason}; nor can DataFusion plan it: {what}"))
            }
            DataFusionError::SchemaError(what, _) => {
                Error::sql(format!("{reason}; nor can DataFusion plan it: {what}"))
            }
            _ => error.into(),
        })
    }
}

/// The query that a statement writes or explains, or else the statement itself.
pub(crate) fn query_within(statement: &mut LogicalPlan) -> &mut LogicalPlan {
    use datafusion::logical_expr::{Analyze, DmlStatement, Explain, WriteOp, dml::CopyTo};
    match statement {
        LogicalPlan::Copy(CopyTo { input, .. })
        | LogicalPlan::Dml(DmlStatement { op: WriteOp::Insert(_), input, .. })
        | LogicalPlan::Explain(Explain { plan: input, .. })
        | LogicalPlan::Analyze(Analyze { input, .. }) => query_within(Arc::make_mut(input)),
        query => query,
    }
}

/// The files and folders that a query reads.
fn paths_read_by(bound: &LogicalPlan) -> Result<Vec<PathBuf>> {
    Ok(CatalogTable::read_by(bound)?.iter().filter_map(|table| table.path()).map(Into::into).collect())
}

/// For each node without a counter, the one below it that has as many rows.
fn stand_ins(plan: &Plan) -> HashMap<u32, u32> {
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
