//! Drops repeated rows from the right input of a semi, anti or mark join, if they turn out to be many.
//!
//! DataFusion's hash join visits every pair with equal keys, though one partner is enough. Where the planner expects
//! many pairs, it groups that input. This is for where its estimates miss them.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{filter_record_batch, take_record_batch};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use hashbrown::HashMap;

use super::Operator;
use super::relay::Relay;

/// With so many copies of a row, hashing it once more costs little beside the pairs that it may save.
const MANY_COPIES: f64 = 32.0;
/// Fewer equal pairs in a sample may be chance.
const LEAST_EVIDENCE: u64 = 16;
/// At first, one in so many rows is sampled.
const FIRST_STRIDE: usize = 61;
/// A sample of this size starts anew with a longer stride, so that it stays in the cache.
const MOST_SAMPLED: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct DropRepeats;

impl Relay for DropRepeats {
    const NAME: &'static str = "DropRepeatsExec";
    const IS_TRANSPARENT: bool = false;

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = input.execute(partition, task.clone())?;
        let mut sample = Sample::new();
        let mut seen = None;
        let kept = batches.map(move |batch| {
            let batch = batch?;
            if seen.is_none() && sample.shows_many_copies_after(&batch)? {
                seen = Some(Seen::new(&batch, &task)?);
            }
            match &mut seen {
                Some(seen) => seen.new_rows(&batch),
                None => Ok(batch),
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), kept)))
    }
}

/// Evenly spaced rows, by their hashes.
struct Sample {
    hasher: RandomState,
    counts: HashMap<u64, u64>,
    size: usize,
    equal_pairs: u64,
    stride: usize,
    /// All rows so far, sampled or not.
    rows: usize,
}

impl Sample {
    fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            counts: HashMap::new(),
            size: 0,
            equal_pairs: 0,
            stride: FIRST_STRIDE,
            rows: 0,
        }
    }

    fn shows_many_copies_after(&mut self, batch: &RecordBatch) -> Result<bool> {
        if self.size >= MOST_SAMPLED {
            *self = Self { stride: 2 * self.stride + 1, rows: self.rows, ..Self::new() };
        }
        let first = self.rows.next_multiple_of(self.stride) - self.rows;
        self.rows += batch.num_rows();
        if first >= batch.num_rows() {
            return Ok(false);
        }
        let positions = (first as u64..batch.num_rows() as u64).step_by(self.stride);
        let sampled = take_record_batch(batch, &UInt64Array::from_iter_values(positions))?;
        let mut hashes = vec![0; sampled.num_rows()];
        create_hashes(sampled.columns(), &self.hasher, &mut hashes)?;
        self.size += hashes.len();
        for hash in hashes {
            let count = self.counts.entry(hash).or_default();
            self.equal_pairs += *count;
            *count += 1;
        }
        let chance_of_equal = 2.0 * self.equal_pairs as f64 / (self.size as f64).powi(2);
        Ok(self.equal_pairs >= LEAST_EVIDENCE && chance_of_equal * self.rows as f64 > MANY_COPIES)
    }
}

/// The rows that were passed on, as far as memory allows.
struct Seen {
    rows: Box<dyn GroupValues>,
    reservation: MemoryReservation,
}

impl Seen {
    fn new(first: &RecordBatch, task: &TaskContext) -> Result<Self> {
        let rows = new_group_values(first.schema(), &GroupOrdering::None)?;
        Ok(Self { rows, reservation: MemoryConsumer::new(DropRepeats::NAME).register(task.memory_pool()) })
    }

    fn new_rows(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let known = self.rows.len();
        let mut groups = Vec::new();
        self.rows.intern(batch.columns(), &mut groups)?;
        let mut is_unseen = vec![true; self.rows.len() - known];
        let is_first = |group: usize| group.checked_sub(known).is_some_and(|new| std::mem::take(&mut is_unseen[new]));
        let are_kept: Vec<bool> = groups.into_iter().map(is_first).collect();
        if self.reservation.try_resize(self.rows.size()).is_err() {
            self.rows = new_group_values(batch.schema(), &GroupOrdering::None)?;
            self.reservation.free();
        }
        Ok(filter_record_batch(batch, &BooleanArray::from(are_kept))?)
    }
}
