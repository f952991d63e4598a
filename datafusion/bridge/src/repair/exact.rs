//! The value of a constant double, from the digits that were written.

use datafusion::arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, cast, lit};
use vaterite_algebra::{Value, with_stack};

/// Every decimal number of so many digits survives the way through a double.
pub(super) const DIGITS_OF_A_DOUBLE: i32 = 15;
const TEN: i256 = i256::from_i128(10);

/// `unscaled` divided by ten to the power of `scale`.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    unscaled: i256,
    pub(super) scale: i32,
    /// What the constant is as a double.
    pub(super) double: f64,
}

/// A literal that a double cannot hold, as a double of this `name` that keeps its `digits`.
///
/// No SQL literal has the type of its text, so it is not mistaken for a cast that was written.
pub fn long_double(digits: &str, name: String) -> Expr {
    cast(lit(ScalarValue::LargeUtf8(Some(digits.to_owned()))), DataType::Float64).alias(name)
}

/// The digits of a [`long_double`].
pub(super) fn long_literal(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Alias(alias) => long_literal(&alias.expr),
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Float64 => match &*cast.expr {
            Expr::Literal(ScalarValue::LargeUtf8(digits), _) => digits.as_deref(),
            _ => None,
        },
        _ => None,
    }
}

impl Exact {
    /// The value of a number made of literals by `+`, `-` and `*`, such as `0.06 - 0.01`.
    pub(super) fn of(expr: &Expr) -> Option<Self> {
        match expr {
            _ if let Some(text) = long_literal(expr) => Self::parse(text),
            Expr::Alias(alias) => Self::of(&alias.expr),
            Expr::Literal(ScalarValue::Float64(Some(value)), _) => Self::of_double(*value),
            Expr::Literal(value, _) if value.data_type().is_integer() => match crate::types::from_scalar(value) {
                Value::Integer(whole) => {
                    Some(Self { unscaled: i256::from_i128(whole), scale: 0, double: whole as f64 })
                }
                _ => None,
            },
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Float64 => {
                cast.expr.as_literal().filter(|value| value.data_type().is_integer())?;
                Self::of(&cast.expr)
            }
            Expr::Negative(operand) => {
                let operand = with_stack(|| Self::of(operand))?;
                Some(Self { unscaled: operand.unscaled.checked_neg()?, double: -operand.double, ..operand })
            }
            Expr::BinaryExpr(binary) => {
                let b = with_stack(|| Self::of(&binary.right))?;
                with_stack(|| Self::of(&binary.left))?.combined(binary.op, b)
            }
            _ => None,
        }
    }

    /// The shortest text that reads back as `value` is what was written, up to 15 digits. A whole number that needs
    /// more is taken for the one that the double holds.
    fn of_double(value: f64) -> Option<Self> {
        let shortest = value.to_string();
        let digits = shortest.trim_matches(['-', '0']).len();
        let is_long = value.fract() == 0.0 && digits > DIGITS_OF_A_DOUBLE as usize;
        Self::parse(&if is_long { format!("{value:.0}") } else { shortest })
    }

    fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = Self {
            unscaled: i256::from_string(&format!("{whole}{fraction}"))?,
            scale: i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?,
            double: text.parse().ok()?,
        };
        let scale = written.scale.max(0);
        Some(Self { unscaled: written.rounded(scale)?, scale, ..written })
    }

    fn combined(self, op: Operator, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(match op {
            Operator::Plus => {
                let unscaled = self.rounded(scale)?.checked_add(other.rounded(scale)?)?;
                Self { unscaled, scale, double: self.double + other.double }
            }
            Operator::Minus => {
                let unscaled = self.rounded(scale)?.checked_sub(other.rounded(scale)?)?;
                Self { unscaled, scale, double: self.double - other.double }
            }
            Operator::Multiply => Self {
                unscaled: self.unscaled.checked_mul(other.unscaled)?,
                scale: self.scale.checked_add(other.scale)?,
                double: self.double * other.double,
            },
            _ => return None,
        })
    }

    /// How many digits it has ahead of the point.
    pub(super) fn whole_digits(self) -> i32 {
        (digits(self.unscaled) - self.scale).max(0)
    }

    /// Its value in the decimal type `target`, if that can hold it.
    pub(super) fn as_decimal(self, target: &DataType) -> Option<ScalarValue> {
        let (&DataType::Decimal128(precision, scale) | &DataType::Decimal256(precision, scale)) = target else {
            return None;
        };
        let unscaled = self.rounded(scale.into()).filter(|&unscaled| digits(unscaled) <= precision.into())?;
        Some(match target {
            DataType::Decimal128(..) => ScalarValue::Decimal128(Some(unscaled.to_i128()?), precision, scale),
            _ => ScalarValue::Decimal256(Some(unscaled), precision, scale),
        })
    }

    /// The digits at `scale`, with halves rounded away from zero.
    fn rounded(self, scale: i32) -> Option<i256> {
        let factor = TEN.checked_pow(scale.abs_diff(self.scale))?;
        if scale >= self.scale {
            return self.unscaled.checked_mul(factor);
        }
        let half = factor.checked_div(i256::from_i128(2))?.checked_mul(self.unscaled.signum())?;
        self.unscaled.checked_add(half)?.checked_div(factor)
    }
}

fn digits(unscaled: i256) -> i32 {
    unscaled.to_string().trim_start_matches(['-', '0']).len() as i32
}
