//! Moves a cast from an operand to the constants that it is compared with.
//!
//! That needs a cast which keeps distinct values distinct and in order. `CAST(price AS INT) = 5` holds for 5.4 too.

use vaterite_algebra::{Comparison, DataType, ExprId, ExprKind, OnFailure, Plan, Value};

use super::comparison::in_list;

const SECONDS_PER_DAY: i128 = 86_400;

/// A constant in the type of a cast's operand.
enum Narrowed {
    Exactly(Value),
    /// The greatest value below it.
    Floor(Value),
}

/// `cast op constant`, in the type of the cast's operand.
pub(super) fn compared(plan: &Plan, op: Comparison, cast: ExprId, constant: ExprId) -> Option<ExprId> {
    let operand = widened_operand(plan, cast)?;
    let source = plan.expr(operand).data_type();
    let (op, value) = match (narrowed(plan, constant, cast, source)?, op) {
        (Narrowed::Exactly(value), _) => (op, value),
        (Narrowed::Floor(value), Comparison::Lt | Comparison::LtEq) => (Comparison::LtEq, value),
        (Narrowed::Floor(value), Comparison::Gt | Comparison::GtEq) => (Comparison::Gt, value),
        (Narrowed::Floor(_), _) => return None,
    };
    Some(plan.compare(op, operand, plan.typed_literal(value, source.clone())))
}

/// `cast IN (candidates)`, likewise.
pub(super) fn listed(plan: &Plan, cast: ExprId, candidates: &[ExprId]) -> Option<ExprId> {
    let operand = widened_operand(plan, cast)?;
    let source = plan.expr(operand).data_type();
    let exactly = |&candidate: &ExprId| match narrowed(plan, candidate, cast, source)? {
        Narrowed::Exactly(value) => Some(plan.typed_literal(value, source.clone())),
        Narrowed::Floor(_) => None,
    };
    Some(in_list(plan, operand, &candidates.iter().map(exactly).collect::<Option<Vec<_>>>()?))
}

/// The operand of a cast that loses nothing.
fn widened_operand(plan: &Plan, cast: ExprId) -> Option<ExprId> {
    let (&ExprKind::Cast(on_failure), &[operand]) = plan.expr(cast).parts() else { return None };
    let source = plan.expr(operand).data_type();
    let target = plan.expr(cast).data_type();
    // A finer unit has a shorter range, beyond which `TRY_CAST` gives NULL. Gaining a zone shifts the instant.
    let is_finer_time = match (source, target) {
        (DataType::Date, DataType::Timestamp(_, None)) => true,
        (DataType::Timestamp(from, from_zone), DataType::Timestamp(to, to_zone)) => {
            from.per_second() <= to.per_second() && from_zone.is_some() == to_zone.is_some()
        }
        _ => false,
    };
    (source.widens_to(target) || is_finer_time && on_failure == OnFailure::Error).then_some(operand)
}

fn narrowed(plan: &Plan, constant: ExprId, cast: ExprId, source: &DataType) -> Option<Narrowed> {
    let constant = plan.expr(constant);
    if constant.data_type() != plan.expr(cast).data_type() {
        return None;
    }
    match (constant.as_literal()?, source) {
        (Value::Null, _) => Some(Narrowed::Exactly(Value::Null)),
        (text @ Value::Text(_), DataType::Text(_)) => Some(Narrowed::Exactly(text.clone())),
        (&Value::Float(number), DataType::Float32) => {
            (f64::from(number as f32) == number).then_some(Narrowed::Exactly(Value::Float(number)))
        }
        (&Value::Float(number), _) if number.is_finite() => {
            let floor = value_at(number.floor() as i128, source)?;
            Some(if number.floor() == number { Narrowed::Exactly(floor) } else { Narrowed::Floor(floor) })
        }
        (&Value::Integer(count), _) => in_units(count, 1, source),
        (&Value::Decimal { unscaled, scale }, _) => {
            let own_scale = if let DataType::Decimal { scale, .. } = *source { scale } else { 0 };
            let digits = u32::try_from(i32::from(scale) - i32::from(own_scale)).ok()?;
            in_units(unscaled, 10i128.checked_pow(digits)?, source)
        }
        (&Value::Timestamp(count, unit), DataType::Date) => {
            in_units(count.into(), i128::from(unit.per_second()) * SECONDS_PER_DAY, source)
        }
        (&Value::Timestamp(count, unit), DataType::Timestamp(own, _)) => {
            in_units(count.into(), (unit.per_second() / own.per_second()).into(), source)
        }
        _ => None,
    }
}

/// `count` fine steps, of which `per_unit` make one step of the type.
fn in_units(count: i128, per_unit: i128, data_type: &DataType) -> Option<Narrowed> {
    let floor = value_at(count.checked_div_euclid(per_unit)?, data_type)?;
    Some(if count % per_unit == 0 { Narrowed::Exactly(floor) } else { Narrowed::Floor(floor) })
}

/// The value of an exact type at so many steps from zero, if it has one.
fn value_at(steps: i128, data_type: &DataType) -> Option<Value> {
    match *data_type {
        DataType::Decimal { precision, scale } => {
            let fits = steps.unsigned_abs() < 10u128.checked_pow(precision.into())?;
            fits.then_some(Value::Decimal { unscaled: steps, scale })
        }
        DataType::Date => steps.try_into().ok().map(Value::Date),
        DataType::Timestamp(unit, _) => steps.try_into().ok().map(|count| Value::Timestamp(count, unit)),
        _ => {
            data_type.integer_range().filter(|&(min, max)| (min..=max).contains(&steps)).map(|_| Value::Integer(steps))
        }
    }
}
