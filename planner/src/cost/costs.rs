//! Six numbers that say what something costs.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Div, Mul};

use crate::{Error, Result};

/// A resource that a plan uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Factor {
    /// Bytes that move between partitions.
    Network,
    /// Bytes that are read from storage, or written to it.
    Disk,
    /// Work, in the estimator's own unit.
    Cpu,
}

/// A measured and a heuristic figure for each [`Factor`]. None is negative.
///
/// A measured figure may be unknown, and arithmetic keeps it so. A [`Ranking`](super::Ranking) compares costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    measured: [Option<f64>; 3],
    heuristic: [f64; 3],
}

impl Factor {
    /// All of them, the most significant first.
    pub const ALL: [Self; 3] = [Self::Network, Self::Disk, Self::Cpu];
}

/// Where figures saturate, so that any plan's sum of them is finite.
const LARGEST: f64 = 1e290;

fn held(figure: f64) -> f64 {
    if figure.is_nan() { LARGEST } else { figure.clamp(0.0, LARGEST) }
}

impl Costs {
    /// No cost at all.
    pub const ZERO: Self = Self { measured: [Some(0.0); 3], heuristic: [0.0; 3] };
    /// More than any plan that can be priced.
    pub const PROHIBITIVE: Self = Self { measured: [Some(LARGEST); 3], heuristic: [LARGEST; 3] };

    /// Costs with these figures for network, disk and CPU. `None` is unknown.
    pub fn new(measured: [Option<f64>; 3], heuristic: [f64; 3]) -> Self {
        Self { measured: measured.map(|figure| figure.map(held)), heuristic: heuristic.map(held) }
    }

    /// The measured figure, unless it is unknown.
    pub fn measured(&self, factor: Factor) -> Option<f64> {
        self.measured[factor as usize]
    }

    /// The figure that needs no sizes.
    pub fn heuristic(&self, factor: Factor) -> f64 {
        self.heuristic[factor as usize]
    }

    /// These costs less `other`. A measured figure stays as it is if either side is unknown.
    ///
    /// It fails if a figure would fall below zero.
    pub fn checked_sub(self, other: Self) -> Result<Self> {
        let mut rest = self;
        for factor in Factor::ALL {
            let at = factor as usize;
            rest.measured[at] = self.measured[at].map(|own| own - other.measured[at].unwrap_or(0.0));
            rest.heuristic[at] -= other.heuristic[at];
            if rest.measured[at].is_some_and(|figure| figure < 0.0) || rest.heuristic[at] < 0.0 {
                return Err(Error::NegativeCost(factor));
            }
        }
        Ok(rest)
    }

    fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self::new(self.measured.map(|figure| figure.map(&change)), self.heuristic.map(&change))
    }
}

impl Add for Costs {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = |a: f64, b: f64| (a + b).min(LARGEST);
        Self {
            measured: std::array::from_fn(|at| Some(sum(self.measured[at]?, other.measured[at]?))),
            heuristic: std::array::from_fn(|at| sum(self.heuristic[at], other.heuristic[at])),
        }
    }
}

impl Sum for Costs {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::ZERO, Add::add)
    }
}

impl Mul<f64> for Costs {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.map(|figure| figure * factor)
    }
}

impl Div<f64> for Costs {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        self.map(|figure| figure / divisor)
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Network => "network",
            Self::Disk => "disk",
            Self::Cpu => "cpu",
        })
    }
}
