//! Tables made of Parquet or CSV files.

use std::any::Any;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::SessionState;
use url::Url;
use vaterite_bridge::{Files, Storage};

use super::csv::{CsvOptions, CsvTable, InferredSchema};
use super::hive::{EveryFolder, lists_exactly};
use super::int96::has_nanoseconds;
use super::partitions::Partitions;
use crate::{Error, Result};

/// Folders nest no deeper than this, unless a link leads back up.
const DEEPEST_FOLDER: usize = 32;

/// In the order of precedence: an archived or exported copy beside a file is not read as well.
const EXTENSIONS: [(&str, Format); 5] = [
    (".parquet", Format::Parquet),
    (".csv", Format::Csv),
    (".tsv", Format::Csv),
    (".csv.gz", Format::Csv),
    (".tsv.gz", Format::Csv),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Parquet,
    Csv,
}

/// The name of a file without its extension, and the place of that in [`EXTENSIONS`].
fn stem_and_rank(path: &Path) -> Option<(String, usize)> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    EXTENSIONS.iter().zip(0..).find_map(|((extension, _), rank)| Some((name.strip_suffix(extension)?.to_owned(), rank)))
}

fn is_secondary(path: &Path) -> bool {
    stem_and_rank(path).is_some_and(|(_, rank)| rank > 1)
}

/// A file, or the files below a folder. Nothing is read before [`FileTable::open`].
#[derive(Debug)]
pub struct FileTable {
    path: PathBuf,
    files: Vec<(PathBuf, Format)>,
}

