//! The partitions that probe a `NOT IN` tell each other through flags whether they have seen a row or a NULL, and the
//! last to finish yields the result. Nothing orders those flags with the count of finished partitions, so the last one
//! may miss what another has seen.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;

use crate::operators::Operator;

/// The probe side of such a join, in one partition.
pub(crate) fn in_one_partition(probe: Operator) -> Operator {
    if probe.output_partitioning().partition_count() > 1 { Arc::new(CoalescePartitionsExec::new(probe)) } else { probe }
}
