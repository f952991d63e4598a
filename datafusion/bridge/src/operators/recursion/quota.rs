//! Ends the recursion of each binding once a limit above has enough of its rows.

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use vaterite_algebra::Opaque;

/// The algebra's [`Quota`](vaterite_algebra::Quota), with the positions of a binding's columns.
#[derive(Clone, Debug)]
pub(crate) struct Quota {
    rows: u64,
    flag: usize,
    binding: Vec<usize>,
}

impl Quota {
    pub(crate) fn of(query: &Opaque) -> Option<Self> {
        let quota = query.quota?;
        let carried = query.columns.len() - query.carried..query.columns.len();
        Some(Self { rows: quota.rows, flag: quota.flag, binding: carried.filter(|&at| at != quota.flag).collect() })
    }
}

/// How many rows have counted so far, for each binding.
pub(super) struct Counts {
    quota: Quota,
    bindings: Box<dyn GroupValues>,
    counts: Vec<u64>,
    reservation: MemoryReservation,
}

impl Counts {
    pub(super) fn new(quota: Quota, schema: &Schema, reservation: MemoryReservation) -> Result<Self> {
        let bindings = new_group_values(schema.project(&quota.binding)?.into(), &GroupOrdering::None)?;
        Ok(Self { quota, bindings, counts: Vec::new(), reservation })
    }

    /// Counts the rows of a round, and keeps those whose binding needs more.
    pub(super) fn rows_still_needed(&mut self, round: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        let bindings = round.iter().map(|batch| self.count(batch)).collect::<Result<Vec<_>>>()?;
        self.reservation.try_resize(self.bindings.size() + size_of_val(&self.counts[..]))?;
        let mut needed = Vec::new();
        for (batch, bindings) in round.iter().zip(bindings) {
            let is_needed: BooleanArray = bindings.iter().map(|&at| Some(self.counts[at] < self.quota.rows)).collect();
            if is_needed.true_count() > 0 {
                needed.push(filter_record_batch(batch, &is_needed)?);
            }
        }
        Ok(needed)
    }

    /// Returns the number of each row's binding.
    fn count(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut bindings = Vec::new();
        self.bindings.intern(batch.project(&self.quota.binding)?.columns(), &mut bindings)?;
        self.counts.resize(self.bindings.len(), 0);
        for (&binding, flag) in bindings.iter().zip(batch.column(self.quota.flag).as_boolean()) {
            self.counts[binding] += u64::from(flag == Some(true));
        }
        Ok(bindings)
    }
}
