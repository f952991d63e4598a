//! Why a command stops early, and its messages on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use datafusion::arrow::error::ArrowError;
use vaterite_datafusion::{Error, Place};
use vaterite_metadata::FormulaFileError;

use crate::signals::Signal;

/// An error of any type.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a command stops early.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Failure {
    /// The reader has seen enough, which is no error.
    #[error("the output is closed")]
    ClosedPipe,
    #[error("interrupted")]
    Interrupted(Signal),
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot format the result: {0}")]
    Format(#[from] ArrowError),
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error(transparent)]
    Formulas(#[from] FormulaFileError),
    #[error("{script}:{place}: {cause}")]
    Statement { script: String, place: Place, cause: Cause },
    #[error(transparent)]
    Environment(#[from] Error),
    /// A failure that only one command has.
    #[error(transparent)]
    Other(Cause),
}

impl Failure {
    /// Wraps an error, or a message.
    pub fn other(cause: impl Into<Cause>) -> Self {
        Self::Other(cause.into())
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::Output(cause) }
    }
}

/// Prints a line that starts with `note:`.
pub fn note(message: impl Display) {
    print("note", message);
}

/// Prints a line that starts with `warning:`.
pub fn warn(message: impl Display) {
    print("warning", message);
}

/// Prints a line that starts with `error:`.
pub fn report(message: impl Display) {
    print("error", message);
}

fn print(level: &str, message: impl Display) {
    // A closed standard error must change neither the result nor the exit code.
    let _ = writeln!(io::stderr(), "{level}: {message}");
}
