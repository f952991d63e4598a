//! The steps from a bound query to a plan that runs.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Column;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use vaterite_algebra::{ColumnId, NodeId, Plan};
use vaterite_metadata::{Counters, Query};
use vaterite_planner::Planner;

use crate::catalog::CatalogTable;
use crate::export::{JoinPlanner, export};
use crate::import::import;
use crate::{Error, Explanation, Optimizer, Options, PlanNode, Result, Run, literals};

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
enum Attempt<T> {
    Planned(T),
    /// Why DataFusion has to plan the query.
    Declined(String),
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(state: SessionState, options: &'a Options, start: Instant) -> Self {
        Self { state, options, start }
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

    /// DataFusion's logical rules, which decorrelate and push filters down. They are told of no constraints.
    fn rewrite(&self, analyzed: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.state.optimizer().optimize(analyzed, &self.state, |_, _| {})?)
    }

    /// Makes sure that the tables of `query` have their statistics.
    pub(crate) async fn measure(&self, query: &LogicalPlan) -> Result<()> {
        for table in CatalogTable::read_by(query)? {
            table.measure(&self.state).await?;
        }
        Ok(())
    }

    /// Imports, plans and exports a rewritten query, and hands the results to `finish`.
    fn plan<T>(
        &self,
        rewritten: &LogicalPlan,
        finish: impl FnOnce(&Query<'_>, NodeId, LogicalPlan, Instant) -> Result<T>,
    ) -> Result<Attempt<T>> {
        let plan = Plan::new();
        let root = match import(&plan, rewritten) {
            Ok(root) => root,
            Err(reason) => return Ok(Attempt::Declined(reason.to_string())),
        };
        let query = Query::with_backend(&plan, &self.options.providers, self.options.backend);
        let root = Planner::new().optimize(&query, root)?.root;
        let planned = Instant::now();
        match export(&plan, &query, root, &rewritten.schema().columns(), &self.state) {
            Ok(exported) => finish(&query, root, exported, planned).map(Attempt::Planned),
            // A provider's failure is its author's to see, and no reason to ignore the provider.
            Err(failure @ Error::Metadata(_)) => Err(failure),
            Err(reason) => Ok(Attempt::Declined(reason.to_string())),
        }
    }

    pub(crate) async fn explain(&self, bound: LogicalPlan) -> Result<Explanation> {
        let (physical, fallback) = match self.route(&bound) {
            Route::Stock { fallback } => (self.state.create_physical_plan(&bound).await?, fallback),
            Route::Vaterite => {
                self.measure(&bound).await?;
                let rewritten = self.rewrite(self.analyze(bound)?)?;
                let attempt = self.plan(&rewritten, |query, root, _, planned| {
                    let (plan, planning) = (PlanNode::annotated(query, root)?, planned - self.start);
                    Ok(Explanation {
                        plan,
                        planning,
                        fallback: None,
                        backend: query.backend(),
                        counters: query.counters(),
                    })
                })?;
                match attempt {
                    Attempt::Planned(explanation) => return Ok(explanation),
                    Attempt::Declined(reason) => (self.fall_back(&rewritten, &reason).await?, Some(reason)),
                }
            }
        };
        let (planning, backend) = (self.start.elapsed(), self.options.backend);
        Ok(Explanation { plan: PlanNode::stock(&physical), planning, fallback, backend, counters: Counters::default() })
    }

    /// Plans a query, or a `COPY` of one.
    pub(crate) async fn prepare(&self, bound: LogicalPlan) -> Result<Run> {
        let tables = CatalogTable::read_by(&bound)?;
        let (plan, fallback) = match self.route(&bound) {
            Route::Stock { fallback } => (self.state.create_physical_plan(&bound).await?, fallback),
            Route::Vaterite => self.executable(bound).await?,
        };
        let paths = tables.iter().filter_map(|table| table.path()).map(Into::into).collect();
        Ok(Run { plan, task: self.state.task_ctx(), planning: self.start.elapsed(), fallback, paths })
    }

    async fn executable(&self, bound: LogicalPlan) -> Result<(Arc<dyn ExecutionPlan>, Option<String>)> {
        self.measure(&bound).await?;
        let rewritten = self.rewrite(self.analyze(bound)?)?;
        let attempt = match &rewritten {
            LogicalPlan::Copy(copy) => self.plan(&copy.input, |_, _, exported, _| {
                let mut copy = copy.clone();
                copy.input = Arc::new(exported);
                Ok(LogicalPlan::Copy(copy))
            })?,
            query => self.plan(query, |_, _, exported, _| Ok(exported))?,
        };
        let reason = match attempt {
            Attempt::Planned(exported) => match self.physical(&exported).await {
                Ok(physical) => return Ok((physical, None)),
                Err(refusal) => format!("DataFusion refused the plan: {refusal}"),
            },
            Attempt::Declined(reason) => reason,
        };
        Ok((self.fall_back(&rewritten, &reason).await?, Some(reason)))
    }

    /// Makes the plan below `root` executable as it stands.
    pub(crate) async fn prepare_plan(&self, plan: &Plan, root: NodeId) -> Result<Run> {
        let exported = {
            // A schema tells columns of one name apart by their qualifiers.
            let name = |&id: &ColumnId| Column::new(Some(format!("t{}", id.index())), plan.column(id).name());
            let names: Vec<Column> = plan.try_node(root)?.columns().iter().map(name).collect();
            let query = Query::with_backend(plan, &self.options.providers, self.options.backend);
            export(plan, &query, root, &names, &self.state)?
        };
        let plan = self.physical(&exported).await?;
        Ok(Run { plan, task: self.state.task_ctx(), planning: self.start.elapsed(), fallback: None, paths: Vec::new() })
    }

    fn route(&self, bound: &LogicalPlan) -> Route {
        match bound {
            _ if self.options.optimizer == Optimizer::Stock => Route::Stock { fallback: None },
            LogicalPlan::DescribeTable(_) => Route::Stock { fallback: None },
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => {
                Route::Stock { fallback: Some("the EXPLAIN statement shows DataFusion's own plan".to_owned()) }
            }
            _ => Route::Vaterite,
        }
    }

    /// DataFusion's physical planner and rules, which here leave the sides of joins alone.
    async fn physical(&self, exported: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = self.state.clone();
        let config = state.config_mut().options_mut();
        config.optimizer.join_reordering = false;
        // The check compares the metadata of fields, which exported schemas leave out.
        config.execution.skip_physical_aggregate_schema_check = true;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(JoinPlanner)]);
        Ok(planner.create_physical_plan(exported, &state).await?)
    }

    async fn fall_back(&self, rewritten: &LogicalPlan, reason: &str) -> Result<Arc<dyn ExecutionPlan>> {
        tracing::info!(reason, "the query is left to stock planning");
        let planned = self.state.query_planner().create_physical_plan(rewritten, &self.state).await;
        planned.map_err(|error| match error.find_root() {
            // DataFusion names only the expression that it cannot run, so our reason says more.
            DataFusionError::NotImplemented(what) => {
                Error::sql(format!("{reason}; nor can DataFusion plan it: {what}"))
            }
            _ => error.into(),
        })
    }
}
