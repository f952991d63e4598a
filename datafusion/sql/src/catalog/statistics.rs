//! Collecting the statistics of a catalog, and giving it those that were collected.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::execution::SessionState;
use vaterite_bridge::CatalogTable;
use vaterite_bridge::statistics::{Loaded, StaleTable, Statistics};
use vaterite_files::{Declaration, Need, Origin};
use vaterite_statistics::AnalyzeOptions;

use super::{Catalog, Entry, absent};
use crate::{Error, Result};

impl Catalog {
    pub(crate) async fn analyze(&self, state: SessionState, options: &AnalyzeOptions) -> Result<Statistics> {
        let mut tables = Vec::new();
        for name in self.table_names() {
            if let Some(Entry::Table(table)) = self.open(&name, Need::Settled, &state).await? {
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
            let was_unopened = matches!(self.get(name), Some(Entry::Unopened(_)));
            let Some(Entry::Table(mut table)) = self.open(name, Need::Tentative, state).await? else {
                return Err(Error::sql(format!("`{name}` is a view, not a table")));
            };
            // All rows are read only if the first do not give the columns that were analyzed.
            if loaded.declared_columns(&table, state).await?.is_some() {
                table = self.open_table(name, state).await?;
            }
            if let Some(declared) = loaded.declared_columns(&table, state).await?.filter(|_| was_unopened)
                && let Some(files) = Origin::of(&table).and_then(Origin::undeclared_files)
            {
                table = Arc::new(
                    Declaration::Files(files.clone(), Some(declared)).open(name, Need::Tentative, state).await?,
                );
                self.supersede(table.clone());
            }
            tables.push(table);
        }
        loaded.apply(&tables, state).await?;
        loaded.stale(&tables, state).await
    }
}
