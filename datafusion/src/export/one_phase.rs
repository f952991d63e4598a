//! An aggregate without a partial phase. DataFusion always plans two, so its pair of operators is rebuilt as one.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Aggregate, Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct OnePhaseNode {
    aggregate: Arc<LogicalPlan>,
}

impl OnePhaseNode {
    /// The aggregate, if `node` is one of these.
    pub(crate) fn within(node: &LogicalPlan) -> Option<&Aggregate> {
        let LogicalPlan::Extension(extension) = node else { return None };
        let own: &Self = extension.node.as_any().downcast_ref()?;
        if let LogicalPlan::Aggregate(aggregate) = &*own.aggregate { Some(aggregate) } else { None }
    }

    pub(super) fn over(aggregate: Arc<LogicalPlan>) -> Arc<LogicalPlan> {
        Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(Self { aggregate }) }))
    }
}

impl UserDefinedLogicalNodeCore for OnePhaseNode {
    fn name(&self) -> &str {
        "VateriteOnePhase"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.aggregate]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.aggregate.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("In one phase")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let aggregate = inputs.pop().ok_or_else(|| internal_datafusion_err!("one phase needs an aggregate"))?;
        Ok(Self { aggregate: Arc::new(aggregate) })
    }
}

/// Builds the physical operators of aggregates in one phase.
pub(crate) struct OnePhasePlanner;

#[async_trait]
impl ExtensionPlanner for OnePhasePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (true, [planned]) = (node.as_any().is::<OnePhaseNode>(), inputs) else { return Ok(None) };
        let last = planned.downcast_ref::<AggregateExec>();
        let Some((last, first)) = last.and_then(|last| Some((last, last.input().downcast_ref::<AggregateExec>()?)))
        else {
            return Err(internal_datafusion_err!("an aggregate is planned as a final phase over a partial one"));
        };
        let is_partitioned = *last.mode() == AggregateMode::FinalPartitioned;
        Ok(Some(Arc::new(AggregateExec::try_new(
            if is_partitioned { AggregateMode::SinglePartitioned } else { AggregateMode::Single },
            first.group_expr().clone(),
            first.aggr_expr().to_vec(),
            first.filter_expr().to_vec(),
            first.input().clone(),
            first.input_schema(),
        )?)))
    }
}
