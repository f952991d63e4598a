//! `CREATE EXTERNAL TABLE`. Local CSV files are read as those of a folder are, and all else is DataFusion's business.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use vaterite_bridge::Storage;

use crate::csv::{CsvOptions, CsvTable, InferredSchema};
use crate::folder::{Contents, Format, format_of, is_gzip};
use crate::json::JsonFiles;
use crate::listing::storage_of;
use crate::partitions::Partitions;
use crate::{Error, Need, Result, parquet};

pub(crate) fn root_of(create: &CreateExternalTable) -> Option<&Path> {
    let [location] = &create.locations[..] else { return None };
    Some(Path::new(location))
}

fn declared(create: &CreateExternalTable) -> Option<SchemaRef> {
    Some(create.schema.inner().clone()).filter(|schema| !schema.fields().is_empty())
}

fn key_of(option: &str) -> &str {
    option.strip_prefix("format.").unwrap_or(option)
}

/// The files of `create`, if they are local CSV that we can read. Otherwise there are none.
pub(crate) fn csv_files(create: &CreateExternalTable) -> Result<Contents> {
    let is_known = |(key, value): (&String, &String)| match key_of(key) {
        "compression" => ["gzip", "gz", "uncompressed"].contains(&&*value.to_lowercase()),
        key => key == "newlines_in_values" || CsvOptions::KEYS.contains(&key),
    };
    let is_plain =
        create.file_type.eq_ignore_ascii_case("csv") && !create.unbounded && create.options.iter().all(is_known);
    let Some(root) = root_of(create).filter(|_| is_plain) else { return Ok(Contents::default()) };
    let mut contents =
        if root.is_dir() { Contents::of(root)? } else { Contents { files: vec![root.to_owned()], others: Vec::new() } };
    contents.files.retain(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0));
    let keys = &create.table_partition_cols;
    // DataFusion has rules of its own for what is in folders below.
    let is_ours = match &keys[..] {
        [] => contents.files.iter().all(|file| file == root || file.parent() == Some(root)),
        _ => declared(create).is_some() && Partitions::of(root, &contents.files).names() == *keys,
    };
    let is_csv = contents.files.iter().all(|file| file == root || format_of(file) == Some(Format::Csv));
    Ok(if is_ours && is_csv { contents } else { Contents::default() })
}

pub(crate) async fn examine(
    create: &CreateExternalTable,
    contents: Contents,
    state: &SessionState,
) -> Result<Option<Arc<InferredSchema>>> {
    let Some(root) = root_of(create).filter(|_| !contents.files.is_empty()) else { return Ok(None) };
    let mut options = CsvOptions::of_table(create.name.table(), state);
    for (key, value) in create.options.iter().filter(|(key, _)| CsvOptions::KEYS.contains(&key_of(key))) {
        options.set(key, value)?;
    }
    options.header.get_or_insert(state.config().options().catalog.has_header);
    if root.is_dir() {
        contents.warn_of_others(create.name.table());
        contents.format(root)?;
    }
    let inferred = InferredSchema::of(contents.files, options, declared(create), create.table_partition_cols.clone());
    let inferred = inferred.await?;
    // A folder can be inserted into if all of it is tidy.
    Ok(Some(if root.is_dir() { inferred.settle().await? } else { inferred }))
}

