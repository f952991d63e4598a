/// Why a plan could not be optimized.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A metadata question failed.
    #[error(transparent)]
    Metadata(#[from] vaterite_metadata::Error),
    /// A node is not well formed.
    #[error(transparent)]
    Algebra(#[from] vaterite_algebra::Error),
    /// No rule or phase has this name.
    #[error("no {what} is named `{name}`{}", .nearest.as_ref().map_or_else(String::new, |name| format!("; did you mean `{name}`?")))]
    UnknownName {
        /// `rule` or `phase`.
        what: &'static str,
        /// The name asked for.
        name: String,
        /// The most similar name that exists.
        nearest: Option<String>,
    },
    /// A rule or a pass broke its contract.
    #[error("the rule `{rule}` is faulty: {reason}")]
    FaultyRule {
        /// Its name.
        rule: String,
        /// What it did.
        reason: String,
    },
    /// A subquery reads its enclosing query in a place where no join can stand in for that.
    #[error("cannot decorrelate {0}")]
    Correlated(String),
}

/// The result of planning.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn unknown_name<'a>(what: &'static str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::UnknownName {
            what,
            name: name.to_owned(),
            nearest: vaterite_algebra::nearest_name(name, known).map(str::to_owned),
        }
    }
}
