//! A table of Parquet files, which may differ in their columns.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;

use crate::int96::has_nanoseconds;
use crate::listing::{GuardedListing, MOST_FILES_AT_ONCE, below_folders, listing, lists_exactly, url_of, urls_of};
use crate::partitions::Partitions;
use crate::{Error, Need, Result};

/// In the footer of a file below keys, this and the name of a key lead to its type. A folder's name has none.
pub(crate) const KEY_TYPE_PREFIX: &str = "vaterite.key.";

pub(crate) async fn provider(
    root: &Path,
    files: &[PathBuf],
    need: Need,
    state: &SessionState,
) -> Result<Arc<dyn TableProvider>> {
    let options = options_for(files, state);
    let partitions = Partitions::of(root, files);
    let schema = merged_schema(files, &partitions, &options, state).await?;
    if partitions.without(&schema).fields().next().is_none() {
        let listing = Arc::new(listing(urls_of(files)?, options, schema, state)?);
        let is_plain = files.len() <= MOST_FILES_AT_ONCE || need == Need::Listed;
        return Ok(if is_plain { listing } else { Arc::new(GuardedListing { listing, partitions }) });
    }
    let partitions = partitions.typed_if_exact(&recorded_keys(files));
    // DataFusion takes all keys from the folders or none.
    let partitions = partitions.typed_as(&schema, root)?;
    let keys = partitions.names();
    let stored: Vec<_> = schema.fields().iter().filter(|field| !keys.contains(field.name())).cloned().collect();
    let options = below_folders(options, &partitions, "");
    let folder = url_of(root)?;
    for url in [folder.clone(), folder.with_glob("[!._]*")?] {
        if lists_exactly(&url, ".parquet", files, state).await? {
            let is_plain = url.get_glob().is_none() && partitions.are_predictable(root, files);
            let options = options.with_file_extension(".parquet");
            let listing = Arc::new(listing(vec![url], options, Arc::new(Schema::new(stored)), state)?);
            return Ok(if is_plain { listing } else { Arc::new(GuardedListing { listing, partitions }) });
        }
    }
    tracing::warn!("{}: the folders give no columns, as some files are hidden or not named .parquet", root.display());
    let listing = Arc::new(listing(urls_of(files)?, options_for(files, state), schema, state)?);
    Ok(Arc::new(GuardedListing { listing, partitions }))
}

fn options_for(files: &[PathBuf], state: &SessionState) -> ListingOptions {
    let mut settings = state.default_table_options().parquet;
    // A file that cannot be read is reported with its schema.
    if settings.global.coerce_int96.is_some() && files.first().is_some_and(|it| has_nanoseconds(it).unwrap_or(false)) {
        settings.global.coerce_int96 = Some("ns".to_owned());
    }
    ListingOptions::new(Arc::new(ParquetFormat::new().with_options(settings))).with_file_extension("")
}

/// The keys as they were when `COPY` wrote the first file that can be read.
fn recorded_keys(files: &[PathBuf]) -> Schema {
    let footer =
        files.iter().find_map(|path| ParquetMetaDataReader::new().parse_and_finish(&File::open(path).ok()?).ok());
    let entries = footer.iter().flat_map(|footer| footer.file_metadata().key_value_metadata()).flatten();
    let keys = entries.filter_map(|entry| {
        Some(Field::new(entry.key.strip_prefix(KEY_TYPE_PREFIX)?, entry.value.as_ref()?.parse().ok()?, true))
    });
    Schema::new(keys.collect::<Fields>())
}

/// File by file, so that a fault is reported with the file's name. Below keys it is left to the query that reads it.
async fn merged_schema(
    files: &[PathBuf],
    partitions: &Partitions,
    options: &ListingOptions,
    state: &SessionState,
) -> Result<SchemaRef> {
    let mut merged: Option<Fields> = None;
    let mut first_fault = None;
    for path in files {
        match schema_of(path, options, state).await {
            Ok(schema) => {
                let next = schema.fields();
                let all = merged.map_or(Ok(next.clone()), |known| merged_fields(&known, next));
                merged = Some(all.map_err(|cause| Error::file(path, cause))?);
            }
            Err(fault) if partitions.fields().next().is_some() => _ = first_fault.get_or_insert(fault),
            Err(fault) => return Err(fault),
        }
    }
    match (merged, first_fault) {
        (None, Some(fault)) => Err(fault),
        (fields, _) => Ok(Arc::new(Schema::new(fields.unwrap_or_default()))),
    }
}

async fn schema_of(path: &Path, options: &ListingOptions, state: &SessionState) -> Result<SchemaRef> {
    if path.metadata().map_err(|cause| Error::file(path, cause))?.len() == 0 {
        return Err(Error::file(path, "the file is empty"));
    }
    options.infer_schema(state, &url_of(path)?).await.map_err(|cause| Error::file(path, Error::from(cause)))
}

/// Columns are matched by name. One that some file lacks is NULL there.
fn merged_fields(known: &Fields, next: &Fields) -> Result<Fields, String> {
    if known == next {
        return Ok(known.clone());
    }
    let optional = |field: &FieldRef| Arc::new(Field::clone(field).with_nullable(true));
    let merge =
        |field: &FieldRef| next.find(field.name()).map_or(Ok(optional(field)), |(_, it)| merged_field(field, it));
    let added = next.iter().filter(|field| known.find(field.name()).is_none()).map(|field| Ok(optional(field)));
    known.iter().map(merge).chain(added).collect()
}

fn merged_field(known: &FieldRef, next: &FieldRef) -> Result<FieldRef, String> {
    let data_type = match (known.data_type(), next.data_type()) {
        (DataType::Struct(known), DataType::Struct(next)) => DataType::Struct(merged_fields(known, next)?),
        (DataType::List(known), DataType::List(next)) => DataType::List(merged_field(known, next)?),
        (DataType::LargeList(known), DataType::LargeList(next)) => DataType::LargeList(merged_field(known, next)?),
        (one, other) => wider(one, other)
            .ok_or_else(|| format!("column `{}` is {other} here, and {one} in the files before", known.name()))?,
    };
    let is_nullable = known.is_nullable() || next.is_nullable();
    Ok(Arc::new(Field::clone(known).with_data_type(data_type).with_nullable(is_nullable)))
}

/// The type that holds all values of both, if they are of one kind.
fn wider(one: &DataType, other: &DataType) -> Option<DataType> {
    use DataType::{Dictionary, Float64, Null, Timestamp};
    let both = |test: fn(&DataType) -> bool| test(one) && test(other);
    let is_exact = |it: &DataType| it.is_integer() || it.is_decimal();
    let fits_a_double = |it: &DataType| it.is_floating() || (it.is_integer() && it.primitive_width() < Some(8));
    match (one, other) {
        _ if one == other => Some(one.clone()),
        (Null, only) | (only, Null) => Some(only.clone()),
        (Dictionary(_, values), plain) | (plain, Dictionary(_, values)) => wider(values, plain),
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Some(Timestamp(*unit.max(other_unit), zone.clone()))
        }
        _ if both(is_exact) || both(DataType::is_string) || both(DataType::is_binary) => {
            comparison_coercion(one, other)
        }
        _ if both(fits_a_double) => Some(Float64),
        _ => None,
    }
}
