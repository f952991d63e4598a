//! Whether evaluating an expression can be an error, as far as its types and constants tell.

use super::{Arithmetic, Expr, ExprKind, Failure, OnFailure, SubqueryKind};
use crate::{
    Aggregate, DataType, Exchange, Filter, Group, Grouping, Limit, NodeId, Plan, Project, Sort, TimeUnit, Value, Values,
};

/// The digits that a decimal is computed in.
const DECIMAL_DIGITS: i32 = 38;
/// Covers the rounding of bounds, which are floats.
const MARGIN: f64 = 1.0 + 1e-9;

/// What is known of an expression's errors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Risk {
    /// Whether its own operation can fail, on operands that did not.
    pub(super) is_own: bool,
    /// Whether it or an operand can.
    pub(super) is_present: bool,
    /// If it is an integer or a decimal, a bound on its absolute value.
    magnitude: f64,
}

impl Risk {
    pub(super) fn of(plan: &Plan, kind: &ExprKind, operands: &[&Expr], data_type: &DataType) -> Self {
        let magnitude = magnitude(kind, operands, data_type);
        let is_own = match (kind, operands) {
            (&ExprKind::Arithmetic(op), [left, right]) => !is_safe_arithmetic(op, [left, right], data_type, magnitude),
            (ExprKind::Negate, _) => is_unsigned(data_type) || is_integer(data_type) && !fits(magnitude, data_type),
            (ExprKind::Cast(OnFailure::Error), [operand]) => !is_safe_cast(operand, data_type),
            (ExprKind::Call { function, .. }, _) => function.failure() == Failure::Possible,
            (&ExprKind::Subquery { kind, node }, _) => {
                plan.node(node).may_fail() || kind == SubqueryKind::Scalar && may_have_several_rows(plan, node)
            }
            _ => false,
        };
        let catches = matches!(kind, ExprKind::Try | ExprKind::Prefilter);
        let is_present = is_own || !catches && operands.iter().any(|operand| operand.may_fail());
        Self { is_own, is_present, magnitude: magnitude.min(largest(data_type)) }
    }
}

fn may_have_several_rows(plan: &Plan, mut id: NodeId) -> bool {
    loop {
        let node = plan.node(id);
        let has_one_row = node.operator::<Aggregate>().is_some_and(|it| it.grouping == Grouping::Global)
            || node.operator::<Limit>().is_some_and(|limit| matches!(limit.fetch, Some(..=1)))
            || node.operator::<Values>().is_some_and(|values| values.rows.len() <= 1);
        let adds_no_row = node.operator::<Project>().is_some()
            || node.operator::<Filter>().is_some()
            || node.operator::<Sort>().is_some()
            || node.operator::<Exchange>().is_some();
        id = match node.operator::<Group>().and_then(|group| group.members().first().copied()) {
            // Ids fall on the way down, which rules out a cycle.
            Some(oldest) if oldest < id => oldest,
            _ if adds_no_row => node.inputs()[0],
            _ => return !has_one_row,
        };
    }
}

fn is_integer(data_type: &DataType) -> bool {
    data_type.integer_range().is_some()
}

fn is_unsigned(data_type: &DataType) -> bool {
    data_type.integer_range().is_some_and(|(min, _)| min == 0)
}

fn is_exact(data_type: &DataType) -> bool {
    is_integer(data_type) || matches!(data_type, DataType::Decimal { .. })
}

fn scale_of(data_type: &DataType) -> i32 {
    if let DataType::Decimal { scale, .. } = *data_type { scale.into() } else { 0 }
}

/// A bound on the absolute values of a type.
fn largest(data_type: &DataType) -> f64 {
    match (data_type, data_type.integer_range()) {
        (_, Some((min, max))) => max.max(-min) as f64,
        (&DataType::Decimal { precision, scale }, _) => 10f64.powi(i32::from(precision) - i32::from(scale)),
        _ => f64::INFINITY,
    }
}

