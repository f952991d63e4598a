//! The parser takes all that follows `IS DISTINCT FROM` for its operand, `AND`s and `OR`s included.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Or,
    And,
    Tighter,
}

fn binding(expr: &Expr) -> Binding {
    match expr {
        Expr::BinaryOp { op: BinaryOperator::Or, .. } => Binding::Or,
        Expr::BinaryOp { op: BinaryOperator::And, .. } => Binding::And,
        _ => Binding::Tighter,
    }
}

fn last_operand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: last }
        | Expr::BinaryOp { op: BinaryOperator::And, right: last, .. } => Some(last),
        _ => None,
    }
}

fn take(place: &mut Expr) -> Expr {
    std::mem::replace(place, Expr::value(Value::Null))
}

/// Moves `expr` down into its last operand, if that binds more loosely and has no parentheses. Operands come first.
pub(crate) fn fix_precedence(expr: &mut Expr) {
    let own = binding(expr);
    let Some(mut looser) = last_operand(expr).filter(|last| binding(last) < own).map(take) else { return };
    let mut first = &mut looser;
    while binding(first) < own {
        let Expr::BinaryOp { left, .. } = first else { unreachable!("only connectives bind loosely") };
        first = left;
    }
    if let Some(last) = last_operand(expr) {
        *last = take(first);
    }
    *first = take(expr);
    *expr = looser;
}
