//! `CREATE EXTERNAL TABLE ... STORED AS CSV` over local files, which are read as those of a folder are.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use vaterite_bridge::{Files, Storage};

use super::csv::{CsvOptions, CsvTable, InferredSchema};
use super::partitions::Partitions;
use crate::{FileTable, Result};

/// The files of `create`, unless it is all DataFusion's business.
fn local_files(create: &CreateExternalTable) -> Result<Option<(PathBuf, Vec<PathBuf>)>> {
    let [location] = &create.locations[..] else { return Ok(None) };
    let is_known = |(key, value): (&String, &String)| match key.strip_prefix("format.").unwrap_or(key) {
        "compression" => ["gzip", "gz", "uncompressed"].contains(&&*value.to_lowercase()),
        key => key == "newlines_in_values" || CsvOptions::KEYS.contains(&key),
    };
    let is_plain = create.table_partition_cols.is_empty() && create.options.iter().all(is_known);
    let root = PathBuf::from(location);
    if !create.file_type.eq_ignore_ascii_case("csv") || !is_plain {
        return Ok(None);
    }
    let mut files = match root.is_dir() {
        true => FileTable::at(&root)?.filter(FileTable::is_csv).iter().flat_map(FileTable::paths).cloned().collect(),
        false => vec![root.clone()],
    };
    files.retain(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0));
    // DataFusion has rules of its own for what is in folders below.
    let is_flat = files.iter().all(|file| *file == root || file.parent() == Some(&root));
    Ok((is_flat && !files.is_empty()).then_some((root, files)))
}

/// Our own table if DataFusion would not read the files right. Otherwise `create` is completed for it.
pub async fn untidy_csv(create: &mut CreateExternalTable, state: &SessionState) -> Result<Option<Storage>> {
    let Some((root, files)) = local_files(create)? else { return Ok(None) };
    let mut options = CsvOptions::of_table(create.name.table(), state);
    let mut is_compressed = false;
    for (key, value) in &create.options {
        match key.strip_prefix("format.").unwrap_or(key) {
            "compression" => is_compressed = !value.eq_ignore_ascii_case("uncompressed"),
            "newlines_in_values" => {}
            _ => options.set(key, value)?,
        }
    }
    let has_header = *options.header.get_or_insert(state.config().options().catalog.has_header);
    let delimiter = options.delimiter.unwrap_or(b',');
    let quote = options.quote;
    let escape = options.escape;
    let declared = Some(create.schema.inner().clone()).filter(|schema| !schema.fields().is_empty());
    let partitions = Partitions::of(&root, &files);
    let inferred = InferredSchema::of(files.clone(), options, declared.clone(), Vec::new()).await?;
    if is_compressed || inferred.header_if_tidy(delimiter) != Some(has_header) {
        let provider = Arc::new(CsvTable::new(inferred, partitions));
        return Ok(Some(Storage::Files(Files { root, paths: files, provider, listing: None })));
    }
    if declared.is_none() {
        create.schema = Arc::new(DFSchema::try_from(inferred.schema.clone())?);
    }
    create.options.retain(|key, _| key.ends_with("newlines_in_values"));
    create.options.insert("format.has_header".to_owned(), has_header.to_string());
    for (key, byte) in [("delimiter", Some(delimiter)), ("quote", quote), ("escape", escape)] {
        // DataFusion takes a number for the byte's.
        create.options.extend(byte.map(|byte| (format!("format.{key}"), byte.to_string())));
    }
    Ok(None)
}
