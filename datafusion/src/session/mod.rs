//! Vaterite inside someone else's DataFusion session.

mod analysis;
mod host;
mod keys;
mod schema;
mod stand_in;

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::Optimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use self::analysis::{AfterCoercion, BeforeCoercion, revealed};
pub(crate) use self::host::HostPlanner;
use self::keys::HideNullableKeys;
use crate::catalog::{CatalogTable, Storage};
use crate::limits::Extent;
use crate::pipeline::{Attempt, Goal, Output, Pipeline, query_within};
use crate::simplify::simplify;
use crate::{Options, Result};

/// Lets Vaterite plan the SQL and the DataFrames of a DataFusion session.
///
/// Call it after setting any rules or query planner of your own. Your logical rules still run first. Your planner
/// builds each of your extension nodes, and then gets the statement, with a scan in the place of the planned query.
///
/// DataFusion's own rules get the queries that Vaterite cannot plan, and the reason is logged through `tracing`. A
/// provider's failure is an error, and so is a subquery that cannot be decorrelated: stock planning gets some of those
/// wrong.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use vaterite_datafusion::WithVaterite;
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let state = SessionStateBuilder::new_with_default_features().with_vaterite().build();
/// let context = SessionContext::new_with_state(state);
///
/// context.sql("CREATE TABLE rides (id INT, minutes INT) AS VALUES (1, 5), (2, 45)").await?;
/// let long = context.sql("SELECT id, minutes IN (SELECT max(minutes) FROM rides) FROM rides").await?;
/// assert_eq!(long.count().await?, 2);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// # }).unwrap();
/// ```
pub trait WithVaterite: Sized + sealed::Sealed {
    /// Plans with the built-in providers and the standard phases.
    #[must_use]
    fn with_vaterite(self) -> Self {
        self.with_vaterite_options(Options::default())
    }

    /// Plans with the providers, the back end and the planner of `options`. DataFusion's settings stay the builder's.
    #[must_use]
    fn with_vaterite_options(self, options: Options) -> Self;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::SessionStateBuilder {}
}

impl WithVaterite for SessionStateBuilder {
    fn with_vaterite_options(mut self, options: Options) -> Self {
        if options.optimizer == crate::Optimizer::Stock {
            return self;
        }
        let previous = self.query_planner().take();
        // A second call only changes the options.
        if let Some(ours) =
            previous.as_ref().and_then(|it| (&**it as &dyn std::any::Any).downcast_ref::<SessionPlanner>())
        {
            return self.with_query_planner(Arc::new(SessionPlanner { options, ..ours.clone() }));
        }

        self.relation_planners().get_or_insert_default().push(Arc::new(HideNullableKeys));

        let mut analyzer = self.analyzer().take().unwrap_or_default();
        analyzer.rules.insert(0, Arc::new(BeforeCoercion));
        analyzer.rules.extend(self.analyzer_rules().take().into_iter().flatten());
        analyzer.rules.push(Arc::new(AfterCoercion));
        *self.analyzer() = Some(analyzer);

        let (stock, configured) = (Optimizer::new(), self.optimizer().take().unwrap_or_default());
        let (replaced, kept) =
            configured.rules.into_iter().partition(|rule| stock.rules.iter().any(|it| it.name() == rule.name()));
        let planner = SessionPlanner { options, replaced: Optimizer::with_rules(replaced), previous };
        self.with_optimizer_rules(kept).with_query_planner(Arc::new(planner))
    }
}

#[derive(Clone, Debug)]
struct SessionPlanner {
    options: Options,
    /// The stock rules, which were taken out of the session.
    replaced: Optimizer,
    previous: Option<Arc<dyn QueryPlanner + Send + Sync>>,
}

#[async_trait]
impl QueryPlanner for SessionPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
            return Err(DataFusionError::NotImplemented("Vaterite plans only for a `SessionState`".to_owned()));
        };
        let extent = Extent::of([plan]).map_err(|too_large| DataFusionError::External(Box::new(too_large)))?;
        extent.room().around(self.plan_or_hand_on(plan, state)).await
    }
}

impl SessionPlanner {
    async fn plan_or_hand_on(&self, plan: &LogicalPlan, state: &SessionState) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let mut analyzed = revealed(plan.clone(), state)?;
        let reason = match self.attempt(analyzed.clone(), state).await {
            Ok(Attempt::Planned(physical)) => return schema::conforming(physical, plan, state),
            Ok(Attempt::Declined(reason)) => reason,
            Err(failure) => return Err(DataFusionError::External(Box::new(failure))),
        };
        tracing::info!(reason, "the query is left to stock planning");
        let query = query_within(&mut analyzed);
        *query = self.replaced.optimize(query.clone(), state, |_, _| {})?;
        match &self.previous {
            Some(planner) => planner.create_physical_plan(&analyzed, state).await,
            None => DefaultPhysicalPlanner::default().create_physical_plan(&analyzed, state).await,
        }
    }

    async fn attempt(
        &self,
        mut statement: LogicalPlan,
        state: &SessionState,
    ) -> Result<Attempt<Arc<dyn ExecutionPlan>>> {
        let Some(previous) = &self.previous else { return self.plan(statement, state.clone()).await };
        let (host, mut state) = (Arc::new(HostPlanner::new(previous.clone(), state)), state.clone());
        state.config_mut().set_extension(host.clone());
        // The host's planner would explain the stand-in for the query.
        if matches!(statement, LogicalPlan::Explain(_)) {
            return self.plan(statement, state).await;
        }
        Ok(match self.plan(query_within(&mut statement).clone(), state).await? {
            Attempt::Planned(query) => match host.finish(statement, query).await {
                Ok(physical) => Attempt::Planned(physical),
                Err(refusal) => Attempt::Declined(format!("the session's planner refused the plan: {refusal}")),
            },
            declined => declined,
        })
    }

    async fn plan(&self, mut statement: LogicalPlan, state: SessionState) -> Result<Attempt<Arc<dyn ExecutionPlan>>> {
        let pipeline = Pipeline::new(state, &self.options, Default::default(), Instant::now());
        let query = query_within(&mut statement);
        *query = simplify(with_measurable_tables(query.clone())?, &pipeline.state)?;
        pipeline.measure(query).await?;
        Ok(match pipeline.attempt(&[Output::query(statement)], Goal::Run).await? {
            Attempt::Planned(mut planned) => Attempt::Planned(planned.physical.swap_remove(0)),
            Attempt::Declined(reason) => Attempt::Declined(reason),
        })
    }
}

/// DataFusion's own providers report no statistics, though their footers and batches hold some.
fn with_measurable_tables(query: LogicalPlan) -> EngineResult<LogicalPlan> {
    let mut wrapped: Vec<(_, Arc<CatalogTable>)> = Vec::new();
    let replaced = query.transform_up_with_subqueries(|node| {
        let LogicalPlan::TableScan(mut scan) = node else { return Ok(Transformed::no(node)) };
        let Some(provider) =
            source_as_provider(&scan.source).ok().filter(|it| it.is::<ListingTable>() || it.is::<MemTable>())
        else {
            return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
        };
        let position = wrapped.iter().position(|(known, _)| Arc::ptr_eq(known, &provider)).unwrap_or_else(|| {
            let table = CatalogTable::new(scan.table_name.table(), Storage::Foreign(provider.clone()));
            wrapped.push((provider, Arc::new(table)));
            wrapped.len() - 1
        });
        scan.source = provider_as_source(wrapped[position].1.clone());
        Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
    });
    replaced.data()
}
