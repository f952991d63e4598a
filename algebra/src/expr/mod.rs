//! Scalar expressions, interned in the plan.

mod build;
mod display;
mod failure;
mod fold;
mod function;
mod nulls;
mod rewrite;

use smallvec::SmallVec;

use self::failure::Risk;
pub use self::fold::Fold;
pub use self::function::{Failure, Function, NullBehavior, Volatility};
use crate::{ColumnId, ColumnSet, DataType, ExprId, NodeId, Value};

/// An expression: what it does, to which arguments, and what follows from that.
///
/// Match on both parts at once:
///
/// ```
/// # use vaterite_algebra::{Comparison, ExprKind, Plan};
/// let plan = Plan::new();
/// let less = plan.compare(Comparison::Lt, plan.literal(1), plan.literal(2));
/// assert!(matches!(plan.expr(less).parts(), (ExprKind::Compare(Comparison::Lt), [_, _])));
/// ```
#[derive(Debug)]
pub struct Expr {
    pub(crate) kind: ExprKind,
    pub(crate) args: SmallVec<[ExprId; 4]>,
    pub(crate) data_type: DataType,
    pub(crate) columns: ColumnSet,
    pub(crate) size: u32,
    pub(crate) volatile: bool,
    pub(crate) has_subquery: bool,
    risk: Risk,
}

/// What an expression does. Each variant says which arguments it has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExprKind {
    /// A column of an input or, inside a subquery, of an enclosing query. No arguments.
    Column(ColumnId),
    /// A constant. No arguments.
    Literal(Value),
    /// `[left, right]`.
    Compare(Comparison),
    /// Two or more operands, none of them an `And`. An operand raises no error where an earlier one is false or, in a
    /// condition or under `IS [NOT] TRUE`, NULL.
    And,
    /// Two or more operands, none of them an `Or`. An operand raises no error where an earlier one is true.
    Or,
    /// `[operand]`.
    Not,
    /// `[operand]`. Never NULL.
    Is(Test),
    /// `[left, right]`.
    Arithmetic(Arithmetic),
    /// `[operand]`.
    Negate,
    /// `[operand]`, converted to the type of the expression.
    Cast(OnFailure),
    /// `[operand, candidates...]`.
    InList,
    /// `[operand, pattern]`.
    Like {
        /// The character that takes the meaning from `%` and `_`, if not the engine's default.
        escape: Option<char>,
        /// Whether upper and lower case differ.
        case: CaseSensitivity,
    },
    /// `[condition, result, ..., otherwise]`.
    Case,
    /// `[operand, candidate, result, ..., otherwise]`.
    SimpleCase,
    /// The first of its operands that is not NULL. Each is evaluated at most once, and none after that one.
    Coalesce,
    /// `[operand]`, or NULL where evaluating it fails.
    Try,
    /// `[condition]`. It never fails, is true wherever the condition is true or fails, and may be true elsewhere.
    ///
    /// It stands for a condition below a node that guards it against errors. A [`Recheck`](Self::Recheck) stays above.
    Prefilter,
    /// `[condition]`, on rows that have passed its [`Prefilter`](Self::Prefilter). It is estimated to keep them all.
    Recheck,
    /// Any other function, of any arguments.
    Call {
        /// What is called.
        function: Function,
        /// Keeps the calls of a volatile function apart; 0 for any other.
        occurrence: u32,
    },
    /// A query inside an expression. Only [`SubqueryKind::Any`] has an argument.
    Subquery {
        /// What is asked of its rows.
        kind: SubqueryKind,
        /// The root of its plan.
        node: NodeId,
    },
}

/// A comparison of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
    /// `IS DISTINCT FROM`
    Distinct,
    /// `IS NOT DISTINCT FROM`
    NotDistinct,
}

