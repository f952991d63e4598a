//! Keeps operators that can spill from starving the others.
//!
//! A pool gives its memory to whoever asks first. The next operator is then denied the little that it needs to spill
//! at all. So one that can do with less may hold only a multiple of what is still free, as ports do of a switch's
//! buffer (Choudhury and Hahne, 1998). However many compete, some memory stays free.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;

use super::drop_repeats::DropRepeats;
use super::relay::Relay;
use super::spilling_join::SpillingJoin;
use super::{Operator, copy_of, index_join};

/// Each sort sets memory aside for its merge before it reads a row: at most one of so many shares of the limit.
const SHARES_FOR_MERGES: usize = 16;
/// Every operator holds a few batches that it cannot spill, so a batch has one row for so many bytes of the limit.
const BYTES_FOR_A_ROW_OF_A_BATCH: usize = 16 << 10;
const FEWEST_ROWS_OF_A_BATCH: usize = 128;
/// A reservation within one of so many shares of the limit is for such batches, and cannot do with less.
const SHARES_FOR_BATCHES: usize = 64;

/// An aggregate spills groups, but has to hold each one whole.
const SHARE_FOR_LARGE_GROUPS: f64 = 4.0;

#[derive(Clone, Debug)]
pub(crate) struct Headroom {
    has_growing_groups: bool,
}

impl Headroom {
    pub(crate) fn around(plan: Operator) -> Result<Operator> {
        Ok(Self { has_growing_groups: plan.exists(|operator| Ok(has_growing_groups(operator)))? }.over(plan))
    }
}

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
        // The partitions of an aggregate merge their runs at once, and each then needs room for the groups in hand.
        let aggregate_share = match self.has_growing_groups {
            true => SHARE_FOR_LARGE_GROUPS,
            false => (2.0 / config.target_partitions() as f64).min(1.0),
        };
        runtime.memory_pool = Arc::new(PoolWithHeadroom { pool: runtime.memory_pool, aggregate_share });
        input.execute(partition, Arc::new(copy_of(&task).with_session_config(config).with_runtime(Arc::new(runtime))))
    }
}

/// Whether `operator` is an aggregate whose state for one group grows with the rows of that.
fn has_growing_groups(operator: &Operator) -> bool {
    let is_fixed = |field: &FieldRef| field.data_type().is_primitive() || *field.data_type() == DataType::Boolean;
    let calls = operator.downcast_ref::<AggregateExec>().map_or(&[][..], AggregateExec::aggr_expr);
    let mut others = calls.iter().filter(|call| !matches!(call.fun().name(), "min" | "max"));
    others.any(|call| !call.state_fields().is_ok_and(|state| state.iter().all(is_fixed)))
}

#[derive(Debug)]
struct PoolWithHeadroom {
    pool: Arc<dyn MemoryPool>,
    aggregate_share: f64,
}

impl PoolWithHeadroom {
    /// How many times the free memory a consumer may hold, if it can do with less.
    fn share_of(&self, consumer: &MemoryConsumer) -> Option<f64> {
        match consumer.name() {
            // It only holds batches that wait for their reader.
            name if name.starts_with("RepartitionExec") => Some(0.1),
            DropRepeats::NAME => Some(0.1),
            // It merges as many runs at once as it is granted buffers for.
            name if name.starts_with("ExternalSorterMerge") => Some(1.0),
            name if name.starts_with("ExternalSorter") => Some(0.5),
            SpillingJoin::NAME | index_join::NAME => Some(0.5),
            name if name.contains("Aggregate") => consumer.can_spill().then_some(self.aggregate_share),
            _ => consumer.can_spill().then_some(SHARE_FOR_LARGE_GROUPS),
        }
    }
}

impl fmt::Display for PoolWithHeadroom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.pool, f)
    }
}

impl MemoryPool for PoolWithHeadroom {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let held = reservation.size();
        // One that holds nothing has nothing to spill.
        if held > 0
            && let MemoryLimit::Finite(limit) = self.memory_limit()
            && held + bytes > limit / SHARES_FOR_BATCHES
            && let Some(share) = self.share_of(reservation.consumer())
            && (held + bytes) as f64 > share * limit.saturating_sub(self.reserved() + bytes) as f64
        {
            return resources_err!(
                "failed to allocate more for {}, which has used its share of the memory limit",
                reservation.consumer().name()
            );
        }
        self.pool.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}
