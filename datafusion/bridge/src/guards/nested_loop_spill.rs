//! A nested-loop join that is denied memory runs its loaded side a second time, to spill it. Few operators can run
//! twice: a scan goes on with the files that are left. From then on, each partition also decides alone which loaded
//! rows have no match. And if it is denied memory for the very last batch that it reads back, it ends without the
//! probing rows that have none.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{JoinType, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::Operator;
use crate::operators::copy_of;
use crate::operators::relay::{Relay, RunState};
use crate::operators::spool::two_readers;

/// The name under which the join asks for memory, once for each batch that it reads back.
const READER_OF_SPILL: &str = "NestedLoopJoinLoad[fallback]";

/// Runs its input once, and can be run twice.
#[derive(Clone, Debug, Default)]
struct Replay(RunState<Vec<Operator>>);

/// `loaded`, which is one partition, in a form that yields the same rows a second time.
pub(crate) fn replayable(loaded: Operator) -> Operator {
    Replay::default().over(loaded)
}

/// Whether the result depends on which loaded rows have a match in any partition.
pub(crate) fn needs_one_partition(kind: JoinType) -> bool {
    matches!(kind, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark | JoinType::Full)
}

impl Relay for Replay {
    const NAME: &'static str = "ReplayExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let reader = self.0.with(|| Ok(two_readers(input.clone()).into()), Vec::pop)?;
        let pool = task.memory_pool().downcast_ref::<GrantingPool>();
        let count = pool.map(|pool| pool.loaded_batches.clone()).unwrap_or_default();
        count.store(0, Ordering::SeqCst);
        let batches = reader.as_ref().unwrap_or(input).execute(partition, task)?.inspect_ok(move |batch| {
            count.fetch_add(usize::from(batch.num_rows() > 0), Ordering::SeqCst);
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}

/// Runs a join with a [`GrantingPool`].
#[derive(Clone, Debug, Default)]
struct GrantLastBatch(RunState<Arc<RuntimeEnv>>);

/// `join`, whose loaded side is [`replayable`], in a form that is never denied the last batch of that.
pub(crate) fn granting_last_batch(join: Operator) -> Operator {
    GrantLastBatch::default().over(join)
}

impl Relay for GrantLastBatch {
    const NAME: &'static str = "GrantLastBatchExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let start = || {
            let mut runtime = RuntimeEnv::clone(&task.runtime_env());
            let inner = runtime.memory_pool;
            runtime.memory_pool =
                Arc::new(GrantingPool { inner, loaded_batches: Arc::default(), requests: Mutex::default() });
            Ok(Arc::new(runtime))
        };
        let runtime = self.0.with(start, |runtime| runtime.clone())?;
        input.execute(partition, Arc::new(copy_of(&task).with_runtime(runtime)))
    }
}

/// The join keeps a batch that it is denied memory for, so granting the last one takes no more.
#[derive(Debug)]
struct GrantingPool {
    inner: Arc<dyn MemoryPool>,
    /// Of the latest run of the loaded side.
    loaded_batches: Arc<AtomicUsize>,
    /// How often each reader of the spill has asked, by the id of its consumer.
    requests: Mutex<HashMap<usize, usize>>,
}

impl GrantingPool {
    fn is_for_last_batch(&self, consumer: &MemoryConsumer) -> bool {
        let mut requests = self.requests.lock();
        let count = requests.entry(consumer.id()).or_default();
        *count += 1;
        *count == self.loaded_batches.load(Ordering::SeqCst)
    }
}

impl fmt::Display for GrantingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

impl MemoryPool for GrantingPool {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.inner.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.inner.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.inner.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.inner.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let consumer = reservation.consumer();
        if consumer.name() == READER_OF_SPILL && self.is_for_last_batch(consumer) {
            self.inner.grow(reservation, bytes);
            return Ok(());
        }
        self.inner.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.inner.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.inner.memory_limit()
    }
}
