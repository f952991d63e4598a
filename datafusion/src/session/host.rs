//! The query planner that the session had before us.
//!
//! It knows its own extension nodes and none of ours, and a `QueryPlanner` takes only whole plans. So it is given
//! plans whose leaves are scans of what is planned already: once for each of its nodes, and then for the statement.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Extension, LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_optimizer::{PhysicalOptimizerContext, PhysicalOptimizerRule};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::stand_in::{Stage, StandIn};
use crate::pipeline::query_within;

/// The session's own planner, for one statement. The pipeline finds it among the extensions of the settings.
#[derive(Debug)]
pub(crate) struct HostPlanner {
    planner: Arc<dyn QueryPlanner + Send + Sync>,
    /// The session, with physical rules that are [`Deferred`].
    state: SessionState,
}

impl HostPlanner {
    pub(super) fn new(planner: Arc<dyn QueryPlanner + Send + Sync>, state: &SessionState) -> Self {
        let rules = state.physical_optimizers().iter().map(|rule| Arc::new(Deferred(rule.clone())) as _);
        let builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
        Self { planner, state: builder.with_physical_optimizer_rules(rules.collect()).build() }
    }

    /// Plans `statement`, whose query runs as `planned`.
    pub(super) async fn finish(
        &self,
        mut statement: LogicalPlan,
        planned: Arc<dyn ExecutionPlan>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let query = query_within(&mut statement);
        *query = StandIn::scan(planned, Stage::Optimized, query.schema())?;
        self.plan(&statement).await
    }

    async fn plan(&self, over_stand_ins: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        StandIn::replace_all(self.planner.create_physical_plan(over_stand_ins, &self.state).await?)
    }
}

/// It takes any node, so it must come after the planners of our own.
#[async_trait]
impl ExtensionPlanner for HostPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let scans = (inputs.iter().zip(logical_inputs))
            .map(|(input, logical)| StandIn::scan(input.clone(), Stage::Unoptimized, logical.schema()));
        let node = node.with_exprs_and_inputs(node.expressions(), scans.collect::<Result<_>>()?)?;
        self.plan(&LogicalPlan::Extension(Extension { node })).await.map(Some)
    }
}

/// A physical rule that passes over what it sees as part of the whole query, so that it rewrites nothing twice.
#[derive(Debug)]
struct Deferred(Arc<dyn PhysicalOptimizerRule + Send + Sync>);

fn is_seen_elsewhere(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    Ok(plan.is::<StandIn>() || plan.exists(|part| Ok(StandIn::stage_of(part) == Some(Stage::Unoptimized)))?)
}

impl PhysicalOptimizerRule for Deferred {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        if is_seen_elsewhere(&plan)? { Ok(plan) } else { self.0.optimize(plan, config) }
    }

    fn optimize_with_context(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        context: &dyn PhysicalOptimizerContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if is_seen_elsewhere(&plan)? { Ok(plan) } else { self.0.optimize_with_context(plan, context) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
