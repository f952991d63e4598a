//! A filter `f(1) = x` makes the call stand for `x`. DataFusion then takes a sort by `x` for needless, and yet refuses
//! the plan without it. That does not happen to `x = f(1)`.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

pub(super) fn guard(expr: &mut Expr) {
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = expr
        && left.as_literal().is_none()
        && !left.any_column_refs()
    {
        std::mem::swap(left, right);
    }
}