fn fits(magnitude: f64, data_type: &DataType) -> bool {
    let most = data_type.integer_range().map_or_else(|| largest(data_type), |(_, max)| max as f64);
    magnitude * MARGIN < most
}

/// A bound on the true result, which may be beyond the type.
fn magnitude(kind: &ExprKind, operands: &[&Expr], data_type: &DataType) -> f64 {
    if !is_exact(data_type) {
        return f64::INFINITY;
    }
    match (kind, operands) {
        (ExprKind::Literal(value), _) => value.as_f64().map_or(0.0, f64::abs),
        (ExprKind::Negate, [operand]) => operand.risk.magnitude,
        // Rounding may add a unit.
        (ExprKind::Cast(_), [operand]) if scale_of(data_type) < scale_of(operand.data_type()) => {
            operand.risk.magnitude + 10f64.powi(-scale_of(data_type))
        }
        (ExprKind::Cast(_), [operand]) => operand.risk.magnitude,
        (ExprKind::Arithmetic(op), [left, right]) => match op {
            Arithmetic::Add | Arithmetic::Subtract => left.risk.magnitude + right.risk.magnitude,
            Arithmetic::Multiply => left.risk.magnitude * right.risk.magnitude,
            Arithmetic::Divide if right.as_literal().is_some() => left.risk.magnitude / right.risk.magnitude,
            Arithmetic::Divide => f64::INFINITY,
            Arithmetic::Modulo => left.risk.magnitude.min(right.risk.magnitude),
        },
        (ExprKind::Case | ExprKind::Coalesce, _) => {
            let results = operands.iter().filter(|operand| *operand.data_type() != DataType::Boolean);
            results.map(|result| result.risk.magnitude).fold(0.0, f64::max)
        }
        _ => f64::INFINITY,
    }
}

fn is_safe_arithmetic(op: Arithmetic, [left, right]: [&Expr; 2], data_type: &DataType, magnitude: f64) -> bool {
    let divides = matches!(op, Arithmetic::Divide | Arithmetic::Modulo);
    // The least integer has no opposite.
    let is_safe_divisor = |divisor: f64| divisor != 0.0 && (divisor != -1.0 || !is_integer(data_type));
    if divides && !right.as_literal().and_then(Value::as_f64).is_some_and(is_safe_divisor) {
        return false;
    }
    let has_digits = |magnitude: f64, scale: i32| magnitude * MARGIN < 10f64.powi(DECIMAL_DIGITS - scale);
    match data_type {
        _ if data_type.is_float() => true,
        _ if (left.data_type(), right.data_type()) == (&DataType::Date, &DataType::Date) => true,
        // A dividend is scaled up first.
        DataType::Decimal { .. } if divides => {
            has_digits(left.risk.magnitude, scale_of(data_type) + scale_of(right.data_type()))
        }
        DataType::Decimal { .. } => has_digits(magnitude, scale_of(data_type)),
        _ if is_unsigned(data_type) && op == Arithmetic::Subtract => false,
        _ if is_integer(data_type) => divides || fits(magnitude, data_type),
        _ => false,
    }
}

fn is_safe_cast(operand: &Expr, target: &DataType) -> bool {
    let source = operand.data_type();
    let is_number = is_exact(source) || source.is_float();
    match (source, target) {
        _ if source.widens_to(target) => true,
        (DataType::Null, _) => true,
        (DataType::Boolean, _) => is_integer(target) || matches!(target, DataType::Text(_)),
        (DataType::Date, DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, None)) => true,
        (_, DataType::Float32 | DataType::Float64 | DataType::Text(_)) => is_number,
        _ if is_unsigned(target) && !is_unsigned(source) => false,
        _ if is_exact(source) && is_exact(target) => {
            fits(magnitude(&ExprKind::Cast(OnFailure::Error), &[operand], target), target)
        }
        _ => false,
    }
}
