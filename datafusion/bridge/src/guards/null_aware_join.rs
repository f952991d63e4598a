//! The partitions that probe a `NOT IN` tell each other through flags whether they have seen a row or a NULL, and the
//! last to finish yields the result. Nothing orders those flags with the count of finished partitions, so the last one
//! may miss what another has seen.

use crate::export::join::Algorithm;

/// Whether all rows must probe in one partition.
pub(crate) fn needs_one_partition(algorithm: Algorithm) -> bool {
    algorithm == Algorithm::NullAwareHash
}
