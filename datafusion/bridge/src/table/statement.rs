//! The tables that one statement reads.

use std::any::Any;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::CatalogOptions;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::listing::helpers::expr_applicable_for_cols;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use hashbrown::HashMap;
use indexmap::IndexMap;
use vaterite_algebra::Table;

use super::measure::read_footers;
use super::{CatalogTable, Storage, describe};
use crate::Result;

/// A table's name in a query, and the address of its provider.
type Key = (TableReference, usize);

fn key(name: &TableReference, provider: &Arc<dyn TableProvider>) -> Key {
    (name.clone(), Arc::as_ptr(provider).addr())
}

/// The tables of a statement. A provider that belongs to no catalog of ours is described anew for each statement.
#[derive(Debug, Default)]
pub struct Tables {
    all: IndexMap<Key, Arc<CatalogTable>>,
    /// Descriptions with samples or footers that were read for this statement alone, by the address of their table.
    sampled: HashMap<usize, Arc<Table>>,
}

impl Tables {
    pub(crate) fn read_by(statements: &[&LogicalPlan], defaults: &CatalogOptions) -> Result<Self> {
        let mut tables = IndexMap::new();
        for statement in statements {
            statement.apply_with_subqueries(|node| {
                if let LogicalPlan::TableScan(scan) = node
                    && let Ok(provider) = source_as_provider(&scan.source)
                    && provider.get_logical_plan().is_none()
                {
                    let name = &scan.table_name;
                    let entry = tables.entry(key(name, &provider));
                    entry.or_insert_with(|| as_catalog_table(&qualified_name(name, defaults), provider));
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(Self { all: tables, sampled: HashMap::new() })
    }

    /// Each table, once for each way that the statement spells its name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<CatalogTable>> {
        self.all.values()
    }

    /// Of a table with declared columns, no partition is opened that `statements` seem to prune.
    pub(crate) async fn measure(&mut self, statements: &[&LogicalPlan], state: &SessionState) -> Result<()> {
        for table in self.all.values().cloned().collect::<Vec<_>>() {
            let is_unopened = matches!(table.storage(), Storage::Foreign(_)) && !table.state.lock().is_measured;
            if let Some(listing) = table.listing().filter(|it| is_unopened && it.options().format.is::<ParquetFormat>())
                && let filters @ [_, ..] = &filters_on_keys(statements, listing)?[..]
                && let Ok(statistics) = read_footers(listing, filters, state).await
            {
                let mut description = Table::clone(&table.description());
                description.statistics = Arc::new(statistics);
                self.set_sampled(&table, description);
            } else {
                table.measure(state).await?;
            }
        }
        Ok(())
    }

    /// Whether `table` has a description for this statement alone.
    pub(crate) fn is_sampled(&self, table: &Arc<CatalogTable>) -> bool {
        self.sampled.contains_key(&Arc::as_ptr(table).addr())
    }

    /// A table that only a view reads is not among them, and is described as it is.
    pub(crate) fn description(&self, name: &TableReference, provider: &Arc<dyn TableProvider>) -> Arc<Table> {
        let Some(table) = self.all.get(&key(name, provider)) else { return describe(name.table(), provider) };
        self.sampled.get(&Arc::as_ptr(table).addr()).cloned().unwrap_or_else(|| table.description())
    }

    pub(crate) fn set_sampled(&mut self, table: &Arc<CatalogTable>, description: Table) {
        self.sampled.insert(Arc::as_ptr(table).addr(), Arc::new(description));
    }
}

/// The conjuncts that name keys of `listing` alone. They may be about another table, so they serve estimates only.
fn filters_on_keys(statements: &[&LogicalPlan], listing: &ListingTable) -> Result<Vec<Expr>> {
    let keys: Vec<&str> = listing.options().table_partition_cols.iter().map(|(name, _)| &**name).collect();
    let mut filters = Vec::new();
    for statement in statements.iter().filter(|_| !keys.is_empty()) {
        statement.apply_with_subqueries(|node| {
            if let LogicalPlan::Filter(filter) = node {
                let is_on_keys = |it: &&Expr| it.any_column_refs() && expr_applicable_for_cols(&keys, it);
                filters.extend(split_conjunction(&filter.predicate).into_iter().filter(is_on_keys).cloned());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(unnormalize_cols(filters))
}

fn as_catalog_table(name: &str, provider: Arc<dyn TableProvider>) -> Arc<CatalogTable> {
    (provider.clone() as Arc<dyn Any + Send + Sync>).downcast().unwrap_or_else(|_| {
        let table = CatalogTable::new(name, Storage::Foreign(provider));
        // Only the tables of our own catalog are read as streams, so there is no need for a trial scan.
        table.state.lock().is_probed = true;
        Arc::new(table)
    })
}

/// The shortest name of a table: without its catalog, and then without its schema, where those are the default ones.
pub fn qualified_name(name: &TableReference, defaults: &CatalogOptions) -> String {
    let full = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
    if *full.catalog != defaults.default_catalog {
        format!("{}.{}.{}", full.catalog, full.schema, full.table)
    } else if *full.schema != defaults.default_schema {
        format!("{}.{}", full.schema, full.table)
    } else {
        full.table.to_string()
    }
}
