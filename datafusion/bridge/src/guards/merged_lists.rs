//! DataFusion's simplifier makes one `IN` list of two on the same value, and forgets NULL in that.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::unary::OPAQUE;
use crate::rewrite::has_subquery;

/// Hides one of two such lists, if `expr` is their `AND` or `OR`.
pub(super) fn kept_apart(mut expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let is_list = |operand: &Expr| match operand {
        Expr::InList(_) | Expr::Not(_) => true,
        // Equalities become a list first, which is right.
        Expr::BinaryExpr(binary) => binary.op == Operator::Or && *op == Operator::And,
        _ => false,
    };
    let may_merge = is_list(left) && is_list(right) && left.column_refs() == right.column_refs();
    if !may_merge || has_subquery(right) {
        return Ok(Transformed::no(expr));
    }
    OPAQUE.wrap(right)?;
    Ok(Transformed::yes(expr))
}
