//! The statistics of a set of tables.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::record::Record;
use crate::{Result, file};

/// The schemas, constraints, statistics and sampled rows of a set of tables.
///
/// It comes from `analyze` or from a file, and is used by `load_statistics`. A clone shares the contents.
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
}

impl Statistics {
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
            stored_rows: record.entry.sample.as_ref().map_or(0, |sample| sample.stored_rows),
        })
    }

    /// The name and the columns of each table.
    #[doc(hidden)]
    pub fn schemas(&self) -> impl Iterator<Item = (&str, &SchemaRef)> {
        self.tables.iter().map(|record| (&*record.entry.name, &record.schema))
    }
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tables()).finish()
    }
}
