//! Samples that are drawn while planning. Those of files are kept in memory until the files change.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use indexmap::IndexMap;
use parking_lot::Mutex;
use vaterite_algebra::{Sample, Selection};
use vaterite_statistics::{Draw, FileStamp, Reader, RowNumber};

use super::current_stamps;
use super::evaluator::Evaluator;
use super::reader::Readers;
use crate::{CatalogTable, Result};

/// A predicate that one row in a thousand satisfies is then estimated to within a factor of two.
const SAMPLE_ROWS: usize = 8192;
/// The places at which a large table is entered.
pub(super) const BLOCKS: usize = 8;
/// With fewer, a table that is sorted would be misjudged too badly.
const FEWEST_BLOCKS: usize = 4;
/// The batches that are read from each partition of a table of unknown size.
const LEADING_BATCHES: usize = 4;
const MOST_KEPT_SAMPLES: usize = 256;

/// How much of a table is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Extent {
    Whole,
    /// One batch at each of a few places.
    Blocks,
    /// Its first rows, which may turn out to be all.
    Start,
}

#[derive(Clone, Debug)]
pub(super) struct Drawn {
    pub(super) sample: Arc<dyn Sample>,
    /// The rows of the table, if all were read.
    pub(super) rows: Option<u64>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    table: Arc<str>,
    schema: SchemaRef,
    files: Vec<FileStamp>,
    columns: Vec<usize>,
    extent: Extent,
}

/// The oldest comes first. `None` stands for a table that could not be entered at enough places.
#[derive(Debug, Default)]
struct KeptSamples(Mutex<IndexMap<Key, Option<Drawn>>>);

/// Lets the statements of a session share the samples that they draw.
pub fn keep_samples(config: &mut SessionConfig) {
    config.set_extension(Arc::new(KeptSamples::default()));
}

/// A sample of the ascending `columns`. It is the same whether it was kept or is drawn now.
pub(super) async fn sample(
    table: &Arc<CatalogTable>,
    columns: Vec<usize>,
    extent: Extent,
    state: &SessionState,
) -> Result<Option<Drawn>> {
    let kept = state.config().get_extension::<KeptSamples>();
    let Some((kept, files)) = kept.zip(current_stamps(table, state).await?) else {
        return draw(table, &columns, extent, state).await;
    };
    let key = Key { table: table.description().name.clone(), schema: table.arrow_schema(), files, columns, extent };
    if let Some(known) = kept.0.lock().get(&key) {
        return Ok(known.clone());
    }
    let drawn = draw(table, &key.columns, extent, state).await?;
    let mut kept = kept.0.lock();
    kept.retain(|other, _| other.table != key.table || other.files == key.files);
    if kept.len() >= MOST_KEPT_SAMPLES {
        kept.shift_remove_index(0);
    }
    kept.insert(key, drawn.clone());
    Ok(drawn)
}

struct Progress {
    draw: Draw,
    /// The batches of each partition, by the number of its next row.
    batches: IndexMap<u64, usize>,
}

async fn draw(
    table: &Arc<CatalogTable>,
    columns: &[usize],
    extent: Extent,
    state: &SessionState,
) -> Result<Option<Drawn>> {
    let readers = match extent {
        Extent::Whole => Readers::new(state),
        Extent::Blocks => Readers::of_blocks(state, BLOCKS, 1),
        Extent::Start => Readers::of_blocks(state, 1, LEADING_BATCHES),
    };
    let draw = Draw::new(&table.arrow_schema(), columns, SAMPLE_ROWS)?;
    let shared = Arc::new(Mutex::new(Some(Progress { draw, batches: IndexMap::new() })));
    let progress = shared.clone();
    let sink = move |first: RowNumber, batch: datafusion::arrow::array::RecordBatch| {
        let Some(progress) = &mut *progress.lock() else { return Ok(()) };
        let earlier = progress.batches.swap_remove(&first.0).unwrap_or(0);
        progress.batches.insert(first.0 + batch.num_rows() as u64, earlier + 1);
        progress.draw.add(first, batch)
    };
    readers.of(table.clone()).read(columns, Arc::new(sink)).await?;
    let Some(Progress { draw, batches }) = shared.lock().take() else { return Ok(None) };
    let is_whole = match extent {
        Extent::Whole => true,
        Extent::Blocks if batches.len() < FEWEST_BLOCKS => return Ok(None),
        Extent::Blocks => false,
        Extent::Start => batches.values().all(|&read| read < LEADING_BATCHES),
    };
    let rows = is_whole.then(|| draw.rows());
    let given = if is_whole { Selection::Whole } else { Selection::Blocks };
    Ok(Some(Drawn { sample: draw.finish(given, Evaluator::shared(state))?, rows }))
}
