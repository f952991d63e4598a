//! An exchange that is denied memory spills the batches for each output to a pool of files. Two inputs that spill at
//! once open two files. The output reads only the first until that is closed, so it waits for a batch that is in the
//! second, while the inputs wait for the output. With one input there is one open file.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream;

use crate::Operator;
use crate::operators::relay::{Relay, RunState};

/// Runs an exchange as one for each partition of its input.
#[derive(Clone, Debug, Default)]
struct ExchangePerInput(RunState<Vec<Operator>>);

/// `plan`, with exchanges that can spill.
pub(crate) fn with_exchange_per_input(plan: Operator) -> Result<Operator> {
    // One that keeps the order has a pool for each input already.
    let shares_pools = |exchange: &RepartitionExec| {
        !exchange.preserve_order() && exchange.input().output_partitioning().partition_count() > 1
    };
    let guard = |operator: Operator| match operator.downcast_ref().is_some_and(shares_pools) {
        true => Ok(Transformed::yes(ExchangePerInput::default().over(operator))),
        false => Ok(Transformed::no(operator)),
    };
    plan.transform_up(guard).data()
}

fn split(exchange: &Operator) -> Result<Vec<Operator>> {
    let mut parts: Vec<Operator> = Vec::new();
    for input in exchange.children() {
        let is_endless = input.boundedness().is_unbounded();
        for partition in 0..input.output_partitioning().partition_count() {
            let only = Arc::new(OnePartition { schema: input.schema(), input: input.clone(), partition });
            let source = StreamingTableExec::try_new(input.schema(), vec![only], None, [], is_endless, None)?;
            parts.push(Arc::new(RepartitionExec::try_new(Arc::new(source), exchange.output_partitioning().clone())?));
        }
    }
    Ok(parts)
}

impl Relay for ExchangePerInput {
    const NAME: &'static str = "ExchangePerInputExec";

    fn execute(&self, whole: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let parts = self.0.with(|| split(whole), |parts| parts.clone())?;
        let streams = parts.iter().map(|part| part.execute(partition, task.clone())).collect::<Result<Vec<_>>>()?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(whole.schema(), stream::select_all(streams))))
    }
}

#[derive(Debug)]
struct OnePartition {
    schema: SchemaRef,
    input: Operator,
    partition: usize,
}

impl PartitionStream for OnePartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.input.execute(self.partition, task).unwrap_or_else(|error| {
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter([Err(error)])))
        })
    }
}
