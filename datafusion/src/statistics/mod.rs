//! Statistics that need a scan: collecting them, keeping them in a file, and giving them to a catalog.
//!
//! | File | Job |
//! |---|---|
//! | `collect/` | the passes over the data |
//! | `file/` | the format on disk |
//! | `record` | what is known of one table |
//! | `load` | matching records with the tables of a catalog |
//! | `sample` | stored rows, as the estimator uses them |
//! | `hashing` | values as numbers that compare across types |
//! | `dense` | the same for integers that lie close together, without hashing |
//! | `options` | settings, and reports of progress |

mod collect;
mod dense;
mod file;
mod hashing;
mod load;
mod options;
mod record;
mod sample;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use self::collect::collect;
pub use self::load::{Change, StaleTable};
pub(crate) use self::load::{load, register_tables};
pub use self::options::{AnalyzeOptions, Progress, Samples, Stage};
use self::record::Record;
use crate::Result;

/// The schemas, constraints, statistics and sampled rows of a set of tables.
///
/// It comes from [`TableEnvironment::analyze`](crate::TableEnvironment::analyze) or from a file, and is used by
/// [`TableEnvironment::load_statistics`](crate::TableEnvironment::load_statistics). A clone shares the contents.
#[derive(Clone)]
pub struct Statistics {
    tables: Vec<Arc<Record>>,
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
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tables()).finish()
    }
}
