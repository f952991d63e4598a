//! Shows the operators of shared blocks in a plan. Their readers are leaves, so no walk of the plan would find them.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use vaterite_algebra::NodeId;

use crate::operators::Operator;

/// Runs its first child. The others are the blocks, which their spools run.
#[derive(Debug)]
pub(super) struct SharedBlocksExec {
    pub(super) input: Operator,
    pub(super) blocks: Vec<(NodeId, Operator)>,
}

impl DisplayAs for SharedBlocksExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<String> = self.blocks.iter().map(|(id, _)| id.to_string()).collect();
        write!(f, "{}: blocks=[{}]", self.name(), ids.join(", "))
    }
}

impl ExecutionPlan for SharedBlocksExec {
    fn name(&self) -> &str {
        "SharedBlocksExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Operator> {
        std::iter::once(&self.input).chain(self.blocks.iter().map(|(_, block)| block)).collect()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        (0..=self.blocks.len()).map(|child| child == 0).collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.blocks.len() + 1]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// The blocks stay, as their spools hold them already.
    fn with_new_children(self: Arc<Self>, children: Vec<Operator>) -> Result<Operator> {
        let input = children.into_iter().next().unwrap_or_else(|| self.input.clone());
        Ok(Arc::new(Self { input, blocks: self.blocks.clone() }))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, task)
    }
}
