//! A merge of partitions keeps one order, but DataFusion goes on believing in all that each partition had.
//! A later sort by another of them is then left out.
//!
//! The other way round, it may not recognize the order of a sort some of whose keys are equal, and refuses the plan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::{ExecutionPlanProperties, PlanProperties};

use crate::Operator;
use crate::operators::relay::Relay;

/// `input`, whose partitions are each in `order`, fit to be merged by that.
pub(crate) fn known_only_by(order: &LexOrdering, input: Operator) -> Operator {
    let survives = |known: &LexOrdering| order.starts_with(known);
    match input.equivalence_properties().oeq_class().iter().all(survives) {
        true => recognized(order, input),
        false => ForgetOrders(order.clone()).over(input),
    }
}

/// `input`, whose partitions are each in `order`, in a form that is known to be.
pub(crate) fn recognized(order: &LexOrdering, input: Operator) -> Operator {
    match input.equivalence_properties().ordering_satisfy(order.clone()) {
        Ok(true) => input,
        _ => ForgetOrders(order.clone()).over(input),
    }
}

#[derive(Clone, Debug)]
struct ForgetOrders(LexOrdering);

impl Relay for ForgetOrders {
    const NAME: &'static str = "ForgetOrdersExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        input.execute(partition, task)
    }

    fn properties(&self, input: &Operator) -> Arc<PlanProperties> {
        let known = EquivalenceProperties::new_with_orderings(input.schema(), [self.0.clone()]);
        Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(known))
    }
}
