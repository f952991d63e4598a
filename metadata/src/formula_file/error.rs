//! Why a formula file is refused.

use std::fmt;

use vaterite_algebra::nearest_name;

/// Why a formula file is refused. It prints as `file:line: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct FormulaFileError {
    /// The file.
    pub file: String,
    /// The line, counted from 1, unless the whole file is at fault.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for FormulaFileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

/// A cause, and the byte of the text at which it lies.
pub(super) struct SpannedError {
    pub(super) offset: usize,
    pub(super) cause: String,
}

impl SpannedError {
    pub(super) fn at(offset: usize, cause: impl ToString) -> Self {
        Self { offset, cause: cause.to_string() }
    }
}

/// The message for an unknown `name`. It suggests the closest known name, or else lists them all.
pub(super) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let mut known: Vec<&str> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    match nearest_name(name, known.iter().copied()) {
        Some(nearest) => format!("unknown {what} `{name}`; did you mean `{nearest}`?"),
        None => format!("unknown {what} `{name}`; expected one of {}", known.join(", ")),
    }
}
