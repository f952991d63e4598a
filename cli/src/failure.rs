//! Why the command stops early.

use std::io::{self, Write};

use datafusion::arrow::error::ArrowError;
use vaterite_datafusion::{Error, Place};
use vaterite_metadata::FormulaFileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The reader has seen enough, which is no error.
    #[error("the output is closed")]
    ClosedPipe,
    #[error("interrupted")]
    Interrupted,
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot format the result: {0}")]
    Format(#[from] ArrowError),
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("there is no Parquet or CSV file in {0}")]
    NoTables(String),
    #[error("there is no query to time")]
    NoQuery,
    #[error(transparent)]
    Formulas(#[from] FormulaFileError),
    #[error("{script}:{place}: {cause}")]
    Statement { script: String, place: Place, cause: Error },
    #[error(transparent)]
    Environment(#[from] Error),
}

pub(crate) fn warn(warning: impl std::fmt::Display) {
    // A warning that cannot be written must not cost the result.
    let _ = writeln!(io::stderr(), "warning: {warning}");
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::Output(cause) }
    }
}
