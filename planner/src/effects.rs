//! What evaluating an expression may do besides giving a value.

use vaterite_algebra::{Arithmetic, DataType, Expr, ExprId, ExprKind, NodeId, NullBehavior, OnFailure, Plan, Value};

use crate::SINGLE_VALUE;

/// Whether `test` holds of the expression or of one within it. Subqueries are not entered.
pub(crate) fn any_part(plan: &Plan, expr: ExprId, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    plan.replace(expr, &mut |part| {
        found |= test(plan.expr(part));
        found.then_some(part)
    });
    found
}

/// Whether the expression must see the very rows that it was written for: it is volatile, or checks a scalar subquery.
pub(crate) fn is_pinned(plan: &Plan, expr: ExprId) -> bool {
    let is_check =
        |part: &Expr| matches!(part.kind(), ExprKind::Call { function, .. } if function.name() == SINGLE_VALUE);
    plan.expr(expr).is_volatile() || any_part(plan, expr, is_check)
}

/// Whether some row could make the expression an error, other than by overflow.
pub(crate) fn may_fail(plan: &Plan, expr: ExprId) -> bool {
    any_part(plan, expr, |part| match part.parts() {
        (ExprKind::Arithmetic(Arithmetic::Divide | Arithmetic::Modulo), &[_, divisor]) => {
            let is_zero = |value: &Value| value.as_f64().is_none_or(|number| number == 0.0);
            plan.expr(divisor).as_literal().is_none_or(is_zero)
        }
        (ExprKind::Cast(OnFailure::Error), &[operand]) => {
            let from = plan.expr(operand).data_type();
            let is_number =
                from.integer_range().is_some() || from.is_float() || matches!(from, DataType::Decimal { .. });
            !(from.widens_to(part.data_type()) || (is_number && part.data_type().is_float()))
        }
        // Functions that take any value and give one of them back.
        (ExprKind::Call { function, .. }, _) => function.nulls() != NullBehavior::WhenAllNull,
        (kind, _) => matches!(kind, ExprKind::Subquery { .. }),
    })
}

/// Whether any of the node's own expressions [`may_fail`].
pub(crate) fn can_fail(plan: &Plan, node: NodeId) -> bool {
    let mut found = false;
    plan.node(node).for_each_expr(|expr| found = found || may_fail(plan, expr));
    found
}
