//! Deciding a predicate from the facts about a node, without looking at a row.

use vaterite_algebra::{Comparison, ExprId, ExprKind, Interval, NodeId, Test, Value, with_stack};

use crate::{ColumnInterval, NotNull, Predicates, Query, Result};

impl Query<'_> {
    /// Whether `predicate` is proven to be true on every row of `node`.
    pub fn is_always_true(&self, node: NodeId, predicate: ExprId) -> Result<bool> {
        let plan = self.plan();
        let never_null = |operand| Ok(plan.is_never_null(operand, &*self.get(NotNull, node)?));
        let is_true = |operand| with_stack(|| self.is_always_true(node, operand));
        if self.get(Predicates, node)?.contains(&predicate) {
            return Ok(true);
        }
        match plan.expr(predicate).parts() {
            (ExprKind::Literal(value), _) => Ok(*value == Value::Boolean(true)),
            (ExprKind::And, operands) => operands.iter().try_fold(true, |all, &operand| Ok(all && is_true(operand)?)),
            (ExprKind::Or, operands) => operands.iter().try_fold(false, |any, &operand| Ok(any || is_true(operand)?)),
            (ExprKind::Is(Test::NotNull), &[operand]) => never_null(operand),
            (ExprKind::Compare(_), _) => Ok(never_null(predicate)? && self.is_never_true(node, plan.not(predicate))?),
            _ => Ok(false),
        }
    }

    /// Whether `predicate` is proven to be false or NULL on every row of `node`.
    pub fn is_never_true(&self, node: NodeId, predicate: ExprId) -> Result<bool> {
        let plan = self.plan();
        let is_never = |operand| with_stack(|| self.is_never_true(node, operand));
        let expr = plan.expr(predicate);
        let own = plan.try_node(node)?.column_set();
        let by_shape = match expr.parts() {
            (ExprKind::Literal(value), _) => *value != Value::Boolean(true),
            (ExprKind::And, operands) => {
                operands.iter().try_fold(false, |any, &operand| Result::<_>::Ok(any || is_never(operand)?))?
            }
            (ExprKind::Or, operands) => {
                operands.iter().try_fold(true, |all, &operand| Result::<_>::Ok(all && is_never(operand)?))?
            }
            (ExprKind::Is(Test::Null), &[operand]) => plan.is_never_null(operand, &*self.get(NotNull, node)?),
            _ => false,
        };
        if by_shape || expr.is_volatile() {
            return Ok(by_shape);
        }
        if let Some((column, op @ (Comparison::NotEq | Comparison::Distinct), value)) =
            plan.column_against_literal(predicate)
        {
            let is_that_value = own.contains(column) && self.ask(ColumnInterval, node, column)?.point() == Some(value);
            return Ok(is_that_value && (op == Comparison::NotEq || self.get(NotNull, node)?.contains(column)));
        }
        // An interval says nothing of NULL, so the predicate itself has to rule that out.
        for column in expr.columns().iter().filter(|&column| own.contains(column)) {
            let asked = plan.interval_under(predicate, column);
            if asked != Interval::ALL
                && plan.rejects_nulls(predicate, &column.into())
                && asked.intersection(&self.ask(ColumnInterval, node, column)?).is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
