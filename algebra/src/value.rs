//! Constants.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::DateTime;

use crate::{DataType, Handle, TimeUnit};

/// A constant. `==` asks whether two constants are the same one; [`Value::compare`] orders them as SQL does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// NULL, of any type.
    Null,
    /// True or false.
    Boolean(bool),
    /// An integer of any width.
    Integer(i128),
    /// A floating-point number of either width.
    Float(f64),
    /// `unscaled` divided by ten to the power of `scale`.
    Decimal {
        /// The digits, without the point.
        unscaled: i128,
        /// Digits after the point.
        scale: i8,
    },
    /// Text.
    Text(Arc<str>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Time since 1970-01-01, in UTC.
    Timestamp(i64, TimeUnit),
    /// A value, never NULL, that only the engine understands.
    Other(Handle),
}

const SECONDS_PER_DAY: i64 = 86_400;

impl Value {
    /// Whether this is NULL.
    pub const fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The exact order of two values, or `None` for NULL, NaN, zeros of opposite sign and unlike types.
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(b)),
            // Engines disagree on whether -0 equals 0.
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b).filter(|order| *order == a.total_cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Date(a), Self::Date(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a, a_unit), Self::Timestamp(b, b_unit)) => {
                let scaled = |count: i64, by: TimeUnit| i128::from(count) * i128::from(by.per_second());
                Some(scaled(*a, *b_unit).cmp(&scaled(*b, *a_unit)))
            }
            _ => {
                let ((a, a_scale), (b, b_scale)) = (self.as_decimal()?, other.as_decimal()?);
                let scale = a_scale.max(b_scale);
                let rescale = |digits: i128, from: i32| digits.checked_mul(10i128.checked_pow(scale.abs_diff(from))?);
                Some(rescale(a, a_scale)?.cmp(&rescale(b, b_scale)?))
            }
        }
    }

    fn as_decimal(&self) -> Option<(i128, i32)> {
        match *self {
            Self::Integer(value) => Some((value, 0)),
            Self::Decimal { unscaled, scale } => Some((unscaled, scale.into())),
            _ => None,
        }
    }

    /// The value's place on a number line, for interpolation. Dates and timestamps count seconds.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Boolean(value) => Some(f64::from(value)),
            Self::Integer(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            Self::Decimal { unscaled, scale } => Some(unscaled as f64 / 10f64.powi(scale.into())),
            Self::Date(days) => Some((i64::from(days) * SECONDS_PER_DAY) as f64),
            Self::Timestamp(count, unit) => Some(count as f64 / unit.per_second() as f64),
            Self::Null | Self::Text(_) | Self::Other(_) => None,
        }
    }

    /// The type that a literal gets when none is stated.
    pub(crate) fn natural_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean(_) => DataType::Boolean,
            Self::Integer(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Decimal { scale, .. } => DataType::Decimal { precision: 38, scale: *scale },
            Self::Text(_) => DataType::TEXT,
            Self::Date(_) => DataType::Date,
            Self::Timestamp(_, unit) => DataType::Timestamp(*unit, None),
            Self::Other(handle) => DataType::Other(handle.clone()),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Integer(_), Self::Integer(_)) | (Self::Decimal { .. }, Self::Decimal { .. }) => {
                self.as_decimal() == other.as_decimal()
            }
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Date(a), Self::Date(b)) => a == b,
            (Self::Timestamp(a, a_unit), Self::Timestamp(b, b_unit)) => (a, a_unit) == (b, b_unit),
            (Self::Other(a), Self::Other(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Boolean(value) => value.hash(state),
            Self::Integer(digits) | Self::Decimal { unscaled: digits, .. } => digits.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::Text(text) => text.hash(state),
            Self::Date(days) => days.hash(state),
            Self::Timestamp(count, _) => count.hash(state),
            Self::Other(handle) => handle.hash(state),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Decimal { unscaled, scale: scale @ 1.. } => {
                let scale = *scale as usize;
                let digits = format!("{:0>1$}", unscaled.unsigned_abs(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                write!(f, "{}{whole}.{fraction}", if *unscaled < 0 { "-" } else { "" })
            }
            Self::Decimal { unscaled, scale } => write!(f, "{unscaled}{}", "0".repeat(scale.unsigned_abs().into())),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Date(days) => match DateTime::from_timestamp(i64::from(*days) * SECONDS_PER_DAY, 0) {
                Some(midnight) => write!(f, "DATE '{}'", midnight.date_naive()),
                None => write!(f, "{self:?}"),
            },
            Self::Timestamp(count, unit) => {
                let per_second = unit.per_second();
                let nanos = count.rem_euclid(per_second) * (TimeUnit::Nanosecond.per_second() / per_second);
                match DateTime::from_timestamp(count.div_euclid(per_second), nanos as u32) {
                    Some(instant) => write!(f, "TIMESTAMP '{}'", instant.naive_utc()),
                    None => write!(f, "{self:?}"),
                }
            }
            Self::Other(handle) => write!(f, "{handle:?}"),
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i32> for Value {
    fn from(value: i32) -> Self {
        Self::Integer(value.into())
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value.into())
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}
