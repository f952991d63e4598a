//! How large a statement may be. `docs/limits.md` has the reasons.

use std::fmt;

/// Something of which a statement may have only so much.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Words, numbers, strings and signs.
    Tokens,
    /// Levels of parentheses, calls, `CASE`s and subqueries. Parentheses that open in a row count as one.
    Nesting,
    /// Levels of an expression, in which `a + b + c` has two. A list of `AND`s or of `OR`s counts as a few.
    ExpressionDepth,
    /// Operators, with each common table expression and view counted once for each use.
    PlanNodes,
    /// Operators on the longest path from the result to a table.
    PlanDepth,
    /// Joins, counted as the operators are.
    Joins,
    /// Columns of one select list. A table may have more.
    Columns,
    /// Columns, constants, operators and calls in all expressions, counted as the operators are.
    Terms,
}

impl Limit {
    /// The most that a statement may have.
    pub const fn most(self) -> usize {
        match self {
            Self::Tokens => 2_000_000,
            Self::Nesting => 500,
            Self::ExpressionDepth => 2_500,
            Self::PlanNodes => 50_000,
            Self::PlanDepth => 5_000,
            Self::Joins => 1_000,
            Self::Columns => 5_000,
            Self::Terms => 2_000_000,
        }
    }

    /// Fails with this limit if `count` is past it.
    #[doc(hidden)]
    pub fn check(self, count: usize) -> Result<(), Self> {
        if count <= self.most() { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const EACH_USE: &str = "counting each use of a common table expression or a view";
        write!(f, "{} ", self.most())?;
        match self {
            Self::Tokens => write!(f, "tokens"),
            Self::Nesting => write!(f, "levels of nesting"),
            Self::ExpressionDepth => write!(f, "levels of nesting in one expression"),
            Self::PlanNodes => write!(f, "plan nodes, {EACH_USE}"),
            Self::PlanDepth => write!(f, "plan nodes on top of each other"),
            Self::Joins => write!(f, "joins, {EACH_USE}"),
            Self::Columns => write!(f, "columns in one select list"),
            Self::Terms => write!(f, "terms in its expressions, {EACH_USE}"),
        }
    }
}
