//! What can go wrong between SQL text and rows.

use std::fmt;
use std::path::{Path, PathBuf};

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Location;
use vaterite_algebra::Table;

use crate::Limit;

/// A position in a script. Both numbers count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The line.
    pub line: u64,
    /// The character in that line.
    pub column: u64,
}

impl From<Location> for Place {
    fn from(location: Location) -> Self {
        Self { line: location.line, column: location.column }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Why a statement failed, or a table could not be registered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The statement does not parse, or names something that is not there.
    #[error("{message}")]
    Sql {
        /// Where in the script, if that is known more precisely than by the statement.
        place: Option<Place>,
        /// What is wrong.
        message: String,
    },
    /// A file or folder is missing, unreadable or corrupt.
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
    /// The table of this name is known from its statistics alone, so it can be planned but not read.
    #[error("table `{0}` has statistics but no data, so it can only be explained")]
    NoData(String),
    /// Rows violate a constraint, or would. The table is unchanged.
    #[error("{constraint} of table `{table}` is violated: {cause}")]
    Constraint {
        /// The table's name.
        table: String,
        /// The constraint, as SQL states it.
        constraint: String,
        /// One offending value.
        cause: String,
    },
    /// Rows and a Rust type do not fit each other.
    #[error("cannot convert between rows and `{rust_type}`: {cause}")]
    Conversion {
        /// The name of the type.
        rust_type: &'static str,
        /// What is wrong.
        cause: String,
    },
    /// The statement is too large to be planned.
    #[error("the statement is past the limit of {0}")]
    TooLarge(Limit),
    /// Valid, but beyond what Vaterite does.
    #[error("not supported: {0}")]
    Unsupported(String),
    /// DataFusion failed to plan or to run a query.
    #[error("{}", cause_of(.0))]
    Engine(Box<DataFusionError>),
    /// A plan is not well formed.
    #[error(transparent)]
    Algebra(#[from] vaterite_algebra::Error),
    /// A metadata handler is missing, or failed.
    #[error(transparent)]
    Metadata(#[from] vaterite_metadata::Error),
    /// A file of formulas cannot be loaded.
    #[error(transparent)]
    Formulas(#[from] vaterite_metadata::FormulaFileError),
    /// The planner failed.
    #[error(transparent)]
    Planner(#[from] vaterite_planner::Error),
}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Where in its script the fault lies, if that is known more precisely than by the statement.
    pub fn place(&self) -> Option<Place> {
        match self {
            Self::Sql { place, .. } => *place,
            _ => None,
        }
    }
}

/// For the crates of Vaterite.
#[doc(hidden)]
impl Error {
    /// Blames `place` for a fault in SQL that has no place of its own.
    pub fn or_at(self, fallback: Place) -> Self {
        match self {
            Self::Sql { place, message } => Self::Sql { place: place.or(Some(fallback)), message },
            other => other,
        }
    }

    /// Adds `remark` to the first line of an error that is about text where a value was expected.
    pub fn about_text(self, remark: impl FnOnce() -> Option<String>) -> Self {
        let (Self::Sql { .. } | Self::Engine(_)) = self else { return self };
        let message = self.to_string();
        let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
        let is_about_text =
            ["Utf8", "Cannot cast string", "Error parsing", "Unary operator"].iter().any(|sign| first.contains(sign));
        let Some(remark) = is_about_text.then(remark).flatten() else { return self };
        let message = format!("{}; {remark}{rest}", first.trim_end_matches('.'));
        match self {
            Self::Sql { place, .. } => Self::Sql { place, message },
            _ => Self::Engine(Box::new(DataFusionError::Execution(message))),
        }
    }

    pub fn write(path: &Path, cause: impl ToString) -> Self {
        Self::Write { path: path.to_owned(), cause: cause.to_string() }
    }

    pub fn conversion<T>(cause: impl ToString) -> Self {
        Self::Conversion { rust_type: std::any::type_name::<T>(), cause: cause.to_string() }
    }

    pub fn sql(message: impl Into<String>) -> Self {
        Self::Sql { place: None, message: message.into() }
    }

    pub fn unsupported(what: impl Into<String>) -> Self {
        Self::Unsupported(what.into())
    }

    pub fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    /// The constraint of this `kind` on the `columns` of `table` does not hold.
    pub fn violation(table: &Table, kind: &str, columns: &[usize], cause: String) -> Self {
        vaterite_statistics::Error::violation(table, kind, columns, cause).into()
    }

    /// A complaint of the parser, which ends in its place if it has one.
    fn syntax(complaint: &str) -> Self {
        let located = complaint.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Some(Place { line: line.parse().ok()?, column: column.parse().ok()? })))
        });
        let (message, place) = located.unwrap_or((complaint, None));
        Self::Sql { place, message: format!("syntax error: {message}") }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let error = match error {
            DataFusionError::External(cause) => match cause.downcast::<Self>() {
                Ok(ours) => return *ours,
                Err(cause) => DataFusionError::External(cause),
            },
            other => other,
        };
        // Operators with several readers wrap an error to share it.
        if let DataFusionError::External(cause) = error.find_root() {
            match cause.downcast_ref() {
                Some(Self::NoData(table)) => return Self::NoData(table.clone()),
                Some(Self::File { path, cause }) => return Self::file(path, cause),
                Some(Self::Sql { place, message }) => return Self::Sql { place: *place, message: message.clone() },
                _ => {}
            }
        }
        let first = error.iter().next().unwrap_or(&error);
        match first.find_root() {
            DataFusionError::SQL(parser, _) => match &**parser {
                ParserError::TokenizerError(complaint) | ParserError::ParserError(complaint) => Self::syntax(complaint),
                ParserError::RecursionLimitExceeded => Self::TooLarge(Limit::Nesting),
            },
            DataFusionError::Plan(_) | DataFusionError::SchemaError(..) => {
                let start = first.diagnostic().and_then(|diagnostic| diagnostic.span).map(|span| span.start);
                let place = start.map(|start| Place { line: start.line, column: start.column });
                Self::Sql { place, message: cause_of(first) }
            }
            _ => Self::Engine(Box::new(error)),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(own) => *own,
            Error::Sql { place: None, message } => Self::Plan(message),
            other => Self::External(Box::new(other)),
        }
    }
}

impl From<vaterite_statistics::Error> for Error {
    fn from(error: vaterite_statistics::Error) -> Self {
        use vaterite_statistics::Error as Cause;
        match error {
            Cause::File { path, cause } => Self::File { path, cause },
            Cause::Write { path, cause } => Self::Write { path, cause },
            Cause::Constraint { table, constraint, cause } => Self::Constraint { table, constraint, cause },
            Cause::Reader(cause) => DataFusionError::External(cause).into(),
            Cause::Arrow(cause) => cause.into(),
            other => Self::sql(other.to_string()),
        }
    }
}

impl From<Limit> for Error {
    fn from(limit: Limit) -> Self {
        Self::TooLarge(limit)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// The cause alone, without the names of the rules that passed it on.
fn cause_of(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
        root => without_blame(&root.message()),
    }
}

/// DataFusion calls arguments of the wrong type an internal error, and asks for a report of any such.
fn without_blame(message: &str) -> String {
    let message = message.find("No function matches the given name").map_or(message, |start| &message[start..]);
    let Some((before, request)) = message.split_once("This issue was likely caused by a bug") else {
        return message.to_owned();
    };
    let after = request.split_once("/issues").map_or("", |(_, after)| after);
    without_blame(&format!("{}{after}", before.trim_end()).replace("Internal error: ", ""))
}
