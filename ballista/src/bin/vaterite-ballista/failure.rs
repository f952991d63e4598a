//! Why the command stops early.

use std::io;

use datafusion::arrow::error::ArrowError;
use vaterite_ballista::Error;
use vaterite_datafusion::Place;
use vaterite_metadata::FormulaFileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The reader has seen enough, which is no error.
    #[error("the output is closed")]
    ClosedPipe,
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot format the result: {0}")]
    Format(#[from] ArrowError),
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{script}:{place}: {cause}")]
    Statement { script: String, place: Place, cause: Error },
    #[error(transparent)]
    Provider(#[from] FormulaFileError),
    #[error(transparent)]
    Environment(#[from] vaterite_datafusion::Error),
    #[error(transparent)]
    Cluster(#[from] Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::Output(cause) }
    }
}
