//! The tables of an environment, with what DataFusion is not told about them.
//!
//! DataFusion's binder draws wrong conclusions from a nullable `UNIQUE` column, and knows neither foreign keys nor
//! `NOT ENFORCED`. So it sees tables without constraints, and the importer gets them from here.

mod absent;
mod files;
mod processing_time;
mod rows;
mod statistics;
mod watermark;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use parking_lot::RwLock;
use vaterite_algebra::{Enforcement, nearest_name};
use vaterite_bridge::{CatalogTable, Storage};
use vaterite_files::{FileTable, Need, normalized_name};

pub use self::rows::Rows;
pub(crate) use self::watermark::set_watermark;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    /// Files that nothing has needed yet.
    Unopened(Arc<FileTable>),
    Table(Arc<CatalogTable>),
    View(Arc<dyn TableProvider>),
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    entries: RwLock<BTreeMap<String, Entry>>,
    /// The folders whose files are tables.
    folders: RwLock<Vec<PathBuf>>,
    /// The entries that a query has named by their path. No list of tables shows them.
    paths: RwLock<BTreeSet<String>>,
}

/// A name as SQL has to quote it.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn needs_quotes(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_digit())
        || name.chars().any(|it| it.is_ascii_uppercase() || !(it.is_alphanumeric() || it == '_'))
}

impl Entry {
    pub(crate) fn of(name: &str, provider: Arc<dyn TableProvider>) -> Self {
        match provider.get_logical_plan() {
            Some(_) => Self::View(provider.clone()),
            None => Self::Table(Arc::new(CatalogTable::new(name, Storage::Foreign(provider.clone())))),
        }
    }

    fn provider(self) -> Option<Arc<dyn TableProvider>> {
        match self {
            Self::Unopened(_) => None,
            Self::Table(table) => Some(table),
            Self::View(view) => Some(view),
        }
    }
}

impl Catalog {
    pub(crate) fn get(&self, name: &str) -> Option<Entry> {
        self.entries.read().get(name).cloned()
    }

    /// `name`, or if there is no such entry, that of files which differs in case alone: nobody chose their case.
    pub(crate) fn spelled(&self, name: &str) -> String {
        let entries = self.entries.read();
        if entries.contains_key(name) {
            return name.to_owned();
        }
        let is_files = |entry: &Entry| match entry {
            Entry::Unopened(_) => true,
            Entry::Table(table) => matches!(table.storage(), Storage::Files(_) | Storage::Absent(_)),
            Entry::View(_) => false,
        };
        let folded = name.to_lowercase();
        let mut alike = entries.iter().filter(|(other, entry)| is_files(entry) && other.to_lowercase() == folded);
        alike.next().filter(|_| alike.next().is_none()).map_or(name, |(only, _)| only).to_owned()
    }

    /// Whether some column may be missed by an unquoted name.
    pub(crate) fn has_unusual_column_names(&self) -> bool {
        let is_unusual = |name: &String| needs_quotes(name) || !name.is_ascii();
        self.entries.read().values().any(|entry| match entry {
            Entry::Table(table) => table.schema().fields().iter().any(|field| is_unusual(field.name())),
            _ => false,
        })
    }

    pub(crate) fn insert(&self, name: &str, entry: Entry) -> Result<()> {
        let mut entries = self.entries.write();
        if entries.contains_key(name) {
            return Err(Error::sql(format!("table `{name}` already exists")));
        }
        entries.insert(name.to_owned(), entry);
        Ok(())
    }

    /// Puts `table` in the place of the entry of its name. Only for one that no foreign key can refer to.
    pub(crate) fn supersede(&self, table: Arc<CatalogTable>) {
        self.entries.write().insert(table.description().name.to_string(), Entry::Table(table));
    }

    /// Removes an entry, unless that would break the promise of another table's foreign key.
    pub(crate) fn remove(&self, name: &str) -> Result<Option<Entry>> {
        let mut entries = self.entries.write();
        let others = || {
            entries.iter().filter_map(|(other, entry)| match entry {
                Entry::Table(table) if other != name => Some(table),
                _ => None,
            })
        };
        for child in others().map(|table| table.description()) {
            if child.foreign_keys.iter().any(|key| *key.parent == *name && key.enforcement == Enforcement::Enforced) {
                return Err(Error::sql(format!(
                    "cannot drop `{name}`: a foreign key of `{}` refers to it",
                    child.name
                )));
            }
        }
        others().for_each(|child| child.update(|table| table.foreign_keys.retain(|key| *key.parent != *name)));
        Ok(entries.remove(name))
    }

    pub(crate) async fn open_table(&self, name: &str, state: &SessionState) -> Result<Arc<CatalogTable>> {
        match self.open(name, Need::Settled, state).await?.filter(|_| self.table_exist(name)) {
            Some(Entry::Table(table)) => Ok(table),
            Some(_) => Err(Error::sql(format!("`{name}` is a view, not a table"))),
            None => Err(Error::sql(self.not_found(name))),
        }
    }

    pub(crate) fn not_found(&self, name: &str) -> String {
        let entries = self.entries.read();
        let names = || entries.keys().map(String::as_str);
        match names()
            .find(|other| normalized_name(other) == normalized_name(name))
            .or_else(|| nearest_name(name, names()))
        {
            Some(nearest) if needs_quotes(nearest) => {
                format!("table `{name}` not found; did you mean {}?", quoted(nearest))
            }
            Some(nearest) => format!("table `{name}` not found; did you mean `{nearest}`?"),
            None => format!("table `{name}` not found"),
        }
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        let paths = self.paths.read().clone();
        self.entries.read().keys().filter(|name| !paths.contains(*name)).cloned().collect()
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>, DataFusionError> {
        Ok(self.get(name).map(|entry| entry.provider().map_or(TableType::Base, |it| it.table_type())))
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        match self.get(&self.spelled(name)) {
            Some(Entry::Table(table)) => processing_time::with_computed_column(table).map(Some),
            other => Ok(other.and_then(Entry::provider)),
        }
    }

    fn register_table(
        &self,
        name: String,
        provider: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        self.insert(&name, Entry::of(&name, provider)).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(None)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        Ok(self.remove(name).map_err(|error| DataFusionError::External(error.into()))?.and_then(Entry::provider))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.entries.read().contains_key(name)
    }
}
