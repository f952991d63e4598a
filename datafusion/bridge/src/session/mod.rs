//! Vaterite inside someone else's DataFusion session.

mod analysis;
mod keys;

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::Optimizer;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use parking_lot::RwLock;

use self::analysis::{AfterCoercion, BeforeCoercion, revealed};
use self::keys::HideNullableKeys;
use crate::build::Nullability;
use crate::planner::Host;
use crate::statistics::{Loaded, keep_samples};
use crate::{Error, Extent, Goal, Operator, Options, Output, Planned, Result, StatementPlanner};

/// Puts Vaterite in the place of the stock rules of the session that `builder` makes.
pub fn install(mut builder: SessionStateBuilder, options: Options) -> SessionStateBuilder {
    if options.optimizer == crate::Optimizer::Stock {
        return builder;
    }
    let previous = builder.query_planner().take();
    // A second call only changes the options.
    if let Some(ours) = previous.as_ref().and_then(SessionPlanner::downcast) {
        let host = ours.0.read().host.clone();
        return builder.with_query_planner(SessionPlanner::shared(options, host));
    }

    crate::read_int96_as_microseconds(builder.config().get_or_insert_default());
    keep_samples(builder.config().get_or_insert_default());
    builder.relation_planners().get_or_insert_default().push(Arc::new(HideNullableKeys));

    let mut analyzer = builder.analyzer().take().unwrap_or_default();
    analyzer.rules.insert(0, Arc::new(BeforeCoercion));
    analyzer.rules.extend(builder.analyzer_rules().take().into_iter().flatten());
    analyzer.rules.push(Arc::new(AfterCoercion));
    *builder.analyzer() = Some(analyzer);

    let stock = Optimizer::new();
    let configured = builder.optimizer().take().unwrap_or_default();
    let (replaced, kept) =
        configured.rules.into_iter().partition(|rule| stock.rules.iter().any(|it| it.name() == rule.name()));
    let host = Host {
        planner: previous,
        stock_rules: Some(Optimizer::with_rules(replaced)),
        statistics: None,
        nullability: Nullability::AsBound,
    };
    builder.with_optimizer_rules(kept).with_query_planner(SessionPlanner::shared(options, host))
}

/// The query planner of a session that Vaterite is [installed](install) in.
#[derive(Debug)]
pub struct SessionPlanner(RwLock<Settings>);

#[derive(Clone, Debug)]
struct Settings {
    options: Options,
    host: Host,
}

impl SessionPlanner {
    fn shared(options: Options, host: Host) -> Arc<Self> {
        Arc::new(Self(RwLock::new(Settings { options, host })))
    }

    fn downcast(planner: &Arc<dyn QueryPlanner + Send + Sync>) -> Option<&Self> {
        (&**planner as &dyn Any).downcast_ref()
    }

    /// That of `state`.
    pub fn of(state: &SessionState) -> Result<&Self> {
        let cause = "Vaterite does not plan this session; call `with_vaterite()` after any `with_query_planner()`";
        Self::downcast(state.query_planner()).ok_or_else(|| Error::sql(cause))
    }

    /// Changes how all further statements are planned.
    pub fn update(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.0.write().options);
    }

    /// Plans all further statements with `statistics`.
    pub fn set_statistics(&self, statistics: Arc<Loaded>) {
        self.0.write().host.statistics = Some(statistics);
    }

    /// Plans a statement that has been through the session's analyzer and its own rules.
    pub async fn plan(&self, statement: &LogicalPlan, state: &SessionState, goal: Goal) -> Result<Planned> {
        let Settings { options, host } = self.0.read().clone();
        let planner = StatementPlanner::new(state.clone(), options, Instant::now()).with_host(host);
        let analyzed = Extent::of([statement])?.stack_size().run(|| revealed(statement.clone(), state))?;
        planner.plan(vec![Output::of(analyzed)], goal).await
    }
}

#[async_trait]
impl QueryPlanner for SessionPlanner {
    async fn create_physical_plan(&self, statement: &LogicalPlan, session: &dyn Session) -> EngineResult<Operator> {
        let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
            return Err(DataFusionError::NotImplemented("Vaterite plans only for a `SessionState`".to_owned()));
        };
        // It shows the error of the rule that failed, and has no plan that could run.
        if matches!(statement, LogicalPlan::Explain(explain) if !explain.logical_optimization_succeeded) {
            return DefaultPhysicalPlanner::default().create_physical_plan(statement, state).await;
        }
        Ok(self.plan(statement, state, Goal::Run).await?.operators.swap_remove(0))
    }
}
