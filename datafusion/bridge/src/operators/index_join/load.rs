//! Loads the sorted side: whole if it fits, and else into a file, from which each partition takes a part at a time.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream as Batches, TaskContext};
use futures::{StreamExt, TryStreamExt, stream};

use super::index::Index;
use super::{Definition, NAME};
use crate::operators::spill::{Spilled, batches};

/// What an index takes for each row and restriction, while it is built.
const INDEX_BYTES: usize = 16;

/// Loaded rows, with an index for each look-up.
pub(super) struct Part {
    pub(super) rows: RecordBatch,
    pub(super) indexes: Vec<Index>,
    /// Whether no part follows, so that a probing row without a partner will not get one.
    pub(super) is_last: bool,
    _reservation: MemoryReservation,
}

#[derive(Clone)]
pub(super) enum Loaded {
    Whole(Arc<Part>),
    InFile(Spilled),
}

/// As many batches as fit, and at least one if there is one.
pub(super) struct Fill {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    is_last: bool,
    reservation: MemoryReservation,
}

impl Fill {
    pub(super) async fn from(input: &mut Batches, join: &Definition, task: &TaskContext) -> Result<Self> {
        let reservation = MemoryConsumer::new(NAME).with_can_spill(true).register(task.memory_pool());
        let mut fill = Self { schema: input.schema(), batches: Vec::new(), is_last: true, reservation };
        let restrictions: usize = join.lookups.iter().map(|lookup| lookup.all().count()).sum();
        while fill.is_last
            && let Some(batch) = input.try_next().await?
        {
            // The batches are copied into one.
            let bytes = 2 * get_record_batch_memory_size(&batch) + INDEX_BYTES * restrictions * batch.num_rows();
            fill.is_last = fill.reservation.try_grow(bytes).is_ok();
            fill.batches.push(batch);
        }
        Ok(fill)
    }

    pub(super) fn indexed(self, join: &Definition) -> Result<Arc<Part>> {
        let rows = concat_batches(&self.schema, &self.batches)?;
        drop(self.batches);
        u32::try_from(rows.num_rows()).map_err(|_| resources_datafusion_err!("{NAME} has too many rows"))?;
        let indexes = join.lookups.iter().map(|lookup| Index::new(lookup, &rows)).collect::<Result<Vec<_>>>()?;
        let bytes = get_record_batch_memory_size(&rows) + indexes.iter().map(Index::bytes).sum::<usize>();
        self.reservation.resize(bytes.min(self.reservation.size()));
        Ok(Arc::new(Part { rows, indexes, is_last: self.is_last, _reservation: self.reservation }))
    }
}

pub(super) async fn load(mut input: Batches, join: &Definition, task: &TaskContext) -> Result<Loaded> {
    let fill = Fill::from(&mut input, join, task).await?;
    if fill.is_last {
        return fill.indexed(join).map(Loaded::Whole);
    }
    drop(fill.reservation);
    let all = batches(fill.schema, stream::iter(fill.batches).map(Ok).chain(input));
    Spilled::write(all, task).await.map(Loaded::InFile)
}
