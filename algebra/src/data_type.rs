//! The types of columns and expressions.

use std::fmt;
use std::sync::Arc;

use crate::Handle;

/// The type of a column or an expression. Whether NULL can occur is metadata, not part of the type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataType {
    /// The type of an untyped NULL.
    Null,
    /// True or false.
    Boolean,
    /// A signed integer of 8 bits.
    Int8,
    /// A signed integer of 16 bits.
    Int16,
    /// A signed integer of 32 bits.
    Int32,
    /// A signed integer of 64 bits.
    Int64,
    /// An unsigned integer of 8 bits.
    UInt8,
    /// An unsigned integer of 16 bits.
    UInt16,
    /// An unsigned integer of 32 bits.
    UInt32,
    /// An unsigned integer of 64 bits.
    UInt64,
    /// A floating-point number of 32 bits.
    Float32,
    /// A floating-point number of 64 bits.
    Float64,
    /// An exact number of at most 38 digits.
    Decimal {
        /// Digits in all.
        precision: u8,
        /// Digits after the point.
        scale: i8,
    },
    /// UTF-8 text, ordered by its bytes.
    Text(TextLayout),
    /// A day, counted from 1970-01-01.
    Date,
    /// An instant, counted from 1970-01-01, with the name of its time zone if it has one.
    Timestamp(TimeUnit, Option<Arc<str>>),
    /// A type that only the engine understands.
    Other(Handle),
}

/// How an engine stores text. The core only preserves it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TextLayout {
    /// Offsets of 32 bits into one buffer.
    #[default]
    Plain,
    /// Offsets of 64 bits into one buffer.
    Large,
    /// Views that hold short strings inline.
    View,
}

/// What a timestamp counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeUnit {
    /// Seconds.
    Second,
    /// Thousandths of a second.
    Millisecond,
    /// Millionths of a second.
    Microsecond,
    /// Billionths of a second.
    Nanosecond,
}

impl TimeUnit {
    /// How many of these make a second.
    pub const fn per_second(self) -> i64 {
        match self {
            Self::Second => 1,
            Self::Millisecond => 1_000,
            Self::Microsecond => 1_000_000,
            Self::Nanosecond => 1_000_000_000,
        }
    }
}

impl DataType {
    /// Text in the default layout.
    pub const TEXT: Self = Self::Text(TextLayout::Plain);

    /// The bytes of one value, if all values have the same size.
    pub const fn fixed_width(&self) -> Option<u32> {
        match self {
            Self::Null => Some(0),
            Self::Boolean | Self::Int8 | Self::UInt8 => Some(1),
            Self::Int16 | Self::UInt16 => Some(2),
            Self::Int32 | Self::UInt32 | Self::Float32 | Self::Date => Some(4),
            Self::Int64 | Self::UInt64 | Self::Float64 | Self::Timestamp(..) => Some(8),
            Self::Decimal { .. } => Some(16),
            Self::Text(_) | Self::Other(_) => None,
        }
    }

    /// The least and the greatest value of an integer type.
    pub const fn integer_range(&self) -> Option<(i128, i128)> {
        Some(match self {
            Self::Int8 => (i8::MIN as i128, i8::MAX as i128),
            Self::Int16 => (i16::MIN as i128, i16::MAX as i128),
            Self::Int32 => (i32::MIN as i128, i32::MAX as i128),
            Self::Int64 => (i64::MIN as i128, i64::MAX as i128),
            Self::UInt8 => (0, u8::MAX as i128),
            Self::UInt16 => (0, u16::MAX as i128),
            Self::UInt32 => (0, u32::MAX as i128),
            Self::UInt64 => (0, u64::MAX as i128),
            _ => return None,
        })
    }

    /// Whether this is a floating-point type, where equal values may differ (0 and -0).
    pub const fn is_float(&self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    /// Whether two values that compare as equal may yet be told apart, as floats and types that we do not know may.
    pub const fn has_distinct_equals(&self) -> bool {
        self.is_float() || matches!(self, Self::Other(_))
    }

    /// Whether a cast to `target` never fails, keeps distinct values distinct, and keeps their order.
    pub fn widens_to(&self, target: &DataType) -> bool {
        if let Some((low, high)) = self.integer_range() {
            return match target {
                Self::Decimal { precision, scale } => {
                    let digits = high.ilog10() as i32 + 1;
                    *scale >= 0 && i32::from(*precision) - i32::from(*scale) >= digits
                }
                Self::Float32 => high < 1 << f32::MANTISSA_DIGITS,
                Self::Float64 => high < 1 << f64::MANTISSA_DIGITS,
                _ => target.integer_range().is_some_and(|(min, max)| min <= low && high <= max),
            };
        }
        match (self, target) {
            (Self::Decimal { precision, scale }, Self::Decimal { precision: to_precision, scale: to_scale }) => {
                let whole_digits = |precision: u8, scale: i8| i32::from(precision) - i32::from(scale);
                to_scale >= scale && whole_digits(*to_precision, *to_scale) >= whole_digits(*precision, *scale)
            }
            (Self::Float32, Self::Float64) | (Self::Text(_), Self::Text(_)) => true,
            _ => self == target,
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::Text(_) => f.write_str("Text"),
            Self::Timestamp(..) => f.write_str("Timestamp"),
            Self::Other(handle) => write!(f, "{handle:?}"),
            simple => write!(f, "{simple:?}"),
        }
    }
}
