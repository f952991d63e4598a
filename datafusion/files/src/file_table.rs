//! Tables made of the Parquet or CSV files that are found in a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::listing::ListingOptions;
use datafusion::execution::SessionState;
use vaterite_bridge::Storage;

use crate::csv::{CsvOptions, CsvTable, InferredSchema};
use crate::folder::{Contents, Format, entries, may_be_a_copy, stem_and_rank};
use crate::listing::{MOST_FILES_AT_ONCE, below_folders, listing, lists_exactly, storage_of, url_of, urls_of};
use crate::partitions::{Partitions, keys_between};
use crate::{Error, Need, Result, parquet};

/// A file, or the files below a folder. Nothing is read before it is opened.
#[derive(Clone, Debug)]
pub struct FileTable {
    pub(crate) path: PathBuf,
    /// Files beside it that have its name, and are taken for copies.
    copies: Vec<PathBuf>,
}

impl FileTable {
    /// The table at `path`, unless there is no Parquet or CSV file.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        Ok((!Contents::of(path)?.files.is_empty()).then(|| Self { path: path.to_owned(), copies: Vec::new() }))
    }

    /// The tables in `folder`, under the names that unquoted SQL gives them.
    pub fn all_in(folder: &Path) -> Result<Vec<(String, Self)>> {
        let (mut paths, _) = entries(folder)?;
        paths.sort_by_key(|path| stem_and_rank(path).map_or(0, |(_, rank)| rank));
        let mut tables: Vec<(String, Self)> = Vec::new();
        for path in paths {
            let Some(table) = Self::at(&path)? else { continue };
            let whole = || path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            let name = stem_and_rank(&path).map_or_else(whole, |(stem, _)| stem);
            match tables.iter_mut().find(|(known, _)| *known == name) {
                None => tables.push((name, table)),
                Some((_, other)) if may_be_a_copy(&path) => other.copies.push(path),
                Some((_, other)) => {
                    return Err(Error::file(&path, format!("{} is the table `{name}` too", other.path.display())));
                }
            }
        }
        Ok(tables)
    }

    /// The file or folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Looks at the files, and at the start of CSV. That takes the `declared` columns, and then needs no header.
    pub(crate) async fn examine(
        &self,
        name: &str,
        declared: Option<SchemaRef>,
        mut contents: Contents,
        state: &SessionState,
    ) -> Result<Option<Arc<InferredSchema>>> {
        contents.others.extend(self.copies.iter().cloned());
        contents.warn_of_others(name);
        let in_folders = Partitions::of(&self.path, &contents.files).names();
        if in_folders.is_empty() && contents.files.iter().any(|file| !keys_between(&self.path, file).is_empty()) {
            tracing::warn!(
                "{}: the folders give no columns, as the files are not all below the same keys",
                self.path.display()
            );
        }
        if contents.format(&self.path)? == Format::Parquet {
            return Ok(None);
        }
        InferredSchema::of(contents.files, CsvOptions::of_table(name, state), declared, in_folders).await.map(Some)
    }

    pub(crate) async fn storage(
        &self,
        files: Vec<PathBuf>,
        csv: Option<&Arc<InferredSchema>>,
        declared: Option<&Schema>,
        need: Need,
        state: &SessionState,
    ) -> Result<Storage> {
        let provider = match csv {
            Some(inferred) => self.csv_provider(&files, inferred, declared, need, state).await?,
            None => parquet::provider(&self.path, &files, need, state).await?,
        };
        Ok(storage_of(&self.path, files, provider))
    }

    async fn csv_provider(
        &self,
        files: &[PathBuf],
        inferred: &Arc<InferredSchema>,
        declared: Option<&Schema>,
        need: Need,
        state: &SessionState,
    ) -> Result<Arc<dyn TableProvider>> {
        let in_folders = Partitions::of(&self.path, files);
        let partitions =
            in_folders.without(&inferred.schema).typed_as(declared.unwrap_or(&Schema::empty()), &self.path)?;
        let is_small = !inferred.is_split() && files.len() <= MOST_FILES_AT_ONCE;
        if let Some(has_header) = inferred.header_if_tidy(b',').filter(|_| is_small || need == Need::Listed) {
            let csv = inferred.options();
            let format = CsvFormat::default().with_quote(csv.quote.unwrap_or(b'"')).with_escape(csv.escape);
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
        Ok(Arc::new(CsvTable::new(inferred.clone(), partitions)))
    }
}
