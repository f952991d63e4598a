//! One statement, from its analyzed plan to operators. The session hook and the SQL environment both plan here.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | the route: describe the tables, optimize, build, or else fall back |
//! | `optimize` | import and optimize |
//! | `stock` | planning by DataFusion's own rules |
//! | `prober` | whether a subquery that has failed was needed |
//! | `host` | what a user's session brings along |
//! | `planned` | the result, and measuring it |

mod host;
mod optimize;
mod planned;
mod prober;
mod stock;

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use vaterite_algebra::{NodeId, Plan};
use vaterite_planner::Convention;

pub(crate) use self::host::Host;
pub use self::optimize::{Optimization, Output, Refusal};
pub use self::planned::{Goal, Planned};
use self::prober::PlanProber;
use crate::build::{Builder, ForeignPlanner};
use crate::export::Target;
use crate::operators::held_error::Prober;
use crate::statistics::sample_for;
use crate::{Counting, Error, Estimates, Exporter, Extent, Operator, Optimizer, Options, Result, Tables};
use crate::{fingerprint, repair};

/// Plans one statement or job.
#[derive(Clone, Debug)]
pub struct StatementPlanner {
    state: SessionState,
    options: Options,
    host: Host,
    target: Target,
    /// When the statement was taken up, which its time budget counts from.
    start: Instant,
}

impl StatementPlanner {
    /// A planner for a statement that was taken up at `start`. `state` has DataFusion's stock rules.
    pub fn new(state: SessionState, options: Options, start: Instant) -> Self {
        Self { state, options, host: Host::default(), target: Target::Local, start }
    }

    /// Optimizes for [`logical::export`](crate::logical::export), with nothing that only this process can run.
    #[must_use]
    pub fn for_cluster(&self) -> Self {
        Self { target: Target::Cluster, ..self.clone() }
    }

    pub(crate) fn with_host(self, host: Host) -> Self {
        Self { host, ..self }
    }

    /// DataFusion's settings, functions and catalog.
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// Vaterite's settings.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// When the statement was taken up.
    pub fn start(&self) -> Instant {
        self.start
    }

    /// Whether DataFusion plans everything.
    pub fn is_stock(&self) -> bool {
        self.options.optimizer == Optimizer::Stock
    }

    /// DataFusion's analyzer, without its final check, which refuses some valid correlated subqueries.
    pub fn analyze(&self, bound: LogicalPlan) -> Result<LogicalPlan> {
        let analyzer = self.state.analyzer();
        let config = self.state.config_options();
        let mut plan = repair::before_coercion(bound, config)?;
        if !analyzer.function_rewrites.is_empty() {
            plan = ApplyFunctionRewrites::new(analyzer.function_rewrites.clone()).analyze(plan, config)?;
        }
        for rule in &analyzer.rules {
            self.options.planner.cancellation().check()?;
            let is_coercion = rule.name() == TypeCoercion::new().name();
            plan = if is_coercion { repair::coerce(plan, &**rule, config)? } else { rule.analyze(plan, config)? };
        }
        if let LogicalPlan::Explain(explain) = &mut plan {
            explain.logical_optimization_succeeded = true;
        }
        Ok(repair::after_coercion(plan, config)?)
    }

    /// The tables that `statements` read, each with its statistics.
    pub async fn tables(&self, statements: &[&LogicalPlan]) -> Result<Tables> {
        let mut tables = Tables::read_by(statements, &self.state.config_options().catalog)?;
        if let Some(statistics) = &self.host.statistics {
            statistics.apply(&tables.iter().cloned().collect::<Vec<_>>(), &self.state).await?;
        }
        tables.measure(statements, &self.state).await?;
        Ok(tables)
    }

    /// Plans analyzed outputs as one batch job.
    pub async fn plan(&self, outputs: Vec<Output>, goal: Goal) -> Result<Planned> {
        let outputs: Vec<Output> = outputs.into_iter().map(|output| output.for_goal(goal)).collect();
        let extent = Extent::of(outputs.iter().map(|output| &output.statement))?;
        extent.stack_size().around(self.plan_or_fall_back(outputs, goal)).await
    }

    async fn plan_or_fall_back(&self, outputs: Vec<Output>, goal: Goal) -> Result<Planned> {
        if !outputs.iter().all(Output::has_query) {
            return self.fall_back(outputs, None, goal).await;
        }
        match self.attempt(&outputs, goal).await {
            Ok(planned) => Ok(planned),
            Err(Refusal::Declined(reason)) => self.fall_back(outputs, Some(reason.to_string()), goal).await,
            Err(Refusal::Failed(error)) => Err(error),
        }
    }

    async fn attempt(&self, outputs: &[Output], goal: Goal) -> Result<Planned, Refusal> {
        let statements: Vec<&LogicalPlan> = outputs.iter().map(|output| &output.statement).collect();
        let mut tables = self.tables(&statements).await?;
        sample_for(&statements, &mut tables, &self.state).await;
        let plan = Arc::new(Plan::new());
        // A metadata query cannot be held across `await`.
        let (roots, explanation, estimates) = {
            let optimization = self.optimize(&plan, outputs, &tables, Convention::BATCH)?;
            let explanation = (goal != Goal::Run).then(|| optimization.explanation()).transpose()?;
            let roots = optimization.outputs();
            let estimates = Estimates::of(optimization.query(), &roots)?;
            (roots, explanation, estimates)
        };

        let prober = LazyLock::new(|| Arc::new(PlanProber::new(self.clone(), plan.clone())));
        let prober = || prober.clone() as Arc<dyn Prober>;
        let mut builder = self.builder(&plan, &estimates, goal).with_prober(&prober);
        let mut operators = Vec::with_capacity(roots.len());
        for (statement, root) in statements.into_iter().zip(roots) {
            self.options.planner.cancellation().check().map_err(Error::from)?;
            operators.push(builder.statement(statement, root, self.host.nullability).await.map_err(Refusal::Declined)?);
        }
        Ok(Planned { operators, explanation, fallback: None, profile: builder.into_profile() })
    }

    /// The builder of batch operators for `plan`.
    pub fn builder<'a>(&'a self, plan: &'a Plan, estimates: &'a Estimates, goal: Goal) -> Builder<'a> {
        let is_learning = fingerprint::is_provided_by(&self.options.providers);
        let counting = if is_learning { Counting::Exact } else { self.options.counting };
        let foreign = ForeignPlanner::new(self.host.planner.as_ref(), &self.state);
        Builder::new(plan, &self.state, estimates, foreign, (goal == Goal::Analyze).then_some(counting))
    }

    /// The operators of the plan below `root`, as it stands.
    pub async fn build(&self, plan: &Plan, root: NodeId) -> Result<Operator> {
        let columns = plan.try_node(root)?.columns();
        let estimates = Estimates::of(&self.query(plan), &[root])?;
        // A schema tells columns of one name apart by their qualifiers.
        let mut fields = Vec::with_capacity(columns.len());
        for (&column, field) in columns.iter().zip(Exporter::new(plan, &self.state).fields(columns)?) {
            let named = field.as_ref().clone().with_name(plan.column(column).name());
            fields.push((Some(format!("t{}", column.index()).into()), named.into()));
        }
        let schema = DFSchema::new_with_metadata(fields, Default::default())?;
        self.builder(plan, &estimates, Goal::Run).standalone(root, &schema).await
    }
}
