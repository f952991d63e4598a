//! Stack for running a deep plan, whose operators call each other on the runtime's threads.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use vaterite_algebra::with_stack;

use super::relay::Relay;
use crate::StackSize;

/// So many levels of operators and expressions fit on any thread.
const SAFE_LEVELS: usize = 100;

/// `plan`, with an operator that grows the stack wherever there are too many levels below it.
pub(crate) fn with_enough_stack(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    Ok(guarded(plan)?.0)
}

/// It also gives the levels down to the next such operator.
fn guarded(plan: Arc<dyn ExecutionPlan>) -> Result<(Arc<dyn ExecutionPlan>, usize)> {
    let children = plan.children().into_iter().map(|child| with_stack(|| guarded(child.clone())));
    let (children, below): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
    let mut levels = below.into_iter().max().unwrap_or(0);
    plan.apply_expressions(&mut |expr| {
        levels = levels.max(depth(expr));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let input = replace_children_if_necessary(plan, children)?;
    Ok(match levels + 1 {
        levels @ ..SAFE_LEVELS => (input, levels),
        levels => (StackSize::for_levels(levels).over(input), 0),
    })
}

fn depth(expr: &Arc<dyn PhysicalExpr>) -> usize {
    1 + expr.children().into_iter().map(|child| with_stack(|| depth(child))).max().unwrap_or(0)
}

impl Relay for StackSize {
    const NAME: &'static str = "GrowStackExec";

    fn execute(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut held = self.hold(self.run(|| input.execute(partition, task))?);
        let batches = futures::stream::poll_fn(move |context| held.with(|batches| batches.poll_next_unpin(context)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }

    fn release(&self, input: Arc<dyn ExecutionPlan>) {
        self.run(|| drop(input));
    }
}
