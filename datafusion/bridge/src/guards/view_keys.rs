//! An aggregate keeps keys of a view type in blocks of 2 MiB, also while it merges what it has spilled and holds just a
//! few groups. It cannot spill then, so under a small memory limit it fails.

use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;

/// With so much for each partition, the blocks do no harm.
const AMPLE_BYTES: usize = 32 << 20;

/// The type in which a key of `data_type` is grouped by.
pub(crate) fn group_key_type(data_type: &DataType, state: &SessionState) -> DataType {
    let ample = AMPLE_BYTES.saturating_mul(state.config().target_partitions());
    let is_tight =
        matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(limit) if limit < ample);
    match data_type {
        DataType::Utf8View if is_tight => DataType::LargeUtf8,
        DataType::BinaryView if is_tight => DataType::LargeBinary,
        other => other.clone(),
    }
}