impl Comparison {
    /// The comparison that says the same of the operands in the other order.
    #[must_use]
    pub const fn swapped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }

    /// The comparison that is true where this one is false, and NULL where it is NULL.
    #[must_use]
    pub const fn negated(self) -> Self {
        match self {
            Self::Eq => Self::NotEq,
            Self::NotEq => Self::Eq,
            Self::Lt => Self::GtEq,
            Self::LtEq => Self::Gt,
            Self::Gt => Self::LtEq,
            Self::GtEq => Self::Lt,
            Self::Distinct => Self::NotDistinct,
            Self::NotDistinct => Self::Distinct,
        }
    }

    /// Whether a NULL operand makes the result NULL.
    pub const fn propagates_null(self) -> bool {
        !matches!(self, Self::Distinct | Self::NotDistinct)
    }

    /// The result for two values, neither of them NULL, that are ordered so.
    pub const fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Eq | Self::NotDistinct => order.is_eq(),
            Self::NotEq | Self::Distinct => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::LtEq => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::GtEq => order.is_ge(),
        }
    }
}

/// What follows `IS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Test {
    /// `IS NULL`
    Null,
    /// `IS NOT NULL`
    NotNull,
    /// `IS TRUE`
    True,
    /// `IS NOT TRUE`
    NotTrue,
    /// `IS FALSE`
    False,
    /// `IS NOT FALSE`
    NotFalse,
}

impl Test {
    /// The test with the opposite result.
    #[must_use]
    pub const fn negated(self) -> Self {
        match self {
            Self::Null => Self::NotNull,
            Self::NotNull => Self::Null,
            Self::True => Self::NotTrue,
            Self::NotTrue => Self::True,
            Self::False => Self::NotFalse,
            Self::NotFalse => Self::False,
        }
    }

    /// The result for a NULL operand.
    pub const fn accepts_null(self) -> bool {
        matches!(self, Self::Null | Self::NotTrue | Self::NotFalse)
    }
}

/// An arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`
    Modulo,
}

/// What a cast does with a value that does not convert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnFailure {
    /// `CAST`: the query fails.
    Error,
    /// `TRY_CAST`: the result is NULL.
    Null,
}

/// Whether a pattern tells upper from lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CaseSensitivity {
    /// `LIKE`
    Sensitive,
    /// `ILIKE`
    Insensitive,
}

/// What is asked of a subquery's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SubqueryKind {
    /// The value of its one column: NULL without a row, an error with two.
    Scalar,
    /// Whether it has a row.
    Exists,
    /// `operand op ANY (...)`. `IN` is `= ANY`, and `op ALL` is `NOT (negated op ANY)`.
    Any(Comparison),
}

impl Expr {
    /// What it does.
    #[inline]
    pub fn kind(&self) -> &ExprKind {
        &self.kind
    }

    /// Its arguments.
    #[inline]
    pub fn args(&self) -> &[ExprId] {
        &self.args
    }

    /// Its kind and its arguments, to match on.
    #[inline]
    pub fn parts(&self) -> (&ExprKind, &[ExprId]) {
        (&self.kind, &self.args)
    }

    /// The type of its result.
    #[inline]
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The columns that it reads, those that its subqueries read from outside included.
    #[inline]
    pub fn columns(&self) -> &ColumnSet {
        &self.columns
    }

    /// The number of its terms if it is written out as a tree. It saturates.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Whether evaluating it twice on one row may give two results.
    #[inline]
    pub fn is_volatile(&self) -> bool {
        self.volatile
    }

    /// Whether some row could make it an error, overflow included. That may be a row of a subquery, or the second of a scalar one.
    #[inline]
    pub fn may_fail(&self) -> bool {
        self.risk.is_present
    }

    /// Whether it could fail on operands that did not.
    #[inline]
    pub fn may_fail_itself(&self) -> bool {
        self.risk.is_own
    }

    /// Whether it holds a subquery, at any depth.
    #[inline]
    pub fn has_subquery(&self) -> bool {
        self.has_subquery
    }

    /// The column, if it is just one.
    #[inline]
    pub fn as_column(&self) -> Option<ColumnId> {
        match self.kind {
            ExprKind::Column(column) => Some(column),
            _ => None,
        }
    }

    /// The constant, if it is just one.
    #[inline]
    pub fn as_literal(&self) -> Option<&Value> {
        match &self.kind {
            ExprKind::Literal(value) => Some(value),
            _ => None,
        }
    }
}
