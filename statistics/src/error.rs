//! Why statistics cannot be collected, read or written.

use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use vaterite_algebra::Table;

/// Why statistics cannot be collected, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing, unreadable or corrupt.
    #[error("cannot read {}: {cause}", .path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// A file cannot be written. What was there before is unchanged.
    #[error("cannot write {}: {cause}", .path.display())]
    Write {
        /// Which one.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// Rows violate an enforced constraint.
    #[error("{constraint} of table `{table}` is violated: {cause}")]
    Constraint {
        /// The table's name.
        table: String,
        /// The constraint, as SQL states it.
        constraint: String,
        /// One offending value.
        cause: String,
    },
    /// The description of a table does not fit its rows, or another table.
    #[error("in table `{table}`, {cause}")]
    Table {
        /// The table's name.
        table: String,
        /// What is wrong.
        cause: String,
    },
    /// A [`Reader`](crate::Reader) failed.
    #[error(transparent)]
    Reader(Box<dyn std::error::Error + Send + Sync>),
    /// One of Arrow's kernels failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn table(table: &Table, cause: impl ToString) -> Self {
        Self::Table { table: table.name.to_string(), cause: cause.to_string() }
    }

    /// The constraint of this `kind` on the `columns` of `table` does not hold.
    #[doc(hidden)]
    pub fn violation(table: &Table, kind: &str, columns: &[usize], cause: String) -> Self {
        let names: Vec<&str> = columns.iter().map(|&position| &*table.columns[position].name).collect();
        Self::Constraint { table: table.name.to_string(), constraint: format!("{kind} ({})", names.join(", ")), cause }
    }
}
