//! The engine's help with constant expressions, since the core has no evaluator.

use crate::{ExprId, Plan};

/// Evaluates constant expressions. Without one, only comparisons and logic over literals are folded.
pub trait Fold {
    /// The literal, of the same type, that `expr` evaluates to.
    ///
    /// `expr` reads no column, is not volatile and holds no subquery. The answer is `None` if evaluating it
    /// fails, since the query may never reach it.
    fn fold(&self, plan: &Plan, expr: ExprId) -> Option<ExprId>;

    /// For a `call` that never falls as one of its operands rises, such as the year of a date: that operand, the least
    /// literal at which the call equals the literal `value`, and the least at which it is greater.
    fn preimage(&self, _plan: &Plan, _call: ExprId, _value: ExprId) -> Option<[ExprId; 3]> {
        None
    }
}