/// Our own table if DataFusion would not read the files right, or not as fast.
pub(crate) async fn storage(
    create: &CreateExternalTable,
    files: Vec<PathBuf>,
    csv: Option<&Arc<InferredSchema>>,
    need: Need,
    state: &SessionState,
) -> Result<Storage> {
    let Some((root, inferred)) = root_of(create).zip(csv) else {
        return by_datafusion(&as_its_files_are(create.clone())?, state).await;
    };
    let options = inferred.options();
    let delimiter = options.delimiter.unwrap_or(b',');
    let partitions = Partitions::of(root, &files).without(&inferred.schema);
    let partitions = partitions.typed_as(declared(create).as_deref().unwrap_or(&Schema::empty()), root)?;
    let is_compressed = create
        .options
        .iter()
        .any(|(key, value)| key_of(key) == "compression" && !value.eq_ignore_ascii_case("uncompressed"));
    let is_slow = inferred.is_split() && !root.is_dir() && need != Need::Listed;
    let is_tidy = inferred.header_if_tidy(delimiter) == options.header
        && partitions.names() == create.table_partition_cols
        && partitions.are_predictable(root, &files);
    if is_compressed || is_slow || !is_tidy {
        let mut table = CsvTable::new(inferred.clone(), partitions);
        table.defaults.clone_from(&create.column_defaults);
        return Ok(storage_of(root, files, Arc::new(table)));
    }
    let mut create = create.clone();
    if declared(&create).is_none() {
        create.schema = Arc::new(DFSchema::try_from(inferred.schema.clone())?);
    }
    create.options.clear();
    create.options.insert("format.newlines_in_values".to_owned(), inferred.has_line_breaks().to_string());
    create.options.extend(options.header.map(|it| ("format.has_header".to_owned(), it.to_string())));
    for (key, byte) in [("delimiter", Some(delimiter)), ("quote", options.quote), ("escape", options.escape)] {
        // DataFusion takes a number for the byte's.
        create.options.extend(byte.map(|byte| (format!("format.{key}"), byte.to_string())));
    }
    by_datafusion(&create, state).await
}

/// DataFusion would read gzip as text, and leave out JSON files for their names.
fn as_its_files_are(mut create: CreateExternalTable) -> Result<CreateExternalTable> {
    let is_stored_as = |format| create.file_type.eq_ignore_ascii_case(format);
    let is_compressed = match root_of(&create).filter(|_| !create.unbounded) {
        Some(root) if is_stored_as("json") && (root.is_file() || root.is_dir()) => {
            let files = JsonFiles::at(root)?;
            if let Some(pattern) = files.pattern(root)? {
                create.locations = vec![pattern];
            }
            files.is_gzip
        }
        // A pattern or a URL has only its name to go by.
        Some(root) => (is_stored_as("json") || is_stored_as("csv")) && is_gzip(root),
        None => false,
    };
    if is_compressed && create.options.keys().all(|key| key_of(key) != "compression") {
        create.options.insert("format.compression".to_owned(), "gzip".to_owned());
    }
    Ok(create)
}

async fn by_datafusion(create: &CreateExternalTable, state: &SessionState) -> Result<Storage> {
    if create.temporary {
        return Err(Error::unsupported("a temporary table"));
    }
    let file_type = create.file_type.to_uppercase();
    let factory = state.table_factories().get(&file_type);
    let factory = factory.ok_or_else(|| Error::unsupported(format!("a table stored as {file_type}")))?;
    let fault = match factory.create(state, create).await {
        Ok(provider) => return Ok(Storage::Foreign(provider)),
        Err(fault) => fault,
    };
    if let DataFusionError::ArrowError(cause, _) = fault.find_root()
        && let Some(root) = root_of(create).filter(|_| matches!(**cause, ArrowError::JsonError(_)))
    {
        return Err(Error::file(root, format!("each line must be one JSON object: {cause}")));
    }
    // DataFusion finds the columns only if all files can be read, have the same types, and no marker is beside them.
    let is_undeclared = file_type == "PARQUET" && declared(create).is_none() && create.options.is_empty();
    let Some(root) = root_of(create).filter(|root| is_undeclared && root.is_dir()) else { return Err(fault.into()) };
    let Contents { files, .. } = Contents::of(root)?;
    if files.is_empty() || files.iter().any(|file| format_of(file) != Some(Format::Parquet)) {
        return Err(fault.into());
    }
    let provider = parquet::provider(root, &files, Need::Settled, state).await?;
    Ok(storage_of(root, files, provider))
}
