//! DataFusion's own table of files, and what it takes to list them right.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use tokio::sync::oneshot;
use url::Url;
use vaterite_bridge::{Files, Storage};

use crate::folder::is_hidden;
use crate::partitions::Partitions;
use crate::{Error, Result};

/// Well below the 256 open files that macOS allows by default.
pub(crate) const MOST_FILES_AT_ONCE: usize = 32;

pub(crate) fn storage_of(root: &Path, paths: Vec<PathBuf>, provider: Arc<dyn TableProvider>) -> Storage {
    let listing = match provider.downcast_ref::<GuardedListing>() {
        Some(guarded) => Some(guarded.listing.clone()),
        None => (provider.clone() as Arc<dyn Any + Send + Sync>).downcast().ok(),
    };
    Storage::Files(Files { root: root.to_owned(), paths, provider, listing })
}

pub(crate) fn below_folders(options: ListingOptions, partitions: &Partitions, extension: &str) -> ListingOptions {
    let columns = partitions.fields().map(|field| (field.name().clone(), field.data_type().clone()));
    options.with_table_partition_cols(columns.collect()).with_file_extension(extension)
}

pub(crate) fn listing(
    urls: Vec<ListingTableUrl>,
    options: ListingOptions,
    schema: SchemaRef,
    state: &SessionState,
) -> Result<ListingTable> {
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(ListingTable::try_new(config)?.with_cache(state.runtime_env().cache_manager.get_file_statistic_cache()))
}

pub(crate) fn urls_of(files: &[PathBuf]) -> Result<Vec<ListingTableUrl>> {
    files.iter().map(|path| url_of(path)).collect()
}

/// By way of a URL, since DataFusion would take `*` or `[` in a path for a pattern.
pub(crate) fn url_of(path: &Path) -> Result<ListingTableUrl> {
    let absolute = path.canonicalize().map_err(|cause| Error::file(path, cause))?;
    let url = if absolute.is_dir() { Url::from_directory_path(absolute) } else { Url::from_file_path(absolute) };
    let url = url.map_err(|()| Error::file(path, "the path cannot be written as a URL"))?;
    ListingTableUrl::try_new(url, None).map_err(|cause| Error::file(path, Error::from(cause)))
}

/// Whether DataFusion finds just `files` at `url`. It knows nothing of hidden names.
pub(crate) async fn lists_exactly(
    url: &ListingTableUrl,
    extension: &str,
    files: &[PathBuf],
    state: &SessionState,
) -> Result<bool> {
    let store = state.runtime_env().object_store(url)?;
    let listed: Vec<_> = url.list_all_files(state, &*store, extension).await?.try_collect().await?;
    let is_ours = |path| url.strip_prefix(path).is_some_and(|mut names| !names.any(is_hidden));
    let has_extension = |file: &Path| file.to_string_lossy().ends_with(extension);
    Ok(listed.len() == files.len()
        && listed.iter().all(|object| is_ours(&object.location))
        && files.iter().all(|file| has_extension(file)))
}

/// A listing without two faults of DataFusion's.
///
/// For `key = 'a:b'` that lists the folder `key=a:b` alone, and misses `key=a%3Ab`. And it opens all files at once
/// that it is given by name. This also keeps the table from a cluster, which would not be sent a pattern of names.
#[derive(Debug)]
pub(crate) struct GuardedListing {
    pub(crate) listing: Arc<ListingTable>,
    pub(crate) partitions: Partitions,
}

#[async_trait]
impl TableProvider for GuardedListing {
    fn schema(&self) -> SchemaRef {
        self.listing.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        self.listing.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let hidden =
            |filter: &Expr| if self.partitions.decide(filter) { filter.clone().is_true() } else { filter.clone() };
        let filters: Vec<_> = filters.iter().map(hidden).collect();
        let has_many = self.listing.table_paths().len() > MOST_FILES_AT_ONCE;
        let Some(state) = state.as_any().downcast_ref::<SessionState>().filter(|_| has_many).cloned() else {
            return self.listing.scan(state, projection, &filters, limit).await;
        };
        // Outside of Tokio, the local store opens one file after the other.
        let (sender, scanned) = oneshot::channel();
        let listing = self.listing.clone();
        let projection = projection.cloned();
        std::thread::Builder::new().spawn(move || {
            drop(sender.send(futures::executor::block_on(listing.scan(&state, projection.as_ref(), &filters, limit))));
        })?;
        scanned.await.map_err(|cause| DataFusionError::External(cause.into()))?
    }
}
