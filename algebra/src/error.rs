//! What can go wrong while building a plan or a table.

use crate::NodeId;

/// A plan or a table that is not well formed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The id names no node of this plan.
    #[error("the plan has no node {0}")]
    UnknownNode(NodeId),
    /// No column has this name.
    #[error("no column is named `{name}`{}", suggestion(.nearest))]
    UnknownColumn {
        /// The name asked for.
        name: String,
        /// The most similar name that exists.
        nearest: Option<String>,
    },
    /// Several columns have this name.
    #[error("the column name `{0}` is ambiguous")]
    AmbiguousColumn(String),
    /// An operator does not fit its inputs.
    #[error("invalid {class}: {reason}")]
    InvalidNode {
        /// The name of the operator's class.
        class: String,
        /// What does not fit.
        reason: String,
    },
}

/// The result of building a plan.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn unknown_column<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::UnknownColumn { name: name.to_owned(), nearest: nearest_name(name, known).map(str::to_owned) }
    }
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

/// The known name most like `name`, if one is close enough to be a slip of the hand.
pub fn nearest_name<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.5;
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|other| (strsim::normalized_damerau_levenshtein(&name, &other.to_lowercase()), other))
        .filter(|(similarity, _)| *similarity >= LEAST_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0).then_with(|| b.1.cmp(a.1)))
        .map(|(_, other)| other)
}
