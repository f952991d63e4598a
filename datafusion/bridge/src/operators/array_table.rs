//! How large an array a join on one integer may use in the place of a hash table.
//!
//! DataFusion has one setting for all joins, which must be small, since a large array takes long to clear. A join with
//! many rows to look up earns that back.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::config::{ConfigOptions, ExecutionOptions};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use vaterite_planner::cost::MAX_ARRAY_SLOTS;

use super::relay::Relay;
use super::{Operator, copy_of};

/// Clearing so many slots takes less time than looking up one row saves.
const SLOTS_PER_LOOKUP: f64 = 4.0;

/// Runs a join, and those below it, with a bound on the range of keys for which they build an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ArrayTable {
    slots: usize,
}

impl ArrayTable {
    /// For a table in which `lookups` rows are looked up. A user's own setting stands.
    pub(crate) fn new(lookups: Option<f64>, config: &ConfigOptions) -> Self {
        static DEFAULT: LazyLock<ExecutionOptions> = LazyLock::new(Default::default);
        let least = config.execution.perfect_hash_join_small_build_threshold;
        let lookups = lookups.filter(|_| least == DEFAULT.perfect_hash_join_small_build_threshold);
        let earned = lookups.map_or(0, |rows| (rows * SLOTS_PER_LOOKUP) as usize);
        Self { slots: earned.min(MAX_ARRAY_SLOTS).max(least) }
    }
}

impl Relay for ArrayTable {
    const NAME: &'static str = "ArrayTableExec";

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: most_slots={}", Self::NAME, self.slots)
    }

    fn execute(&self, join: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // Within a limit, an array could fail where a hash table fits.
        let is_limited = !matches!(task.memory_pool().memory_limit(), MemoryLimit::Infinite);
        if is_limited || task.session_config().options().execution.perfect_hash_join_small_build_threshold == self.slots
        {
            return join.execute(partition, task);
        }
        let mut config = task.session_config().clone();
        config.options_mut().execution.perfect_hash_join_small_build_threshold = self.slots;
        join.execute(partition, Arc::new(copy_of(&task).with_session_config(config)))
    }
}