impl FileTable {
    /// The table at `path`, unless there is no Parquet or CSV file.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let mut files = Vec::new();
        gather(path, 0, &mut files)?;
        if files.iter().any(|(_, format)| *format == Format::Parquet) {
            files.retain(|(file, _)| !is_secondary(file));
        }
        Ok((!files.is_empty()).then(|| Self { path: path.to_owned(), files }))
    }

    /// The tables in `folder`, under the names that unquoted SQL gives them.
    pub fn all_in(folder: &Path) -> Result<Vec<(String, Self)>> {
        let mut tables: Vec<(String, Self)> = Vec::new();
        for path in visible_entries(folder)? {
            let Some(table) = Self::at(&path)? else { continue };
            let whole = || path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            let name = stem_and_rank(&path).map_or_else(whole, |(stem, _)| stem);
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

    pub(super) fn is_csv(&self) -> bool {
        self.files.iter().all(|(_, format)| *format == Format::Csv)
    }

    /// Reads the schema. CSV files take the `declared` one instead, and then need no header.
    pub async fn open(&self, name: &str, state: &SessionState, declared: Option<SchemaRef>) -> Result<Storage> {
        let format = self.files[0].1;
        if self.files.iter().any(|(_, other)| *other != format) {
            return Err(Error::file(&self.path, "it holds both Parquet and CSV files"));
        }
        let files: Vec<_> = self.paths().cloned().collect();
        let provider = match format {
            Format::Parquet => self.open_parquet(&files, state).await?,
            Format::Csv => self.open_csv(&files, CsvOptions::of_table(name, state), declared, state).await?,
        };
        let listing = match provider.downcast_ref::<EveryFolder>() {
            Some(hive) => Some(hive.listing.clone()),
            None => (provider.clone() as Arc<dyn Any + Send + Sync>).downcast().ok(),
        };
        Ok(Storage::Files(Files { root: self.path.clone(), paths: files, provider, listing }))
    }

    async fn open_parquet(&self, files: &[PathBuf], state: &SessionState) -> Result<Arc<dyn TableProvider>> {
        let mut settings = state.default_table_options().parquet;
        // A file that cannot be read is reported with its schema.
        if settings.global.coerce_int96.is_some() && has_nanoseconds(&files[0]).unwrap_or(false) {
            settings.global.coerce_int96 = Some("ns".to_owned());
        }
        let format = ParquetFormat::new().with_options(settings);
        let options = ListingOptions::new(Arc::new(format)).with_file_extension("");
        let schema = merged_schema(files, &options, state).await?;
        let partitions = Partitions::of(&self.path, files);
        if partitions.without(&schema).fields().next().is_some() {
            // DataFusion takes all keys from the folders or none.
            let partitions = partitions.typed_as(&schema, &self.path)?;
            let keys = partitions.names();
            let stored: Vec<_> = schema.fields().iter().filter(|field| !keys.contains(field.name())).cloned().collect();
            let stored = Arc::new(Schema::new(stored));
            let root = url_of(&self.path)?;
            let options = below_folders(options.clone(), &partitions, ".parquet");
            for url in [root.clone(), root.with_glob("[!._]*")?] {
                if lists_exactly(&url, ".parquet", files, state).await? {
                    let is_plain = url.get_glob().is_none() && partitions.are_predictable(&self.path, files);
                    let listing = Arc::new(listing(vec![url], options, stored, state)?);
                    return Ok(if is_plain { listing } else { Arc::new(EveryFolder { listing, partitions }) });
                }
            }
        }
        Ok(Arc::new(listing(urls_of(files)?, options, schema, state)?))
    }

    async fn open_csv(
        &self,
        files: &[PathBuf],
        csv: CsvOptions,
        declared: Option<SchemaRef>,
        state: &SessionState,
    ) -> Result<Arc<dyn TableProvider>> {
        let format = CsvFormat::default().with_quote(csv.quote.unwrap_or(b'"')).with_escape(csv.escape);
        let in_folders = Partitions::of(&self.path, files);
        let inferred = InferredSchema::of(files.to_vec(), csv, declared.clone(), in_folders.names()).await?;
        let partitions = in_folders.without(&inferred.schema);
        let partitions = partitions.typed_as(&declared.unwrap_or_else(|| Arc::new(Schema::empty())), &self.path)?;
        if let Some(has_header) = inferred.header_if_tidy(b',') {
            let format = format.with_has_header(has_header).with_newlines_in_values(true);
            let options = ListingOptions::new(Arc::new(format)).with_file_extension("");
            let schema = inferred.schema.clone();
            let root = url_of(&self.path)?;
            let keys = partitions.names();
            if keys.is_empty() {
                return Ok(Arc::new(listing(urls_of(files)?, options, schema, state)?));
            }
            if keys == in_folders.names()
                && partitions.are_predictable(&self.path, files)
                && lists_exactly(&root, ".csv", files, state).await?
            {
                return Ok(Arc::new(listing(vec![root], below_folders(options, &partitions, ".csv"), schema, state)?));
            }
        }
        Ok(Arc::new(CsvTable::new(inferred, partitions)))
    }
}

fn below_folders(options: ListingOptions, partitions: &Partitions, extension: &str) -> ListingOptions {
    let columns = partitions.fields().map(|field| (field.name().clone(), field.data_type().clone()));
    options.with_table_partition_cols(columns.collect()).with_file_extension(extension)
}

fn listing(
    urls: Vec<ListingTableUrl>,
    options: ListingOptions,
    schema: SchemaRef,
    state: &SessionState,
) -> Result<ListingTable> {
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(ListingTable::try_new(config)?.with_cache(state.runtime_env().cache_manager.get_file_statistic_cache()))
}

/// File by file, so that a fault is reported with the file's name.
async fn merged_schema(files: &[PathBuf], options: &ListingOptions, state: &SessionState) -> Result<SchemaRef> {
    let mut merged: Option<Schema> = None;
    for path in files {
        if fs::metadata(path).map_err(|cause| Error::file(path, cause))?.len() == 0 {
            return Err(Error::file(path, "the file is empty"));
        }
        let schema = options.infer_schema(state, &url_of(path)?).await;
        let schema = Arc::unwrap_or_clone(schema.map_err(|cause| Error::file(path, Error::from(cause)))?);
        merged = Some(match merged {
            None => schema,
            Some(known) => merge_parquet(known, schema).map_err(|cause| Error::file(path, cause))?,
        });
    }
    Ok(Arc::new(merged.unwrap_or_else(Schema::empty)))
}

/// Columns are matched by name. One that some file lacks is NULL there.
fn merge_parquet(known: Schema, next: Schema) -> Result<Schema> {
    let in_both = |name: &str| known.column_with_name(name).is_some() && next.column_with_name(name).is_some();
    let merged = Schema::try_merge([known.clone(), next.clone()])?;
    let fields =
        merged.fields().iter().map(|it| it.as_ref().clone().with_nullable(it.is_nullable() || !in_both(it.name())));
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

fn urls_of(files: &[PathBuf]) -> Result<Vec<ListingTableUrl>> {
    files.iter().map(|path| url_of(path)).collect()
}

/// By way of a URL, since DataFusion would take `*` or `[` in a path for a pattern.
fn url_of(path: &Path) -> Result<ListingTableUrl> {
    let absolute = path.canonicalize().map_err(|cause| Error::file(path, cause))?;
    let url = if absolute.is_dir() { Url::from_directory_path(absolute) } else { Url::from_file_path(absolute) };
    let url = url.map_err(|()| Error::file(path, "the path cannot be written as a URL"))?;
    ListingTableUrl::try_new(url, None).map_err(|cause| Error::file(path, Error::from(cause)))
}

fn gather(path: &Path, depth: usize, files: &mut Vec<(PathBuf, Format)>) -> Result<()> {
    if !path.is_dir() {
        files.extend(stem_and_rank(path).map(|(_, rank)| (path.to_owned(), EXTENSIONS[rank].1)));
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
    let mut best = hashbrown::HashMap::new();
    for path in &paths {
        let folder =
            || path.is_dir().then(|| (path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase(), 0));
        if let Some((stem, rank)) = stem_and_rank(path).or_else(folder) {
            best.entry(stem).and_modify(|known| *known = rank.min(*known)).or_insert(rank);
        }
    }
    paths.retain(|path| !is_secondary(path) || stem_and_rank(path).is_some_and(|(stem, rank)| best[&stem] == rank));
    Ok(paths)
}
