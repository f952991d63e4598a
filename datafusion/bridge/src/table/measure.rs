//! Statistics that need no scan: from Parquet footers, a few lines of CSV, batches in memory, or a provider's report.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::Statistics;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::helpers::pruned_partition_list;
use datafusion::datasource::listing::{ListingOptions, ListingTable};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};
use futures::TryStreamExt;
use hashbrown::HashMap;
use vaterite_algebra::{ColumnStatistics, TableStatistics};

use super::lines;
use crate::guards::parquet_bounds::Gaps;
use crate::types::{self, fixed_width, value_bytes};
use crate::{Error, Result};

/// `listing` is DataFusion's own table of files, if `provider` reads through one.
pub(super) async fn measure(
    provider: &Arc<dyn TableProvider>,
    listing: Option<&ListingTable>,
    state: &SessionState,
) -> Result<TableStatistics> {
    if let Some(memory) = provider.downcast_ref::<MemTable>() {
        return Ok(count(memory).await);
    }
    match listing {
        Some(listing) if listing.options().format.is::<ParquetFormat>() => read_footers(listing, &[], state).await,
        Some(listing) if let Some(csv) = listing.options().format.downcast_ref::<CsvFormat>() => {
            lines::measure(listing, csv.options(), state).await
        }
        _ => Ok(reported(provider, state).await.as_ref().map(convert).unwrap_or_default()),
    }
}

/// Delta and Lance report their statistics on the plan of a scan, which is not run. If it fails, so will the query.
async fn reported(provider: &Arc<dyn TableProvider>, state: &SessionState) -> Option<Statistics> {
    let own = provider.statistics();
    let has_rows = |statistics: &Statistics| statistics.num_rows.get_value().is_some();
    // A provider of another type may hand its rows to the first scan that is planned.
    if own.as_ref().is_some_and(has_rows) || provider.table_type() != TableType::Base {
        return own;
    }
    let Ok(scan) = provider.scan(state, None, &[], None).await else { return own };
    let of_scan = StatisticsContext::new().compute(&*scan, &StatisticsArgs::new()).ok();
    of_scan.map(Arc::unwrap_or_clone).filter(has_rows).or(own)
}

pub(super) fn convert(reported: &Statistics) -> TableStatistics {
    let mut table = TableStatistics::default();
    table.rows = reported.num_rows.get_value().map(|&rows| rows as f64);
    let per_row = |total: Option<&usize>| Some(*total? as f64 / table.rows.filter(|&rows| rows > 0.0)?);
    let convert_column = |reported: &datafusion::common::ColumnStatistics| {
        let mut column = ColumnStatistics::default();
        column.null_fraction = per_row(reported.null_count.get_value()).map(|fraction| fraction.min(1.0));
        column.distinct = reported.distinct_count.get_value().map(|&count| count as f64);
        column.min = reported.min_value.get_value().map(types::from_scalar).filter(|value| !value.is_null());
        column.max = reported.max_value.get_value().map(types::from_scalar).filter(|value| !value.is_null());
        column.average_width = per_row(reported.byte_size.get_value());
        column
    };
    table.columns = reported.column_statistics.iter().map(convert_column).collect();
    table
}

/// A table in someone else's session is counted for each query, so that must not take as long as reading it.
const ROWS_MEASURED_PER_BATCH: usize = 128;

async fn count(memory: &MemTable) -> TableStatistics {
    let mut rows = 0;
    let mut totals = vec![(0, 0); memory.schema().fields().len()];
    for partition in &memory.batches {
        for batch in partition.read().await.iter() {
            rows += batch.num_rows();
            for ((nulls, bytes), array) in totals.iter_mut().zip(batch.columns()) {
                *nulls += array.logical_null_count();
                let measured = array.slice(0, array.len().min(ROWS_MEASURED_PER_BATCH));
                *bytes += value_bytes(&measured) * array.len() / measured.len().max(1);
            }
        }
    }
    let mut table = TableStatistics::default();
    table.rows = Some(rows as f64);
    for (nulls, bytes) in totals.into_iter().filter(|_| rows > 0) {
        let mut column = ColumnStatistics::default();
        column.null_fraction = Some(nulls as f64 / rows as f64);
        column.average_width = Some(bytes as f64 / rows as f64);
        table.columns.push(column);
    }
    table
}

