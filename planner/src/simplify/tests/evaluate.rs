//! The meaning of an expression on one row. Operands are evaluated from the left, and only while they matter.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use vaterite_algebra::{Arithmetic, ColumnId, Comparison, DataType, ExprId, ExprKind, OnFailure, Plan, Test, Value};

use super::scale_of;
use crate::simplify::Truth;

const SECONDS_PER_DAY: i128 = 86_400;

pub(super) type Row = BTreeMap<ColumnId, Value>;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Failed;

type Outcome = Result<Value, Failed>;

pub(super) fn evaluate(plan: &Plan, id: ExprId, truth: Truth, row: &Row) -> Outcome {
    let expr = plan.expr(id);
    let data_type = expr.data_type();
    let value = |operand: ExprId| evaluate(plan, operand, Truth::ThreeValued, row);
    let is_true = |operand: ExprId| Ok(evaluate(plan, operand, Truth::OnlyTrue, row)? == Value::Boolean(true));
    let truths = || expr.args().iter().map(|&operand| is_true(operand).map(Value::Boolean));
    let values = || expr.args().iter().map(|&operand| value(operand));
    Ok(match expr.parts() {
        (ExprKind::Column(column), _) => row[column].clone(),
        (ExprKind::Literal(literal), _) => literal.clone(),
        (&ExprKind::Compare(op), &[left, right]) => compare(op, &value(left)?, &value(right)?),
        (ExprKind::And, _) if truth == Truth::OnlyTrue => connect(truths(), false)?,
        (ExprKind::Or, _) if truth == Truth::OnlyTrue => connect(truths(), true)?,
        (ExprKind::Is(Test::True), &[operand]) => Value::Boolean(is_true(operand)?),
        (ExprKind::Is(Test::NotTrue), &[operand]) => Value::Boolean(!is_true(operand)?),
        (ExprKind::And, _) => connect(values(), false)?,
        (ExprKind::Or, _) => connect(values(), true)?,
        (ExprKind::Not, &[operand]) => compare(Comparison::Eq, &value(operand)?, &Value::Boolean(false)),
        (&ExprKind::Is(test), &[operand]) => Value::Boolean(passes(test, &value(operand)?)),
        (&ExprKind::Arithmetic(op), &[left, right]) => calculate(op, &value(left)?, &value(right)?, data_type)?,
        (ExprKind::Negate, &[operand]) => match value(operand)? {
            Value::Float(number) => Value::Float(-number),
            other => calculate(Arithmetic::Subtract, &Value::Integer(0), &other, data_type)?,
        },
        (ExprKind::Cast(OnFailure::Error), &[operand]) => cast(value(operand)?, data_type)?,
        (ExprKind::Cast(_), &[operand]) => cast(value(operand)?, data_type).unwrap_or(Value::Null),
        (ExprKind::InList, _) => {
            let all = values().collect::<Result<Vec<_>, _>>()?;
            connect(all[1..].iter().map(|candidate| Ok(compare(Comparison::Eq, &all[0], candidate))), true)?
        }
        (ExprKind::Like { .. }, &[text, pattern]) => match (value(text)?, value(pattern)?) {
            (Value::Text(text), Value::Text(pattern)) => Value::Boolean(is_like(text.as_bytes(), pattern.as_bytes())),
            _ => Value::Null,
        },
        (ExprKind::Case, [branches @ .., otherwise]) => {
            for &[condition, result] in branches.as_chunks::<2>().0 {
                if is_true(condition)? {
                    return value(result);
                }
            }
            value(*otherwise)?
        }
        (ExprKind::Coalesce, _) => values().find(|it| *it != Ok(Value::Null)).unwrap_or(Ok(Value::Null))?,
        (other, _) => panic!("{other:?} is not generated"),
    })
}

/// `AND` if false decides it, and `OR` if true does.
fn connect(operands: impl Iterator<Item = Outcome>, deciding: bool) -> Outcome {
    let mut result = Value::Boolean(!deciding);
    for operand in operands {
        match operand? {
            Value::Null => result = Value::Null,
            value if value == Value::Boolean(deciding) => return Ok(value),
            _ => {}
        }
    }
    Ok(result)
}

fn passes(test: Test, value: &Value) -> bool {
    match test {
        Test::Null => value.is_null(),
        Test::True => *value == Value::Boolean(true),
        Test::False => *value == Value::Boolean(false),
        negation => !passes(negation.negated(), value),
    }
}

