//! No partition of a hash join with a runtime filter goes on before all have been polled. But a reader need not poll
//! them all: a partitioned join above leaves out those whose own build side is empty, and a caller may read one
//! partition after another.

use std::sync::Arc;

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Operator;
use crate::operators::relay::{Relay, RunState};

/// The first item of a partition, and the stream of the others.
type Begun = (Option<Result<RecordBatch>>, SendableRecordBatchStream);

/// Runs every partition of its input up to the first batch, as soon as one is polled.
#[derive(Clone, Debug, Default)]
struct StartTogether(RunState<Vec<Option<Reader>>>);

/// `join`, which fills in a runtime filter, in a form that may be read in any way.
pub(crate) fn starting_together(join: Operator) -> Operator {
    if join.output_partitioning().partition_count() > 1 { StartTogether::default().over(join) } else { join }
}

struct Reader {
    begun: oneshot::Receiver<Begun>,
    /// The tasks end with the last reader, so one that leaves early does not keep the others waiting.
    all: Arc<Mutex<Partitions>>,
}

#[derive(Default)]
struct Partitions {
    waiting: Vec<(SendableRecordBatchStream, oneshot::Sender<Begun>)>,
    tasks: Vec<SpawnedTask<()>>,
}

impl Partitions {
    fn start(&mut self) {
        for (mut batches, reader) in self.waiting.drain(..) {
            self.tasks.push(SpawnedTask::spawn(async move {
                let first = batches.next().await;
                // The reader may have left.
                reader.send((first, batches)).ok();
            }));
        }
    }
}

fn open(join: &Operator, task: &Arc<TaskContext>) -> Result<Vec<Option<Reader>>> {
    let all = Arc::new(Mutex::new(Partitions::default()));
    let mut readers = Vec::new();
    for partition in 0..join.output_partitioning().partition_count() {
        let (sender, begun) = oneshot::channel();
        let batches = join.execute(partition, task.clone())?;
        all.lock().waiting.push((batches, sender));
        readers.push(Some(Reader { begun, all: all.clone() }));
    }
    Ok(readers)
}

impl Relay for StartTogether {
    const NAME: &'static str = "StartTogetherExec";

    fn execute(&self, join: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let reader = self.0.with(|| open(join, &task), |readers| readers.get_mut(partition).and_then(Option::take))?;
        // A plan that is run again has its filter already.
        let Some(Reader { begun, all }) = reader else { return join.execute(partition, task) };
        let batches = async move {
            all.lock().start();
            let (first, rest) = begun.await.map_err(|_| exec_datafusion_err!("a partition of a join has panicked"))?;
            let rest = first.is_some().then_some(rest);
            Result::<_>::Ok(stream::iter(first).chain(stream::iter(rest).flatten()))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(join.schema(), stream::once(batches).try_flatten())))
    }
}
