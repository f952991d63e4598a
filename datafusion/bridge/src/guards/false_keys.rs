//! DataFusion keeps the position of a key through a projection, whatever column then stands there. Rows that are
//! sorted by that column are taken for sorted by any further one too, and a sort passes them on as they are.

use std::sync::Arc;

use datafusion::common::{Constraints, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlanProperties, PlanProperties};

use crate::Operator;
use crate::operators::relay::Relay;

/// `input`, fit to be asked whether it is in some order.
pub(crate) fn without_keys(input: Operator) -> Operator {
    let may_mislead = !input.equivalence_properties().constraints().is_empty() && input.output_ordering().is_some();
    if may_mislead { ForgetKeys.over(input) } else { input }
}

/// `input`, fit for an aggregate. Each of those adds a key, even the same one, and a chain of them copies them all.
pub(crate) fn with_few_keys(input: Operator) -> Operator {
    const MOST_KEYS: usize = 16;
    if input.equivalence_properties().constraints().len() > MOST_KEYS { ForgetKeys.over(input) } else { input }
}

#[derive(Clone, Debug)]
struct ForgetKeys;

impl Relay for ForgetKeys {
    const NAME: &'static str = "ForgetKeysExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        input.execute(partition, task)
    }

    fn properties(&self, input: &Operator) -> Arc<PlanProperties> {
        let known = input.equivalence_properties().clone().with_constraints(Constraints::default());
        Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(known))
    }
}
