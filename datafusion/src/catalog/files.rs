//! Tables made of Parquet or CSV files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::SessionState;
use url::Url;

use super::Storage;
use crate::{Error, Result};

/// Folders nest no deeper than this, unless a link leads back up.
const DEEPEST_FOLDER: usize = 32;
const LONGEST_HEADER_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Parquet,
    Csv,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "parquet" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }
}

/// A file, or the files below a folder. Nothing is read before [`FileTable::open`].
#[derive(Debug)]
pub(crate) struct FileTable {
    path: PathBuf,
    files: Vec<(PathBuf, Format)>,
}

impl FileTable {
    /// The table at `path`, unless there is no Parquet or CSV file.
    pub(crate) fn at(path: &Path) -> Result<Option<Self>> {
        let mut files = Vec::new();
        gather(path, 0, &mut files)?;
        Ok((!files.is_empty()).then(|| Self { path: path.to_owned(), files }))
    }

    /// The tables in `folder`, under the names that unquoted SQL gives them.
    pub(crate) fn all_in(folder: &Path) -> Result<Vec<(String, Self)>> {
        let mut tables: Vec<(String, Self)> = Vec::new();
        for path in visible_entries(folder)? {
            let Some(table) = Self::at(&path)? else { continue };
            let name = if Format::of(&path).is_some() { path.file_stem() } else { path.file_name() };
            let name = name.unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            if let Some((_, other)) = tables.iter().find(|(known, _)| *known == name) {
                return Err(Error::file(&path, format!("{} is the table `{name}` too", other.path.display())));
            }
            tables.push((name, table));
        }
        Ok(tables)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|(path, _)| path)
    }

    /// Reads the schema. CSV files take the `declared` one instead, and then need no header.
    pub(crate) async fn open(&self, state: &SessionState, declared: Option<SchemaRef>) -> Result<Storage> {
        let format = self.files[0].1;
        if self.files.iter().any(|(_, other)| *other != format) {
            return Err(Error::file(&self.path, "it holds both Parquet and CSV files"));
        }
        let declared = declared.filter(|_| format == Format::Csv);
        let reader: Arc<dyn FileFormat> = match format {
            Format::Parquet => Arc::new(ParquetFormat::new().with_options(state.default_table_options().parquet)),
            Format::Csv => {
                let has_header = declared.as_ref().map_or(Ok(true), |schema| has_header(&self.files[0].0, schema))?;
                Arc::new(CsvFormat::default().with_has_header(has_header).with_newlines_in_values(true))
            }
        };
        let options = ListingOptions::new(reader).with_file_extension("");
        let urls = self.files.iter().map(|(path, _)| url_of(path)).collect::<Result<Vec<_>>>()?;
        let schema = match declared {
            Some(schema) => schema,
            None => self.infer_schema(state, format, &options, &urls).await?,
        };
        let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
        let table =
            ListingTable::try_new(config)?.with_cache(state.runtime_env().cache_manager.get_file_statistic_cache());
        Ok(Storage::Files(self.path.clone(), Arc::new(table)))
    }

    /// File by file, so that a fault is reported with the file's name.
    async fn infer_schema(
        &self,
        state: &SessionState,
        format: Format,
        options: &ListingOptions,
        urls: &[ListingTableUrl],
    ) -> Result<SchemaRef> {
        let mut merged: Option<Schema> = None;
        for ((path, _), url) in self.files.iter().zip(urls) {
            if fs::metadata(path).map_err(|cause| Error::file(path, cause))?.len() == 0 {
                return Err(Error::file(path, "the file is empty"));
            }
            let schema =
                options.infer_schema(state, url).await.map_err(|cause| Error::file(path, Error::from(cause)))?;
            let schema = Arc::unwrap_or_clone(schema);
            merged = Some(match (merged, format) {
                (None, _) => schema,
                (Some(known), Format::Parquet) => merge_parquet(known, schema).map_err(|it| Error::file(path, it))?,
                (Some(known), Format::Csv) => merge_csv(&known, &schema).map_err(|it| Error::file(path, it))?,
            });
        }
        Ok(Arc::new(merged.unwrap_or_else(Schema::empty)))
    }
}

/// Columns are matched by name. One that some file lacks is NULL there.
fn merge_parquet(known: Schema, next: Schema) -> Result<Schema> {
    let in_both = |name: &str| known.column_with_name(name).is_some() && next.column_with_name(name).is_some();
    let merged = Schema::try_merge([known.clone(), next.clone()])?;
    let fields =
        merged.fields().iter().map(|it| it.as_ref().clone().with_nullable(it.is_nullable() || !in_both(it.name())));
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

/// Columns are read by position, so headers have to agree. Guessed types that differ are widened.
fn merge_csv(known: &Schema, next: &Schema) -> Result<Schema, &'static str> {
    use datafusion::arrow::datatypes::DataType::{Float64, Int64, Null, Utf8};
    if !known.fields().iter().map(|it| it.name()).eq(next.fields().iter().map(|it| it.name())) {
        return Err("its header differs from that of the files beside it");
    }
    let fields = known.fields().iter().zip(next.fields()).map(|(a, b)| {
        a.as_ref().clone().with_data_type(match (a.data_type(), b.data_type()) {
            (a, b) if a == b => a.clone(),
            (Null, other) | (other, Null) => other.clone(),
            (Int64, Float64) | (Float64, Int64) => Float64,
            _ => Utf8,
        })
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

/// Whether the first line names the declared columns. In another order, it would put values in the wrong ones.
fn has_header(path: &Path, schema: &Schema) -> Result<bool> {
    let mut line = Vec::new();
    let read =
        File::open(path).and_then(|it| BufReader::new(it.take(LONGEST_HEADER_BYTES)).read_until(b'\n', &mut line));
    read.map_err(|cause| Error::file(path, cause))?;
    let line = String::from_utf8_lossy(&line).to_lowercase();
    let mut found: Vec<_> = line.split(',').map(|cell| cell.trim().trim_matches(['"', '\u{feff}'])).collect();
    let mut declared: Vec<_> = schema.fields().iter().map(|field| field.name().to_lowercase()).collect();
    if found == declared {
        return Ok(true);
    }
    found.sort_unstable();
    declared.sort_unstable();
    if found == declared { Err(Error::file(path, "its columns are not in the declared order")) } else { Ok(false) }
}

/// By way of a URL, since DataFusion would take `*` or `[` in a path for a pattern.
fn url_of(path: &Path) -> Result<ListingTableUrl> {
    let absolute = path.canonicalize().map_err(|cause| Error::file(path, cause))?;
    let url = Url::from_file_path(absolute).map_err(|()| Error::file(path, "the path cannot be written as a URL"))?;
    ListingTableUrl::try_new(url, None).map_err(|cause| Error::file(path, Error::from(cause)))
}

fn gather(path: &Path, depth: usize, files: &mut Vec<(PathBuf, Format)>) -> Result<()> {
    if !path.is_dir() {
        files.extend(Format::of(path).map(|format| (path.to_owned(), format)));
        return Ok(());
    }
    if depth == DEEPEST_FOLDER {
        return Err(Error::file(path, "folders are nested too deeply"));
    }
    visible_entries(path)?.iter().try_for_each(|entry| gather(entry, depth + 1, files))
}

/// Writers keep unfinished files and their own notes under names that start with `.` or `_`.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.map_err(|cause| Error::file(folder, cause))?.into_iter();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
