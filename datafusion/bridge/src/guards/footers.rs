//! The Parquet scans within a provider's operators, and the footers of their files.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ParquetOptions;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SessionState;
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use futures::{StreamExt, stream};

use super::{casts, int96, parquet_bounds};
use crate::Operator;

pub(crate) struct ParquetScan {
    pub(super) config: FileScanConfig,
    /// One for each file, in the order of their groups. It is `None` if only the scan can read it, as if encrypted.
    pub(super) footers: Vec<Option<Arc<ParquetMetaData>>>,
}

fn config_of(operator: &Operator) -> Option<&FileScanConfig> {
    Some(operator.downcast_ref::<DataSourceExec>()?.downcast_to_file_source::<ParquetSource>()?.0)
}

/// Those within `plan`, from left to right. The footers come through the cache that the scans use.
pub(crate) async fn parquet_scans(plan: &Operator, state: &SessionState) -> Result<Vec<ParquetScan>> {
    let mut configs = Vec::new();
    plan.apply(|operator| {
        configs.extend(config_of(operator).cloned());
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut scans = Vec::with_capacity(configs.len());
    for config in configs {
        let store = state.runtime_env().object_store(&config.object_store_url)?;
        let mut reads = Vec::new();
        for file in config.file_groups.iter().flat_map(|group| group.iter()) {
            let reader = DFParquetMetadata::new(&*store, &file.object_meta)
                .with_file_metadata_cache(Some(state.runtime_env().cache_manager.get_file_metadata_cache()))
                .with_page_index_policy(Some(PageIndexPolicy::Skip));
            reads.push(async move { reader.fetch_metadata().await.ok() });
        }
        let at_once = state.config_options().execution.meta_fetch_concurrency.get();
        let footers = stream::iter(reads).buffered(at_once).collect().await;
        scans.push(ParquetScan { config, footers });
    }
    Ok(scans)
}

/// A provider's operators, with the guards of their Parquet scans.
pub(crate) async fn with_guarded_scans(plan: Operator, state: &SessionState) -> Result<Operator> {
    let mut guarded = Vec::new();
    for mut scan in parquet_scans(&plan, state).await? {
        parquet_bounds::guard(&mut scan);
        casts::guard_file_types(&mut scan.config);
        int96::guard(&mut scan, state).await?;
        guarded.push(scan.config);
    }
    let mut guarded = guarded.into_iter();
    let replace = |operator: Operator| match config_of(&operator).and_then(|_| guarded.next()) {
        Some(config) => Ok(Transformed::yes(DataSourceExec::from_data_source(config) as Operator)),
        None => Ok(Transformed::no(operator)),
    };
    plan.transform_up(replace).data()
}

impl ParquetScan {
    /// The positions of the columns that it reads from its files.
    pub(super) fn columns_read(&self) -> Vec<usize> {
        let stored = self.config.file_schema().fields().len();
        match self.config.file_source.projection() {
            Some(projection) => projection.column_indices().into_iter().filter(|&position| position < stored).collect(),
            None => (0..stored).collect(),
        }
    }

    pub(super) fn options(&self) -> Option<&ParquetOptions> {
        Some(&self.config.file_source.downcast_ref::<ParquetSource>()?.table_parquet_options().global)
    }

    /// Its configuration, with other options for reading.
    pub(super) fn with_options(&self, change: impl FnOnce(&mut ParquetOptions)) -> FileScanConfig {
        let mut builder = FileScanConfigBuilder::from(self.config.clone());
        if let Some(source) = self.config.file_source.downcast_ref::<ParquetSource>() {
            let mut options = source.table_parquet_options().clone();
            change(&mut options.global);
            builder = builder.with_source(Arc::new(source.clone().with_table_parquet_options(options)));
        }
        builder.build()
    }
}
