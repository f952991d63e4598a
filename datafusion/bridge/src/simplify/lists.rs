//! Long lists of `AND`s or `OR`s. The simplifier compares each operand with all others, so it gets them one at a time.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use indexmap::IndexMap;

use crate::export::balanced;

const LONGEST_SHORT_LIST: usize = 32;

/// Its operator, if `expr` is such a list.
pub(super) fn connective_of(expr: &Expr) -> Option<Operator> {
    let Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = expr else { return None };
    let mut pending = vec![expr];
    let mut operands = 1;
    while let Some(part) = pending.pop().filter(|_| operands <= LONGEST_SHORT_LIST) {
        if let Expr::BinaryExpr(part) = part
            && part.op == *op
        {
            operands += 1;
            pending.extend([&*part.left, &*part.right]);
        }
    }
    (operands > LONGEST_SHORT_LIST).then_some(*op)
}

/// Simplifies each operand, and makes an `IN` list of those that test one column for a constant.
pub(super) fn simplify(list: Expr, connective: Operator, simplify: impl Fn(Expr) -> Result<Expr>) -> Result<Expr> {
    let is_negated = connective == Operator::And;
    let test = if is_negated { Operator::NotEq } else { Operator::Eq };
    let mut constants = IndexMap::<Expr, Vec<Expr>>::new();
    let mut others = Vec::new();
    for operand in split_binary_owned(list, connective) {
        match if is_plain(&operand) { operand } else { simplify(operand)? } {
            operand if !is_plain(&operand) => others.push(operand),
            Expr::BinaryExpr(it) if it.op == test => constants.entry(*it.left).or_default().push(*it.right),
            operand => others.push(operand),
        }
    }
    // These tests cannot fail, so they may go first.
    let tests = constants.into_iter().map(|(column, mut values)| match values.len() {
        1 => Expr::BinaryExpr(BinaryExpr::new(column.into(), test, values.remove(0).into())),
        _ => column.in_list(values, is_negated),
    });
    Ok(balanced(tests.chain(others).collect(), connective).expect("a list has operands"))
}

/// The simplifier copies each argument but the last, and so would double a nested call at each level.
pub(super) fn with_flat_coalesce(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.name() == "coalesce"
    {
        let parts = |argument| match argument {
            Expr::ScalarFunction(inner) if inner.name() == "coalesce" => inner.args,
            other => vec![other],
        };
        call.args = std::mem::take(&mut call.args).into_iter().flat_map(parts).collect();
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

/// A column compared with a constant that is not NULL.
fn is_plain(expr: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return false };
    matches!(op, Operator::Eq | Operator::NotEq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
        && matches!((&**left, &**right), (Expr::Column(_), Expr::Literal(value, _)) if !value.is_null())
}
