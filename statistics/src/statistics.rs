//! The statistics of a set of tables.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use vaterite_algebra::{Enforcement, ForeignKey};

use crate::record::Record;
use crate::{AnalyzeOptions, Input, Result, collect, file};

/// The schemas, constraints, statistics and sampled rows of a set of tables.
///
/// It is collected or read from a file, and used through [`Loaded`](crate::Loaded). A clone shares the contents.
#[derive(Clone)]
pub struct Statistics {
    pub(crate) tables: Vec<Arc<Record>>,
}

/// How much [`Statistics`] holds of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnalyzedTable {
    /// The table's name.
    pub name: String,
    /// Its number of rows, unless it was declared without data.
    pub rows: Option<u64>,
    /// How many of them are stored: its own sample, and those that other samples refer to.
    pub stored_rows: usize,
    /// The foreign keys that its sample follows, declared or inferred. None is a fact for being here.
    pub followed_keys: Vec<ForeignKey>,
}

impl Statistics {
    /// Reads each of `inputs` a few times. Rows that violate an enforced constraint are an error.
    ///
    /// It runs on any executor. The same rows, row numbers and options give the same statistics.
    pub async fn collect(inputs: Vec<Input>, options: &AnalyzeOptions) -> Result<Self> {
        Ok(Self { tables: collect::collect(inputs, options).await?.into_iter().map(Arc::new).collect() })
    }

    /// [`collect`](Self::collect), for an engine that has no executor.
    pub fn collect_blocking(inputs: Vec<Input>, options: &AnalyzeOptions) -> Result<Self> {
        futures::executor::block_on(Self::collect(inputs, options))
    }

    /// Reads a file. One that is cut short, corrupt or of a newer format is refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { tables: file::read(path.as_ref())? })
    }

    /// Writes a file, which appears whole or not at all. It contains values and sampled rows of the data.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), &self.tables)
    }

    /// The tables, in the order of their names.
    pub fn tables(&self) -> impl Iterator<Item = AnalyzedTable> + '_ {
        self.tables.iter().map(|record| AnalyzedTable {
            name: record.entry.name.clone(),
            rows: record.entry.rows,
            followed_keys: (record.entry.sample.iter().flat_map(|layout| &layout.links).cloned())
                .map(|link| ForeignKey::new(link.columns, &link.parent, link.parent_columns, Enforcement::NotEnforced))
                .collect(),
            stored_rows: record.entry.sample.as_ref().map_or(0, |sample| sample.stored_rows),
        })
    }

    /// The name and the columns of each table.
    pub fn schemas(&self) -> impl Iterator<Item = (&str, &SchemaRef)> {
        self.tables.iter().map(|record| (&*record.entry.name, &record.schema))
    }
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tables()).finish()
    }
}
