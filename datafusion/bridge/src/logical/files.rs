//! What a cluster would get wrong about the files of a plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::listing::{ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;

use crate::guards::footers::parquet_scans;
use crate::guards::{int96, parquet_bounds};
use crate::{Error, Result};

/// An exported plan with scans that survive their encoding. `settings` lose what would trust a misleading footer.
pub async fn with_guarded_files(
    plan: LogicalPlan,
    state: &SessionState,
    settings: &mut SessionConfig,
) -> Result<LogicalPlan> {
    let mut scans = Vec::new();
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for scan in &mut scans {
        let provider = source_as_provider(&scan.source)?;
        check_footers(scan, &*provider, state, settings).await?;
        let Some(table) = provider.downcast_ref::<ListingTable>() else { continue };
        let has_pattern = table.table_paths().iter().any(|url| url.get_glob().is_some());
        let mut options = table.options().clone();
        if has_pattern || options.file_sort_order.len() > 1 {
            // See `false_orders`.
            options.file_sort_order.truncate(1);
            let paths =
                if has_pattern { matching_files(scan, table, state).await? } else { table.table_paths().clone() };
            let config = ListingTableConfig::new_with_multi_paths(paths).with_listing_options(options);
            scan.source = provider_as_source(Arc::new(ListingTable::try_new(config.with_schema(file_schema(table)))?));
        }
    }
    let mut scans = scans.into_iter();
    let replace = |node| match node {
        LogicalPlan::TableScan(old) => Ok(Transformed::yes(LogicalPlan::TableScan(scans.next().unwrap_or(old)))),
        other => Ok(Transformed::no(other)),
    };
    Ok(plan.transform_up(replace).data()?)
}

async fn check_footers(
    scan: &TableScan,
    provider: &dyn TableProvider,
    state: &SessionState,
    settings: &mut SessionConfig,
) -> Result<()> {
    let refuse = |why| Err(Error::unsupported(format!("reading `{}` on a cluster, as {why}", scan.table_name)));
    let operators = provider.scan(state, scan.projection.as_ref(), &scan.filters, None).await?;
    for files in parquet_scans(&operators, state).await? {
        if !int96::columns_in_nanoseconds(&files).is_empty() {
            return refuse("its INT96 timestamps are read as nanoseconds, which may wrap around");
        }
        if !scan.filters.is_empty() && parquet_bounds::misleads_by_row_group(&files) {
            return refuse("row groups would be skipped by statistics that are incomplete");
        }
        settings.options_mut().execution.collect_statistics &= !parquet_bounds::has_gaps(&files);
    }
    Ok(())
}

/// The encoding of a path leaves out its pattern, so the table gets the files that match.
async fn matching_files(scan: &TableScan, table: &ListingTable, state: &SessionState) -> Result<Vec<ListingTableUrl>> {
    let refuse = |why| Err(Error::unsupported(format!("reading `{}` on a cluster, as {why}", scan.table_name)));
    if !table.options().table_partition_cols.is_empty() {
        return refuse("it has both a pattern of names and columns in folder names");
    }
    let mut files = Vec::new();
    for url in table.table_paths() {
        let store = state.runtime_env().object_store(url)?;
        let mut objects = url.list_all_files(state, &*store, &table.options().file_extension).await?;
        while let Some(object) = objects.try_next().await? {
            let mut file = url.get_url().clone();
            if let Ok(mut segments) = file.path_segments_mut() {
                segments.clear().extend(object.location.parts());
            }
            files.push(ListingTableUrl::try_new(file, None)?);
        }
    }
    if files.is_empty() {
        return refuse("no file matches its pattern");
    }
    Ok(files)
}

/// The columns in folder names come last.
fn file_schema(table: &ListingTable) -> SchemaRef {
    let schema = table.schema();
    let in_files = schema.fields().len() - table.options().table_partition_cols.len();
    Arc::new(Schema::new_with_metadata(schema.fields()[..in_files].to_vec(), schema.metadata().clone()))
}
