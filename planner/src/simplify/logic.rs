//! `AND`, `OR`, `NOT` and `IS`.

use vaterite_algebra::{ExprId, ExprKind, Plan, Test, Value};

use super::Truth;
use crate::rewrite::Conjuncts;

pub(super) fn tested(plan: &Plan, test: Test, operand: ExprId, truth: Truth) -> Option<ExprId> {
    let passes = match (test, plan.expr(operand).as_literal()) {
        (Test::True, None) if truth == Truth::OnlyTrue => return Some(operand),
        (_, None) => return None,
        (_, Some(Value::Null)) => test.accepts_null(),
        (Test::True | Test::NotFalse, Some(value)) => *value == Value::Boolean(true),
        (Test::False | Test::NotTrue, Some(value)) => *value == Value::Boolean(false),
        _ => test == Test::NotNull,
    };
    Some(plan.literal(passes))
}

/// Moves a negation inward, so that the conjuncts of `NOT (a OR b)` can travel apart.
pub(super) fn negated(plan: &Plan, operand: ExprId) -> ExprId {
    let operands = plan.expr(operand).args().iter().map(|&inner| plan.not(inner));
    match plan.expr(operand).kind() {
        ExprKind::Or => plan.and(operands),
        ExprKind::And => plan.or(operands),
        _ => plan.not(operand),
    }
}

/// `(a AND b) OR (a AND c)` as `a AND (b OR c)`. That holds with NULLs too.
///
/// An `a` that may fail overtakes no conjunct: in `(x > 0 AND 1 / x > 0) OR (x < 0 AND 1 / x > 0)` it stays.
pub(super) fn factored(plan: &Plan, disjuncts: &[ExprId]) -> Option<ExprId> {
    let (&first, others) = disjuncts.split_first()?;
    let has = |disjunct: ExprId, factor: ExprId| plan.conjuncts(disjunct).any(|it| is_same(plan, it, factor));
    let mut common = Conjuncts::new();
    for (position, factor) in plan.conjuncts(first).enumerate() {
        let can_lead = position == common.len() || !plan.expr(factor).may_fail();
        if can_lead && others.iter().all(|&other| has(other, factor)) {
            common.push(factor);
        }
    }
    if common.is_empty() {
        return None;
    }
    let is_common = |conjunct: ExprId| common.iter().any(|&factor| is_same(plan, conjunct, factor));
    let rest = |&disjunct: &ExprId| plan.and(plan.conjuncts(disjunct).filter(|&conjunct| !is_common(conjunct)));
    let remainder = plan.or(disjuncts.iter().map(rest));
    Some(plan.and(common.iter().copied().chain([remainder])))
}

fn is_same(plan: &Plan, a: ExprId, b: ExprId) -> bool {
    match (plan.expr(a).parts(), plan.expr(b).parts()) {
        _ if a == b => true,
        ((ExprKind::Compare(op), &[w, x]), (ExprKind::Compare(other), &[y, z])) => {
            op.swapped() == *other && (w, x) == (z, y)
        }
        _ => false,
    }
}