/// Footers come through the cache that inferring the schema filled, and that scans use.
///
/// Only the files whose keys pass `filters` are opened, and the others are taken to be like them.
pub(super) async fn read_footers(
    listing: &ListingTable,
    filters: &[Expr],
    state: &SessionState,
) -> Result<TableStatistics> {
    let schema = listing.schema();
    let stored = schema.fields().len().saturating_sub(listing.options().table_partition_cols.len());
    let schema = Arc::new(Schema::new(schema.fields()[..stored].to_vec()));
    let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
    let mut files = Vec::new();
    let mut bytes = HashMap::new();
    let ListingOptions { file_extension, table_partition_cols: keys, .. } = listing.options();
    let mut all_bytes = 0;
    let mut measured_bytes = 0;
    for url in listing.table_paths() {
        let store = state.runtime_env().object_store(url)?;
        let mut objects: Vec<_> = url.list_all_files(state, &*store, file_extension).await?.try_collect().await?;
        all_bytes += objects.iter().map(|object| object.size).sum::<u64>();
        if !filters.is_empty() {
            let passing = pruned_partition_list(state, &*store, url, filters, file_extension, keys).await?;
            objects = passing.map_ok(|file| file.object_meta).try_collect().await?;
        }
        for object in objects.iter().filter(|object| object.size > 0) {
            let fault = |cause| Error::file(&Path::new("/").join(object.location.as_ref()), Error::from(cause));
            let reader = DFParquetMetadata::new(&*store, object).with_file_metadata_cache(Some(cache.clone()));
            let footer = match reader.fetch_metadata().await {
                // It fails the query that reads its partition.
                Err(_) if !keys.is_empty() => continue,
                footer => footer.map_err(fault)?,
            };
            measured_bytes += object.size;
            let mut statistics =
                DFParquetMetadata::statistics_from_parquet_metadata(&footer, &schema).map_err(fault)?;
            // The bounds of floats stay: they are good estimates, whether or not there is a NaN.
            for (column, field) in statistics.column_statistics.iter_mut().zip(schema.fields()) {
                Gaps::of(&footer, field.name()).forget(column);
            }
            files.push(statistics);
            add_column_bytes(&footer, &mut bytes);
        }
    }
    let mut table = convert(&Statistics::try_merge_iter(&files, &schema)?);
    let rows = table.rows.filter(|&rows| rows > 0.0);
    for (column, field) in table.columns.iter_mut().zip(schema.fields()) {
        let measured = || Some(bytes.get(field.name())? / rows?);
        column.average_width = fixed_width(field.data_type()).map(|width| width as f64).or_else(measured);
    }
    if measured_bytes < all_bytes {
        table.rows = rows.map(|rows| (rows * all_bytes as f64 / measured_bytes as f64).round());
    }
    Ok(table)
}

/// Adds to each top-level column the bytes of its leaves.
fn add_column_bytes(footer: &ParquetMetaData, totals: &mut HashMap<String, f64>) {
    for chunk in footer.row_groups().iter().flat_map(|group| group.columns()) {
        if let Some(name) = chunk.column_path().parts().first() {
            *totals.entry_ref(name.as_str()).or_default() += decoded_bytes(chunk).max(0.0);
        }
    }
}

fn decoded_bytes(chunk: &ColumnChunkMetaData) -> f64 {
    if let Some(bytes) = chunk.unencoded_byte_array_data_bytes() {
        return bytes as f64;
    }
    // Older writers state only the encoded size, which a dictionary shrinks. The extremes are two real values.
    let from_extremes = chunk.statistics().and_then(|statistics| {
        let typical = (statistics.min_bytes_opt()?.len() + statistics.max_bytes_opt()?.len()) as f64 / 2.0;
        Some(typical * (chunk.num_values() as f64 - statistics.null_count_opt().unwrap_or(0) as f64))
    });
    from_extremes.unwrap_or(0.0).max(chunk.uncompressed_size() as f64)
}
