//! Collecting the statistics of a catalog, and giving it those that were collected.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::execution::SessionState;
use vaterite_bridge::CatalogTable;
use vaterite_bridge::statistics::{Loaded, StaleTable, Statistics};
use vaterite_statistics::AnalyzeOptions;

use super::{Catalog, Entry, absent};
use crate::Result;

impl Catalog {
    pub(crate) async fn analyze(&self, state: SessionState, options: &AnalyzeOptions) -> Result<Statistics> {
        let mut tables = Vec::new();
        for name in self.table_names() {
            if let Some(Entry::Table(table)) = self.open(&name, &state).await? {
                tables.push(table);
            }
        }
        Statistics::collect(tables, state, options).await
    }

    /// Makes a table without rows or constraints of each analyzed table that has no entry.
    pub(crate) fn register_analyzed(&self, statistics: &Statistics) -> Result<()> {
        for (name, schema) in statistics.schemas().filter(|(name, _)| self.get(name).is_none()) {
            let table = CatalogTable::new(name, absent::storage(name, schema.clone())?);
            self.insert(name, Entry::Table(Arc::new(table)))?;
        }
        Ok(())
    }

    pub(crate) async fn load(&self, statistics: &Statistics, state: &SessionState) -> Result<Vec<StaleTable>> {
        self.register_analyzed(statistics)?;
        let loaded = Loaded::new(statistics, state);
        let mut tables = Vec::new();
        for (name, _) in statistics.schemas() {
            if let Some(Entry::Unopened(files)) = self.get(name) {
                let mut table = CatalogTable::new(name, files.open(name, state, None).await?);
                if let Some(declared) = loaded.declared_columns(&table, state).await? {
                    table = CatalogTable::new(name, files.open(name, state, Some(declared)).await?);
                }
                self.supersede(Arc::new(table));
            }
            tables.push(self.open_table(name, state).await?);
        }
        loaded.apply(&tables, state).await?;
        loaded.stale(&tables, state).await
    }
}
