//! What a kind of metadata declares about itself.

use std::hash::Hash;

/// A question that can be asked about any node, such as [`RowCount`](crate::RowCount).
///
/// A kind is a unit struct. Its [`Handler`](crate::Handler)s, one for each class, do the answering.
/// See the tutorial [`add_a_kind`](crate::tutorials::add_a_kind).
pub trait Kind: Copy + 'static {
    /// The name, in `snake_case`, for messages and files.
    const NAME: &'static str;
    /// Whether answers are proven or guessed.
    const NATURE: Nature;
    /// What the framework holds an [`Estimate`](crate::Estimate) of this kind to, whoever gives it.
    const RANGE: Range = Range::Any;

    /// What is asked besides the node: `()` for nothing.
    type Args: Clone + Eq + Hash + Send + 'static;
    /// The answer. It is cloned out of the memo, so a large one should share its contents.
    type Value: Clone + Send + 'static;

    /// The answer when every handler declines. For a fact, it must be true of any node.
    fn unknown() -> Self::Value;

    /// The answer to every question that takes part in a cycle.
    ///
    /// It is ignored, and the answer is unknown, if [`Kind::RANGE`] depends on the node.
    fn in_cycle() -> Self::Value {
        Self::unknown()
    }

    /// Combines facts about two members of one group. An estimate comes from the oldest member alone.
    fn merge(older: Self::Value, _newer: Self::Value) -> Self::Value {
        older
    }
}

/// Whether the answers of a kind are proven or guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Nature {
    /// Proven from the plan and declared constraints, so a rule's validity may rest on it.
    Fact,
    /// From statistics and guesses, so only the choice among valid plans may rest on it.
    Estimate,
}

/// What an estimate is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Range {
    /// Any finite number that is not negative.
    Any,
    /// From 0 to 1.
    Fraction,
    /// From the node's [`MinRows`](crate::MinRows) to its [`MaxRows`](crate::MaxRows).
    Rows,
    /// From 0 to the node's [`MaxRows`](crate::MaxRows).
    UpToRows,
}

impl Range {
    pub(crate) const fn ceiling(self) -> f64 {
        match self {
            Self::Fraction => 1.0,
            _ => crate::Estimate::MAX,
        }
    }
}
