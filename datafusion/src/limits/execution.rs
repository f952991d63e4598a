//! Room on the stack for running a deep plan, whose operators call each other on the runtime's threads.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use vaterite_algebra::with_stack;

use super::Room;

/// So many levels of operators and expressions fit on any thread.
const SAFE_LEVELS: usize = 100;

/// `plan`, with an operator that makes room wherever there are too many levels below it.
pub(crate) fn with_room_to_run(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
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
        levels => (Arc::new(RoomExec { input, room: Room::for_levels(levels) }), 0),
    })
}

fn depth(expr: &Arc<dyn PhysicalExpr>) -> usize {
    1 + expr.children().into_iter().map(|child| with_stack(|| depth(child))).max().unwrap_or(0)
}

#[derive(Debug)]
struct RoomExec {
    input: Arc<dyn ExecutionPlan>,
    room: Room,
}

impl DisplayAs for RoomExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for RoomExec {
    fn name(&self) -> &str {
        "RoomExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("room is made for an input"))?;
        Ok(Arc::new(Self { input, room: self.room }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut input = self.room.hold(self.room.run(|| self.input.execute(partition, context))?);
        let batches = futures::stream::poll_fn(move |context| input.with(|batches| batches.poll_next_unpin(context)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl Drop for RoomExec {
    fn drop(&mut self) {
        let nothing = Arc::new(datafusion::physical_plan::empty::EmptyExec::new(self.schema()));
        let input = std::mem::replace(&mut self.input, nothing);
        self.room.run(|| drop(input));
    }
}
