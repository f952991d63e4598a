//! Early sums take in rows that a join drops later, and may cancel out. So they are computed in 38 digits, and only
//! the final cast to the query's own type can overflow.

use vaterite_algebra::{AggregateCall, Arithmetic, DataType, ExprId, ExprKind, Function, OnFailure, Plan, with_stack};

const WIDEST: u8 = 38;
/// A decimal of more digits leaves too few for its multiples.
const MOST_SUMMED_DIGITS: u8 = 28;
/// A sum must also leave room for the digits of a division.
const MOST_AVERAGED_DIGITS: u8 = 19;
/// The digits that the division of decimals, and their average, adds after the point.
const DIGITS_OF_DIVISION: i8 = 4;

/// The type in which values of this one are summed and multiplied.
fn wide_type(data_type: &DataType) -> DataType {
    match *data_type {
        DataType::Decimal { scale, .. } => DataType::Decimal { precision: WIDEST, scale },
        _ if data_type.is_float() => DataType::Float64,
        _ => DataType::Decimal { precision: WIDEST, scale: 0 },
    }
}

pub(super) fn can_sum(data_type: &DataType) -> bool {
    match *data_type {
        DataType::Decimal { precision, scale } => precision <= MOST_SUMMED_DIGITS && scale >= 0,
        _ => data_type.integer_range().is_some() || *data_type == DataType::Float64,
    }
}

/// Whether [`quotient`] gives the very digits of an average of this type.
pub(super) fn can_average(argument: &DataType, average: &DataType) -> bool {
    match (argument, average) {
        (DataType::Decimal { precision, scale }, DataType::Decimal { scale: result, .. }) => {
            can_sum(argument) && *precision <= MOST_AVERAGED_DIGITS && *result == scale + DIGITS_OF_DIVISION
        }
        _ => (argument, average) == (&DataType::Float64, &DataType::Float64),
    }
}

pub(super) fn cast(plan: &Plan, value: ExprId, data_type: &DataType) -> ExprId {
    if plan.expr(value).data_type() == data_type {
        return value;
    }
    plan.make_expr(ExprKind::Cast(OnFailure::Error), &[value], data_type.clone())
}

/// The sum of `value`, and its type.
pub(super) fn sum(plan: &Plan, value: ExprId) -> (AggregateCall, DataType) {
    let data_type = plan.expr(value).data_type();
    let digits = data_type.integer_range().map(|(_, max)| max.ilog10() as u8 + 1);
    let summed = digits.map_or(value, |precision| cast(plan, value, &DataType::Decimal { precision, scale: 0 }));
    (AggregateCall::new(Function::new("sum"), vec![summed]), wide_type(data_type))
}

fn with_count(plan: &Plan, op: Arithmetic, [value, count]: [ExprId; 2], result: DataType) -> ExprId {
    let value_type = wide_type(plan.expr(value).data_type());
    let count_type = if value_type.is_float() { DataType::Float64 } else { wide_type(&DataType::Int64) };
    plan.make_expr(ExprKind::Arithmetic(op), &[cast(plan, value, &value_type), cast(plan, count, &count_type)], result)
}

/// `value` times a `weight`, which is 1 if there is none.
pub(super) fn times(plan: &Plan, value: ExprId, weight: Option<ExprId>) -> ExprId {
    let result = wide_type(plan.expr(value).data_type());
    weight.map_or(value, |weight| with_count(plan, Arithmetic::Multiply, [value, weight], result))
}

pub(super) fn quotient(plan: &Plan, sum: ExprId, count: ExprId) -> ExprId {
    let result = match wide_type(plan.expr(sum).data_type()) {
        DataType::Decimal { precision, scale } => DataType::Decimal { precision, scale: scale + DIGITS_OF_DIVISION },
        float => float,
    };
    with_count(plan, Arithmetic::Divide, [sum, count], result)
}

/// `count`, or `otherwise` where it is NULL.
pub(super) fn count_or(plan: &Plan, count: ExprId, otherwise: i64) -> ExprId {
    let data_type = plan.expr(count).data_type();
    plan.make_expr(ExprKind::Coalesce, &[count, cast(plan, plan.literal(otherwise), data_type)], data_type.clone())
}

/// Whether `call` is a sum that may not fit its own type over some of the rows, though it does over others.
pub(crate) fn may_overflow_early(plan: &Plan, call: &AggregateCall) -> bool {
    call.function.name() == "sum" && !call.args.iter().all(|&argument| is_short(plan, argument))
}

/// Whether it takes billions of such values to pass the type of their sum.
fn is_short(plan: &Plan, value: ExprId) -> bool {
    let expr = plan.expr(value);
    let is_narrow = |data_type: &DataType| data_type.integer_range().is_some_and(|(_, max)| max <= u32::MAX.into());
    match expr.parts() {
        _ if expr.data_type().integer_range().is_none() => can_sum(expr.data_type()),
        (ExprKind::Literal(number), _) => number.as_f64().is_none_or(|number| number.abs() <= u32::MAX.into()),
        (ExprKind::Cast(_), &[operand]) => is_narrow(plan.expr(operand).data_type()),
        (ExprKind::Case | ExprKind::Coalesce, parts) => {
            let is_condition = |part| *plan.expr(part).data_type() == DataType::Boolean;
            parts.iter().all(|&part| is_condition(part) || with_stack(|| is_short(plan, part)))
        }
        _ => is_narrow(expr.data_type()),
    }
}
