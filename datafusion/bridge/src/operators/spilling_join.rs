//! Runs a partitioned hash join in parts if a partition of its build side does not fit (the Grace hash join).
//!
//! Both inputs then go to files by the hash of their keys, and the join runs once for each pair of files.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream as Batches, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{EmptyRecordBatchStream, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::Operator;
use super::relay::Relay;
use super::spill::{PURPOSE, Spilled, batches, spill_manager};

const PARTS: usize = 16;
/// Rows with one key never come apart. A part that is still too large after so many splits is tried as it is.
const MOST_SPLITS: u64 = 3;
/// A join holds its batches, a copy of them in one piece, and so many bytes of table for each row.
const TABLE_BYTES: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct SpillingJoin;

impl Relay for SpillingJoin {
    const NAME: &'static str = "SpillingJoinExec";

    /// The parts keep no order.
    fn properties(&self, join: &Operator) -> Arc<PlanProperties> {
        let mut known: EquivalenceProperties = join.equivalence_properties().clone();
        known.clear_orderings();
        Arc::new(PlanProperties::clone(join.properties()).with_eq_properties(known))
    }

    fn execute(&self, join: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<Batches> {
        // A rule of the user's may have replaced the join.
        let Some(hash_join) = join.downcast_ref::<HashJoinExec>() else { return join.execute(partition, task) };
        let inputs =
            [hash_join.left().execute(partition, task.clone())?, hash_join.right().execute(partition, task.clone())?];
        let keys = hash_join.on().iter().cloned().unzip::<_, _, Vec<_>, Vec<_>>().into();
        Ok(Arc::new(Run { join: join.clone(), keys, task }).joined(inputs, 0))
    }
}

/// One partition of the join.
struct Run {
    join: Operator,
    keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    task: Arc<TaskContext>,
}

impl Run {
    fn joined(self: Arc<Self>, inputs: [Batches; 2], splits: u64) -> Batches {
        batches(self.join.schema(), stream::once(self.start(inputs, splits)).try_flatten())
    }

    async fn start(self: Arc<Self>, [build, probe]: [Batches; 2], splits: u64) -> Result<Batches> {
        let reservation =
            MemoryConsumer::new(SpillingJoin::NAME).with_can_spill(true).register(self.task.memory_pool());
        let schema = build.schema();
        let mut build = build.fuse();
        let mut loaded = Vec::new();
        let mut fits = true;
        while fits
            && splits < MOST_SPLITS
            && let Some(batch) = build.try_next().await?
        {
            let bytes = 2 * get_record_batch_memory_size(&batch) + TABLE_BYTES * batch.num_rows();
            fits = reservation.try_grow(bytes).is_ok();
            loaded.push(Ok(batch));
        }
        let build = batches(schema, stream::iter(loaded).chain(build));
        drop(reservation);
        if fits {
            return self.in_memory([build, probe]);
        }
        let builds = self.split(build, &self.keys[0], splits).await?;
        let probes = self.split(probe, &self.keys[1], splits).await?;
        let schema = self.join.schema();
        let parts = builds.into_iter().zip(probes).map(move |inputs| self.clone().joined(inputs.into(), splits + 1));
        Ok(batches(schema, stream::iter(parts).flatten()))
    }

    fn in_memory(&self, inputs: [Batches; 2]) -> Result<Batches> {
        let source = |input: Batches| {
            let schema = input.schema();
            let only = Arc::new(ReadOnce { schema: schema.clone(), batches: Mutex::new(Some(input)) });
            Ok(Arc::new(StreamingTableExec::try_new(schema, vec![only], None, [], false, None)?) as Operator)
        };
        let sources = inputs.into_iter().map(source).collect::<Result<_>>()?;
        replace_children_if_necessary(self.join.clone(), sources)?.execute(0, self.task.clone())
    }

    /// Writes `input` to files, and gives a reader of each.
    async fn split(&self, mut input: Batches, keys: &[Arc<dyn PhysicalExpr>], splits: u64) -> Result<Vec<Batches>> {
        let manager = spill_manager(input.schema(), &self.task);
        let mut files = (0..PARTS).map(|_| manager.create_in_progress_file(PURPOSE)).collect::<Result<Vec<_>>>()?;
        // Each split needs a hash of its own, which is not that of the exchange below either.
        let hasher = RandomState::with_seed(0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(splits + 1));
        while let Some(batch) = input.try_next().await? {
            let values = keys.iter().map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes(&values.collect::<Result<Vec<_>>>()?, &hasher, &mut hashes)?;
            let mut parts = vec![Vec::new(); PARTS];
            hashes.iter().zip(0..).for_each(|(hash, row)| parts[(hash >> 32) as usize % PARTS].push(row));
            for (rows, file) in parts.into_iter().zip(&mut files).filter(|(rows, _)| !rows.is_empty()) {
                file.append_batch(&take_record_batch(&batch, &UInt32Array::from(rows))?)?;
            }
        }
        files.iter_mut().map(|file| Ok(Spilled { manager: manager.clone(), file: file.finish()? }.read())).collect()
    }
}

struct ReadOnce {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl fmt::Debug for ReadOnce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ReadOnce")
    }
}

impl PartitionStream for ReadOnce {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> Batches {
        self.batches.lock().take().unwrap_or_else(|| Box::pin(EmptyRecordBatchStream::new(self.schema.clone())))
    }
}
