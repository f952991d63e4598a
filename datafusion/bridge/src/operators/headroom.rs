//! Keeps operators that can spill from starving the others.
//!
//! A pool gives its memory to whoever asks first. The next operator is then denied the little that it needs to spill
//! at all. So one that can do with less may hold only a multiple of what is still free, as ports do of a switch's
//! buffer (Choudhury and Hahne, 1998). However many compete, some memory stays free.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};

use super::relay::Relay;
use super::spilling_join::SpillingJoin;
use super::{Operator, copy_of, index_join};

/// Each sort sets memory aside for its merge before it reads a row: at most one of so many shares of the limit.
const SHARES_FOR_MERGES: usize = 16;
/// Every operator holds a few batches that it cannot spill, so a batch has one row for so many bytes of the limit.
const BYTES_FOR_A_ROW_OF_A_BATCH: usize = 16 << 10;
const FEWEST_ROWS_OF_A_BATCH: usize = 512;
/// A reservation within one of so many shares of the limit is for such batches, and cannot do with less.
const SHARES_FOR_BATCHES: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Headroom;

impl Relay for Headroom {
    const NAME: &'static str = "HeadroomExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut runtime = RuntimeEnv::clone(&task.runtime_env());
        let mut config = task.session_config().clone();
        if let MemoryLimit::Finite(limit) = runtime.memory_pool.memory_limit() {
            let set_aside = &mut config.options_mut().execution.sort_spill_reservation_bytes;
            *set_aside = (limit / SHARES_FOR_MERGES).min(*set_aside);
            let rows = (limit / BYTES_FOR_A_ROW_OF_A_BATCH).max(FEWEST_ROWS_OF_A_BATCH).min(config.batch_size());
            config = config.with_batch_size(rows);
        }
        runtime.memory_pool = Arc::new(PoolWithHeadroom(runtime.memory_pool));
        input.execute(partition, Arc::new(copy_of(&task).with_session_config(config).with_runtime(Arc::new(runtime))))
    }
}

/// How many times the free memory a consumer may hold, if it can do with less.
fn share_of(consumer: &MemoryConsumer) -> Option<f64> {
    match consumer.name() {
        // It only holds batches that wait for their reader.
        name if name.starts_with("RepartitionExec") => Some(0.1),
        // It merges as many runs at once as it is granted buffers for.
        name if name.starts_with("ExternalSorterMerge") => Some(1.0),
        name if name.starts_with("ExternalSorter") || [SpillingJoin::NAME, index_join::NAME].contains(&name) => {
            Some(0.5)
        }
        // An aggregate spills groups, but has to hold each one whole.
        _ => consumer.can_spill().then_some(4.0),
    }
}

#[derive(Debug)]
struct PoolWithHeadroom(Arc<dyn MemoryPool>);

impl fmt::Display for PoolWithHeadroom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl MemoryPool for PoolWithHeadroom {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let held = reservation.size();
        // One that holds nothing has nothing to spill.
        if held > 0
            && let MemoryLimit::Finite(limit) = self.memory_limit()
            && held + bytes > limit / SHARES_FOR_BATCHES
            && let Some(share) = share_of(reservation.consumer())
            && (held + bytes) as f64 > share * limit.saturating_sub(self.reserved() + bytes) as f64
        {
            return resources_err!(
                "failed to allocate more for {}, which has used its share of the memory limit",
                reservation.consumer().name()
            );
        }
        self.0.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
