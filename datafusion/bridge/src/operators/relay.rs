//! An operator that passes on the batches of its input, and only has a say in how that is run.

use std::fmt::{self, Debug};
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use super::Operator;

/// How an input is run.
pub(crate) trait Relay: Clone + Debug + Send + Sync + 'static {
    const NAME: &'static str;
    /// Whether a sort or a limit above it may as well be applied below.
    const IS_TRANSPARENT: bool = true;

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream>;

    /// Writes the operator's line in a plan.
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }

    /// What is known of the batches.
    fn properties(&self, input: &Operator) -> Arc<PlanProperties> {
        input.properties().clone()
    }

    /// The expressions that it reads.
    fn expressions(&self) -> &[Arc<dyn PhysicalExpr>] {
        &[]
    }

    fn release(&self, input: Operator) {
        drop(input);
    }

    fn over(self, input: Operator) -> Operator {
        Arc::new(RelayExec { properties: self.properties(&input), input, relay: self })
    }
}

/// What the partitions of a relay share while it runs. A clone has none, as a recursive query clones for each round.
pub(crate) struct RunState<T>(Mutex<Option<T>>);

impl<T> RunState<T> {
    /// Calls `access` with the state, which `start` makes for the first caller.
    pub(crate) fn with<R>(&self, start: impl FnOnce() -> Result<T>, access: impl FnOnce(&mut T) -> R) -> Result<R> {
        let mut state = self.0.lock();
        Ok(access(match &mut *state {
            Some(started) => started,
            empty => empty.insert(start()?),
        }))
    }
}

impl<T> Default for RunState<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Clone for RunState<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> Debug for RunState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RunState")
    }
}

#[derive(Debug)]
struct RelayExec<R: Relay> {
    input: Operator,
    relay: R,
    properties: Arc<PlanProperties>,
}

impl<R: Relay> DisplayAs for RelayExec<R> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.relay.describe(f)
    }
}

impl<R: Relay> ExecutionPlan for RelayExec<R> {
    fn name(&self) -> &str {
        R::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![R::IS_TRANSPARENT]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn supports_limit_pushdown(&self) -> bool {
        R::IS_TRANSPARENT
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        if R::IS_TRANSPARENT { CardinalityEffect::Equal } else { CardinalityEffect::LowerEqual }
    }

    fn children(&self) -> Vec<&Operator> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.relay.expressions().iter().apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Operator>) -> Result<Operator> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("{} has an input", R::NAME))?;
        Ok(self.relay.clone().over(input))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.relay.execute(&self.input, partition, task)
    }
}

impl<R: Relay> Drop for RelayExec<R> {
    fn drop(&mut self) {
        let nothing = Arc::new(EmptyExec::new(self.schema()));
        self.relay.release(std::mem::replace(&mut self.input, nothing));
    }
}
