//! A merge of partitions keeps one order, but DataFusion goes on believing in all that each partition had.
//! A later sort by another of them is then left out.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::{ExecutionPlanProperties, PlanProperties};

use crate::Operator;
use crate::operators::relay::Relay;

/// `input`, whose partitions are each in `order`, fit to be merged by that.
pub(crate) fn known_only_by(order: &LexOrdering, input: Operator) -> Operator {
    let survives = |known: &LexOrdering| order.starts_with(known);
    match input.equivalence_properties().oeq_class().iter().all(survives) {
        true => input,
        false => ForgetOrders(order.clone()).over(input),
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
        let mut known = input.equivalence_properties().clone();
        known.clear_orderings();
        known.add_ordering(self.0.clone());
        Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(known))
    }
}
