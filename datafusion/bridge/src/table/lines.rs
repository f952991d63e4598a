//! The size of a CSV table, from the lengths of its files and of a few lines.

use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::config::CsvOptions;
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use futures::TryStreamExt;
use vaterite_algebra::{ColumnStatistics, TableStatistics};

use crate::types::fixed_width;
use crate::{Error, Result};

const BYTES_PER_SAMPLE: u64 = 1024;
const FEWEST_SAMPLES: u64 = 2;
const MOST_SAMPLES: u64 = 10;
const FIRST_READ_BYTES: u64 = 4 << 10;
const LONGEST_LINE_BYTES: u64 = 2 << 20;

struct TextFile<'a> {
    store: Arc<dyn ObjectStore>,
    object: ObjectMeta,
    options: &'a CsvOptions,
}

impl TextFile<'_> {
    /// The bytes from `start` up to the next line that is not empty, unless they are too many.
    async fn rest_of_line(&self, start: u64) -> Result<Option<Vec<u8>>> {
        let ends_line = |byte: &u8| self.options.terminator.map_or(matches!(byte, b'\n' | b'\r'), |it| it == *byte);
        let mut length = FIRST_READ_BYTES;
        while length <= LONGEST_LINE_BYTES && start < self.object.size {
            let end = self.object.size.min(start + length);
            let read = self.store.get_range(&self.object.location, start..end).await;
            let bytes =
                read.map_err(|cause| Error::file(&Path::new("/").join(self.object.location.as_ref()), cause))?;
            match bytes.windows(2).position(|pair| ends_line(&pair[0]) && !ends_line(&pair[1])) {
                Some(last) => return Ok(Some(bytes[..=last].to_vec())),
                None if end == self.object.size => return Ok(Some(bytes.to_vec())),
                None => length *= 8,
            }
        }
        Ok(None)
    }

    /// The first whole line at or after `offset`.
    async fn line_from(&self, offset: u64) -> Result<Option<Vec<u8>>> {
        let Some(before) = offset.checked_sub(1) else { return self.rest_of_line(0).await };
        let Some(partial) = self.rest_of_line(before).await? else { return Ok(None) };
        self.rest_of_line(before + partial.len() as u64).await
    }
}

/// The rows are the bytes after the headers, over the mean length of up to ten evenly spaced lines.
pub(super) async fn measure(
    listing: &ListingTable,
    options: &CsvOptions,
    state: &SessionState,
) -> Result<TableStatistics> {
    let mut table = TableStatistics::default();
    // A compressed file cannot be entered in the middle, and its length says little.
    if options.compression.is_compressed() {
        return Ok(table);
    }
    let mut files = Vec::new();
    for url in listing.table_paths() {
        let store = state.runtime_env().object_store(url)?;
        let mut objects = url.list_all_files(state, &*store, &listing.options().file_extension).await?;
        while let Some(object) = objects.try_next().await? {
            files.extend((object.size > 0).then(|| TextFile { store: store.clone(), object, options }));
        }
    }
    files.sort_by(|a, b| a.object.location.cmp(&b.object.location));

    // The files of a table have the same header.
    let header = match files.first() {
        Some(first) if options.has_header.unwrap_or(state.config().options().catalog.has_header) => {
            let Some(line) = first.rest_of_line(0).await? else { return Ok(table) };
            line.len() as u64
        }
        Some(_) => 0,
        // A pipe has no length either, so this does not say that the table is empty.
        None => return Ok(table),
    };
    let size: u64 = files.iter().map(|file| file.object.size.saturating_sub(header)).sum();
    let lines = sample(&files, header, size).await?;
    let sampled_bytes: usize = lines.iter().map(Vec::len).sum();
    if sampled_bytes == 0 {
        table.rows = (size == 0).then_some(0.0);
        return Ok(table);
    }
    table.rows = Some((size as f64 * lines.len() as f64 / sampled_bytes as f64).ceil());

    let schema = listing.schema();
    let stored = schema.fields().len().saturating_sub(listing.options().table_partition_cols.len());
    for (field, bytes) in schema.fields().iter().zip(bytes_by_column(&lines, stored, options)) {
        let mut column = ColumnStatistics::default();
        let sampled = bytes as f64 / lines.len() as f64;
        column.average_width = Some(fixed_width(field.data_type()).map_or(sampled, |width| width as f64));
        table.columns.push(column);
    }
    Ok(table)
}

/// Lines at even distances through `files`, taken as one text of `size` bytes without their headers.
async fn sample(files: &[TextFile<'_>], header: u64, size: u64) -> Result<Vec<Vec<u8>>> {
    let count = (size / BYTES_PER_SAMPLE).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
    let mut offsets = (0..count).map(|sample| size / count * sample).peekable();
    let mut lines = Vec::new();
    let mut start = 0;
    for file in files {
        let end = start + file.object.size.saturating_sub(header);
        while let Some(offset) = offsets.next_if(|&offset| offset < end) {
            lines.extend(file.line_from(header + offset - start).await?);
        }
        start = end;
    }
    Ok(lines)
}

/// Each cell counts with the delimiter after it, so that the cells add up to their line.
fn bytes_by_column(lines: &[Vec<u8>], columns: usize, options: &CsvOptions) -> Vec<usize> {
    let mut totals = vec![0; columns];
    for line in lines {
        let mut is_quoted = false;
        let cells = line.split_inclusive(|&byte| {
            is_quoted ^= byte == options.quote;
            byte == options.delimiter && !is_quoted
        });
        totals.iter_mut().zip(cells).for_each(|(total, cell)| *total += cell.len());
    }
    totals
}
