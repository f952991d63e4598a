//! A table of Parquet files below Hive's folders, as DataFusion lists it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::error::Result as EngineResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;

use super::partitions::Partitions;
use crate::Result;

/// Whether DataFusion finds just `files` at `url`. It knows nothing of hidden names.
pub(super) async fn lists_exactly(
    url: &ListingTableUrl,
    extension: &str,
    files: &[PathBuf],
    state: &SessionState,
) -> Result<bool> {
    let store = state.runtime_env().object_store(url)?;
    let listed: Vec<_> = url.list_all_files(state, &*store, extension).await?.try_collect().await?;
    let is_visible = |name: &str| !name.starts_with(['.', '_']);
    let is_ours = |path| url.strip_prefix(path).is_some_and(|mut names| names.all(is_visible));
    let has_extension = |file: &Path| file.to_string_lossy().ends_with(extension);
    Ok(listed.len() == files.len()
        && listed.iter().all(|object| is_ours(&object.location))
        && files.iter().all(|file| has_extension(file)))
}

/// For `key = 'a:b'` DataFusion lists the folder `key=a:b` alone, and misses `key=a%3Ab`. This makes it look at all.
///
/// It also keeps the table from a cluster, which would be sent neither this nor a pattern of names.
#[derive(Debug)]
pub(crate) struct EveryFolder {
    pub(super) listing: Arc<ListingTable>,
    pub(super) partitions: Partitions,
}

#[async_trait]
impl TableProvider for EveryFolder {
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
        self.listing.scan(state, projection, &filters.iter().map(hidden).collect::<Vec<_>>(), limit).await
    }
}
