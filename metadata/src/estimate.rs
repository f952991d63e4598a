//! Numbers that are guessed, and where they came from.

use std::fmt;
use std::ops::{Add, Mul};

/// A guessed number with its source. It is finite and not negative, or it is unknown.
///
/// Arithmetic saturates, keeps the later source, and is unknown if an operand is.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// NaN if unknown.
    value: f64,
    source: Source,
}

/// Where an estimate came from. Of the sources that went into it, it has the one that comes last here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Source {
    /// It follows from the plan.
    Exact,
    /// The user said so, in a hint or a provider.
    Hint,
    /// It follows from statistics on tables and columns.
    Statistics,
    /// It was counted on sampled rows, and scaled to the whole.
    Sample,
    /// It rests on a constant that stands in for missing statistics.
    Default,
}

impl Estimate {
    /// Where estimates saturate. A product of three of them is still finite.
    pub const MAX: f64 = 1e100;
    /// Nothing is known. This is not zero.
    pub const UNKNOWN: Self = Self { value: f64::NAN, source: Source::Default };

    /// `value`, held between 0 and [`Estimate::MAX`]. NaN makes it unknown.
    #[inline]
    pub fn new(value: f64, source: Source) -> Self {
        // The common case, in one comparison: these are the bits of the numbers from 0 to the limit.
        if value.to_bits() <= Self::MAX.to_bits() {
            return Self { value, source };
        }
        // Adding 0 turns -0 into 0.
        if value.is_nan() { Self::UNKNOWN } else { Self { value: value.clamp(0.0, Self::MAX) + 0.0, source } }
    }

    /// A number that follows from the plan.
    #[inline]
    pub fn exact(value: f64) -> Self {
        Self::new(value, Source::Exact)
    }

    /// A number that stands in for missing statistics.
    #[inline]
    pub fn guess(value: f64) -> Self {
        Self::new(value, Source::Default)
    }

    /// A statistic, or unknown if it was not measured.
    #[inline]
    pub fn measured(value: Option<f64>) -> Self {
        value.map_or(Self::UNKNOWN, |value| Self::new(value, Source::Statistics))
    }

    /// The number, unless it is unknown.
    #[inline]
    pub fn value(self) -> Option<f64> {
        (!self.value.is_nan()).then_some(self.value)
    }

    /// Whether there is a number.
    #[inline]
    pub fn is_known(self) -> bool {
        !self.value.is_nan()
    }

    /// Where it came from.
    #[inline]
    pub fn source(self) -> Source {
        self.source
    }

    /// This estimate, or `other` if this one is unknown.
    #[inline]
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        if self.is_known() { self } else { other }
    }

    /// A function of the number, from the same source.
    #[inline]
    #[must_use]
    pub fn map(self, function: impl FnOnce(f64) -> f64) -> Self {
        self.value().map_or(self, |value| Self::new(function(value), self.source))
    }

    /// A function of two estimates, from the later source.
    #[inline]
    #[must_use]
    pub fn zip(self, other: Self, function: impl FnOnce(f64, f64) -> f64) -> Self {
        match (self.value(), other.value()) {
            (Some(a), Some(b)) => Self::new(function(a, b), self.source.max(other.source)),
            _ => Self::UNKNOWN,
        }
    }

    /// The smaller estimate, with its own source. An unknown one is ignored.
    #[inline]
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        if other.value < self.value { other } else { self.or(other) }
    }

    /// The larger estimate, with its own source. An unknown one is ignored.
    #[inline]
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        if other.value > self.value { other } else { self.or(other) }
    }

    /// One minus a fraction.
    #[inline]
    #[must_use]
    pub fn complement(self) -> Self {
        self.map(|fraction| 1.0 - fraction)
    }

    /// The number as it is stored: NaN if unknown.
    #[inline]
    pub(crate) fn raw(self) -> f64 {
        self.value
    }

    /// The inverse of `raw`, for a number that is known to be in range.
    #[inline]
    pub(crate) fn from_raw(value: f64, rank: u32) -> Self {
        let source = match rank {
            0 => Source::Exact,
            1 => Source::Hint,
            2 => Source::Statistics,
            3 => Source::Sample,
            _ => Source::Default,
        };
        Self { value, source }
    }
}

impl Add for Estimate {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::new(self.value + other.value, self.source.max(other.source))
    }
}

impl Mul for Estimate {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self::new(self.value * other.value, self.source.max(other.source))
    }
}

impl Mul<f64> for Estimate {
    type Output = Self;

    #[inline]
    fn mul(self, factor: f64) -> Self {
        self.map(|value| value * factor)
    }
}

impl PartialEq for Estimate {
    fn eq(&self, other: &Self) -> bool {
        (self.value(), self.source) == (other.value(), other.source)
    }
}

impl Eq for Estimate {}

impl fmt::Debug for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Some(value) => write!(f, "{value:?} ({})", self.source),
            None => f.write_str("unknown"),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exact => "exact",
            Self::Hint => "hint",
            Self::Sample => "sample",
            Self::Statistics => "statistics",
            Self::Default => "default",
        })
    }
}
