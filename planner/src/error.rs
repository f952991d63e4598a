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
    /// No rule, phase or relation has this name.
    #[error("no {what} is named `{name}`{}", .nearest.as_ref().map_or_else(String::new, |name| format!("; did you mean `{name}`?")))]
    UnknownName {
        /// What was looked for, such as `rule` or `phase`.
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
    /// A hint asks for an order of joins that would change the result.
    #[error("the hint LEADING cannot join `{0}` there, as an outer join or a subquery needs other tables first")]
    Leading(String),
    /// The same volatile rows have several readers, and the engine would draw them for each.
    #[error("this engine cannot compute volatile rows once for several readers")]
    CannotMaterialize,
    /// To keep a subquery from failing where it is not needed, the engine would have to read the outer rows twice.
    #[error("this engine cannot guard a subquery that may fail, as {0}; store the outer rows in a table first")]
    CannotGuard(&'static str),
    /// An operator cannot keep its result up to date over a stream.
    #[error("cannot run {operator} on a stream: {reason}")]
    NotStreamable {
        /// The operator, as text.
        operator: String,
        /// Why not.
        reason: String,
    },
    /// Its [`Cancellation`](crate::Cancellation) ended the run.
    #[error("planning was cancelled")]
    Cancelled,
    /// A broadcast was asked for with no receiver.
    #[error("a broadcast needs a replication factor of at least 1")]
    ZeroReplication,
    /// More was subtracted from a cost than it had.
    #[error("the {0} cost would fall below zero")]
    NegativeCost(crate::cost::Factor),
    /// No implementation, converter or enforcer leads to a plan with the traits that a search requires.
    #[error("no plan for {class} has the required traits: {traits}")]
    NoPlan {
        /// The class of the root.
        class: String,
        /// The traits, as text.
        traits: String,
    },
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