fn compare(op: Comparison, left: &Value, right: &Value) -> Value {
    let order = match (left, right) {
        (Value::Null, _) | (_, Value::Null) if op.propagates_null() => return Value::Null,
        (Value::Null, _) | (_, Value::Null) => left.is_null().cmp(&right.is_null()),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
        _ => left.compare(right).expect("both have one type"),
    };
    Value::Boolean(match op {
        Comparison::Eq | Comparison::NotDistinct => order == Ordering::Equal,
        Comparison::Lt => order.is_lt(),
        Comparison::LtEq => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::GtEq => order.is_ge(),
        _ => order.is_ne(),
    })
}

fn calculate(op: Arithmetic, left: &Value, right: &Value, data_type: &DataType) -> Outcome {
    match (left, right) {
        (&Value::Integer(a), &Value::Integer(b)) => {
            let result = match op {
                Arithmetic::Add => a.checked_add(b),
                Arithmetic::Subtract => a.checked_sub(b),
                Arithmetic::Multiply => a.checked_mul(b),
                Arithmetic::Divide => a.checked_div(b),
                _ => a.checked_rem(b),
            };
            exact(result.ok_or(Failed)?, data_type)
        }
        (&Value::Float(a), &Value::Float(b)) => {
            let result = match op {
                Arithmetic::Add => a + b,
                Arithmetic::Subtract => a - b,
                Arithmetic::Multiply => a * b,
                Arithmetic::Divide => a / b,
                _ => a % b,
            };
            cast(Value::Float(result), data_type)
        }
        _ => Ok(Value::Null),
    }
}

/// The integer or decimal with these digits.
fn exact(digits: i128, data_type: &DataType) -> Outcome {
    match (data_type, data_type.integer_range()) {
        (&DataType::Decimal { precision, scale }, _) if digits.unsigned_abs() < 10u128.pow(precision.into()) => {
            Ok(Value::Decimal { unscaled: digits, scale })
        }
        (_, Some((min, max))) if (min..=max).contains(&digits) => Ok(Value::Integer(digits)),
        _ => Err(Failed),
    }
}

/// Digits that do not fit are cut off.
pub(super) fn cast(value: Value, target: &DataType) -> Outcome {
    let rescaled = |digits: i128, from: u32, to: u32| exact(digits * 10i128.pow(to) / 10i128.pow(from), target);
    let instant = |count: i128, unit| Ok(Value::Timestamp(count.try_into().map_err(|_| Failed)?, unit));
    match (&value, target, scale_of(target)) {
        (Value::Null, ..) | (Value::Date(_), DataType::Date, _) => Ok(value),
        (_, DataType::Text(_), _) => {
            Ok(if let Value::Text(_) = value { value } else { value.to_string().as_str().into() })
        }
        (Value::Text(text), ..) => cast(Value::Integer(text.parse().map_err(|_| Failed)?), target),
        (&Value::Integer(digits), _, Some(scale)) => rescaled(digits, 0, scale),
        (&Value::Decimal { unscaled, scale: from }, _, Some(scale)) => rescaled(unscaled, from as u32, scale),
        (&Value::Float(number), _, Some(_)) if !number.is_finite() => Err(Failed),
        (&Value::Float(number), _, Some(scale)) => exact((number * 10f64.powi(scale as i32)) as i128, target),
        (_, DataType::Float32, _) => Ok(Value::Float(f64::from(value.as_f64().ok_or(Failed)? as f32))),
        (_, DataType::Float64, _) => Ok(Value::Float(value.as_f64().ok_or(Failed)?)),
        (&Value::Date(days), &DataType::Timestamp(unit, _), _) => {
            instant(i128::from(days) * SECONDS_PER_DAY * i128::from(unit.per_second()), unit)
        }
        (&Value::Timestamp(count, from), &DataType::Timestamp(unit, _), _) => {
            instant(i128::from(count) * i128::from(unit.per_second()) / i128::from(from.per_second()), unit)
        }
        (&Value::Timestamp(count, unit), DataType::Date, _) => {
            let days = i128::from(count).div_euclid(SECONDS_PER_DAY * i128::from(unit.per_second()));
            Ok(Value::Date(days.try_into().map_err(|_| Failed)?))
        }
        _ => panic!("a cast of {value} to {target} is not generated"),
    }
}

fn is_like(text: &[u8], pattern: &[u8]) -> bool {
    let (wanted, rest) = match pattern {
        [] => return text.is_empty(),
        [b'%', rest @ ..] => return (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        [b'_', rest @ ..] => (text.first(), rest),
        [b'\\', letter, rest @ ..] | [letter, rest @ ..] => (Some(letter), rest),
    };
    !text.is_empty() && text.first() == wanted && is_like(&text[1..], rest)
}
