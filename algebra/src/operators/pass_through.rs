use super::pass_through;
use crate::{ColumnId, ColumnSet, Node, Operator};

/// The parent for a class of your own that has one input, and passes on columns of it unchanged.
///
/// From what it declares, the built-in provider derives the node's facts and estimates, and the planner prunes columns
/// and pushes filters through it.
///
/// ```
/// use vaterite_algebra::{ColumnId, Operator, PassThrough, RowEffect};
///
/// /// Keeps the rows whose `address` is in a list of its own.
/// #[derive(Debug, PartialEq, Eq, Hash)]
/// struct Allowed(PassThrough);
///
/// impl Allowed {
///     fn new(address: ColumnId) -> Self {
///         Self(PassThrough::new(RowEffect::Filters).reading([address]))
///     }
/// }
///
/// impl Operator for Allowed {
///     const NAME: &'static str = "Allowed";
///     type Parent = PassThrough;
///     fn parent(&self) -> &PassThrough {
///         &self.0
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PassThrough {
    /// What becomes of the input's rows.
    pub rows: RowEffect,
    /// The columns that it needs from its input, beside those of its expressions.
    pub reads: ColumnSet,
    /// The columns that it does not pass on. It passes on all others, in their order.
    pub drops: ColumnSet,
    /// The new columns, which come last.
    pub adds: Vec<ColumnId>,
}

/// What a [`PassThrough`] does with the rows of its input. It is a promise, which rewrites rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RowEffect {
    /// One row for each, whatever the others are.
    Maps,
    /// At most one row for each, whatever the others are.
    Filters,
    /// Any number of rows for each, whatever the others are.
    Expands,
    /// At most one row for each, and that may depend on the others, as in a sample or a ranking. No filter passes it.
    Chooses,
}

impl RowEffect {
    /// Whether two rows of the result never come from one of the input.
    pub const fn never_repeats(self) -> bool {
        !matches!(self, Self::Expands)
    }
}

impl PassThrough {
    /// It reads no column, and passes on all.
    pub fn new(rows: RowEffect) -> Self {
        Self { rows, reads: ColumnSet::new(), drops: ColumnSet::new(), adds: Vec::new() }
    }

    /// Declares the columns that it reads.
    #[must_use]
    pub fn reading(self, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        Self { reads: columns.into_iter().collect(), ..self }
    }

    /// Declares the columns that it does not pass on.
    #[must_use]
    pub fn dropping(self, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        Self { drops: columns.into_iter().collect(), ..self }
    }

    /// Declares the columns that it computes.
    #[must_use]
    pub fn adding(self, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        Self { adds: columns.into_iter().collect(), ..self }
    }
}

impl Operator for PassThrough {
    const NAME: &'static str = "PassThrough";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let mut columns = pass_through(inputs, &self.reads)?;
        columns.retain(|&column| !self.drops.contains(column));
        columns.extend(&self.adds);
        Ok(columns)
    }
}
