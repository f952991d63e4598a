//! Hands the changes of a plan to their consumer, as they are or as the rows that they add up to.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;
use vaterite_algebra::{ChangeKind, ChangeKinds};

use crate::changes::{Changes, batch_of};
use crate::exec::{Behavior, State, StreamExec};
use crate::state::{Bytes, Codec, heap_bytes};

/// How a sink's consumer finds the row that a change takes back.
#[derive(Clone)]
pub(crate) enum Delivery {
    ByValue,
    /// By the columns at these positions.
    ByKey(Vec<usize>),
}

impl StreamExec {
    /// Gathers the changes of `input` under the names of `schema`, and passes on those of `kinds`.
    ///
    /// With a `key`, a row takes the place of the one with its key. Updates that lack their old row need one.
    pub fn sink(input: Arc<Self>, schema: SchemaRef, kinds: ChangeKinds, key: Option<Vec<usize>>) -> Arc<Self> {
        let delivery = key.map_or(Delivery::ByValue, Delivery::ByKey);
        Self::new("StreamSink", vec![input], (schema, 1), kinds, Behavior::Sink(delivery))
    }

    /// Runs a sink, and yields the changes of each round that has some, its deletes first.
    pub fn changes(&self, context: &Arc<TaskContext>) -> Result<BoxStream<'static, Result<Changes>>> {
        let (Behavior::Sink(_), kinds) = (&self.behavior, self.kinds) else {
            return exec_err!("{} runs only below its sink", self.name());
        };
        let changes = self.open(context)?.remove(0).map(move |round| {
            let mut changes = round?.changes;
            if !kinds.contains(ChangeKind::UpdateBefore) {
                changes = changes.keeping(|kind| kind != ChangeKind::UpdateBefore)?;
            }
            if kinds.has_deletes() { changes.deletes_first() } else { Ok(changes) }
        });
        Ok(changes.try_filter(|changes| std::future::ready(!changes.is_empty())).boxed())
    }

    /// Runs a sink, and yields its rows: as they come if none is ever taken back, and else when the input ends.
    pub(crate) fn rows(&self, context: &Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (changes, schema) = (self.changes(context)?, self.schema());
        let rows = match &self.behavior {
            Behavior::Sink(delivery) if !self.kinds.is_insert_only() || matches!(delivery, Delivery::ByKey(_)) => {
                let most_rows = context.session_config().batch_size();
                let folded = fold(changes, schema, delivery.clone(), State::new(self.name(), context), most_rows);
                futures::stream::once(folded).map_ok(|all| futures::stream::iter(all).map(Ok)).try_flatten().boxed()
            }
            _ => changes.map(move |changes| changes?.rows(&schema)).boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

async fn fold(
    mut changes: BoxStream<'static, Result<Changes>>,
    schema: SchemaRef,
    delivery: Delivery,
    state: State,
    most_rows: usize,
) -> Result<Vec<RecordBatch>> {
    let codec = Codec::all(&schema)?;
    let key_codec = if let Delivery::ByKey(key) = delivery { Some(Codec::of(&schema, key)?) } else { None };
    // The row of each key. Without one, a row is its own key and has a number of copies.
    let (mut table, mut heap) = (IndexMap::<Bytes, (Option<Bytes>, usize), foldhash::fast::RandomState>::default(), 0);
    let weight = |key: &[u8], row: &Option<Bytes>| heap_bytes(key) + row.as_deref().map_or(0, heap_bytes);
    while let Some(changes) = changes.try_next().await? {
        let rows = codec.rows(&changes.columns)?;
        let keys = key_codec.as_ref().map(|codec| codec.keys(&changes.columns)).transpose()?;
        // What a round takes back was there before it, so its key may be given to another row afterwards.
        let retracting = |wanted| changes.kinds.iter().enumerate().filter(move |(_, kind)| kind.retracts() == wanted);
        for (position, kind) in retracting(true).chain(retracting(false)) {
            let (key, row) =
                (keys.as_ref().unwrap_or(&rows).row(position), keys.is_some().then(|| rows.row(position).into()));
            if kind.retracts() && table.get(key).is_some_and(|(newer, _)| *newer != row) {
                continue;
            }
            let old = table.swap_remove(key).inspect(|(row, _)| heap -= weight(key, row));
            let copies = old.filter(|_| keys.is_none()).map_or(0, |(_, copies)| copies);
            let copies = if kind.retracts() { copies.saturating_sub(1) } else { copies + 1 };
            if copies > 0 {
                heap += weight(key, &row);
                table.insert(key.into(), (row, copies));
            }
        }
        state.resize(heap + table.capacity() * size_of::<(u64, Bytes, Option<Bytes>, usize, usize)>())?;
    }
    let rows =
        table.iter().flat_map(|(key, (row, copies))| std::iter::repeat_n(&**row.as_ref().unwrap_or(key), *copies));
    let rows: Vec<&[u8]> = rows.collect();
    rows.chunks(most_rows).map(|rows| batch_of(&schema, codec.decode(rows.iter().copied())?, rows.len())).collect()
}
