//! `CASE` and `COALESCE`.

use smallvec::SmallVec;
use vaterite_algebra::{Expr, ExprId, ExprKind, Plan, Test, Value};

use super::{Truth, is_null};

pub(super) fn case(plan: &Plan, case: &Expr, truth: Truth) -> Option<ExprId> {
    let (branches, &[mut otherwise]) = case.args().as_chunks::<2>() else { return None };
    let mut kept = SmallVec::<[ExprId; 4]>::new();
    for &[condition, result] in branches {
        match plan.expr(condition).as_literal() {
            Some(Value::Boolean(true)) => {
                otherwise = result;
                break;
            }
            Some(_) => {}
            None => kept.extend([condition, result]),
        }
    }
    let is = |expr: ExprId, value: bool| plan.expr(expr).as_literal() == Some(&Value::Boolean(value));
    let is_otherwise_false = is(otherwise, false) || truth == Truth::OnlyTrue && is_null(plan, otherwise);
    Some(match *kept {
        [] => otherwise,
        [condition, result] if is(result, true) && is(otherwise, false) => plan.is(Test::True, condition),
        [condition, result] if is(result, false) && is(otherwise, true) => plan.is(Test::NotTrue, condition),
        // The two can then travel apart, which a result that may fail must not.
        [condition, result] if truth == Truth::OnlyTrue && is_otherwise_false && !plan.expr(result).may_fail() => {
            plan.and([condition, result])
        }
        _ => {
            kept.push(otherwise);
            plan.make_expr(ExprKind::Case, &kept, case.data_type().clone())
        }
    })
}

pub(super) fn coalesce(plan: &Plan, coalesce: &Expr) -> Option<ExprId> {
    let flat = coalesce.args().iter().flat_map(|operand| match plan.expr(*operand).parts() {
        (ExprKind::Coalesce, inner) => inner,
        _ => std::slice::from_ref(operand),
    });
    let mut kept = SmallVec::<[ExprId; 4]>::new();
    for &operand in flat.filter(|&&operand| !is_null(plan, operand)) {
        kept.push(operand);
        if plan.expr(operand).as_literal().is_some() {
            break;
        }
    }
    Some(match *kept {
        [] => plan.typed_literal(Value::Null, coalesce.data_type().clone()),
        [only] => only,
        _ => plan.make_expr(ExprKind::Coalesce, &kept, coalesce.data_type().clone()),
    })
}
