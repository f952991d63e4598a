//! A total order on costs.

use std::cmp::Ordering;
use std::ops::Add;

use super::{Costs, Factor};

/// How one planning run compares [`Costs`].
///
/// Choosing between measured and heuristic figures pair by pair, as Flink does, can order three plans in a circle,
/// and pruning would then lose the best one. So the choice is made once.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ranking {
    /// By the sum of network, disk and CPU, with these weights.
    Weighted([f64; 3]),
    /// By network, then disk, then CPU. The first difference decides.
    InOrder([Basis; 3]),
}

/// Which of a factor's two figures counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Basis {
    /// The measured one, or the heuristic one where that is unknown.
    Measured,
    /// The heuristic one.
    Heuristic,
}

/// Costs as a ranking sees them. Ranks add up as costs do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Rank([f64; 3]);

impl Ranking {
    /// Compares factor by factor, by the measured figure where all of `costs` know it.
    pub fn in_order_for(costs: impl IntoIterator<Item = Costs>) -> Self {
        let all: Costs = costs.into_iter().sum();
        Self::InOrder(Factor::ALL.map(|factor| all.measured(factor).map_or(Basis::Heuristic, |_| Basis::Measured)))
    }

    /// Whether `a` is cheaper than `b`, as dear, or dearer.
    pub fn compare(&self, a: &Costs, b: &Costs) -> Ordering {
        self.rank(a).0.partial_cmp(&self.rank(b).0).unwrap_or(Ordering::Equal)
    }

    /// The one number that it compares, if it is a weighted sum.
    pub fn total(&self, costs: &Costs) -> Option<f64> {
        matches!(self, Self::Weighted(_)).then(|| self.rank(costs).0[0])
    }

    pub(crate) fn rank(&self, costs: &Costs) -> Rank {
        let figure = |factor, basis| {
            costs.measured(factor).filter(|_| basis == Basis::Measured).unwrap_or(costs.heuristic(factor))
        };
        Rank(match self {
            Self::Weighted(weights) => {
                let weighted = Factor::ALL.map(|factor| figure(factor, Basis::Measured) * weights[factor as usize]);
                [weighted.iter().sum(), 0.0, 0.0]
            }
            Self::InOrder(bases) => Factor::ALL.map(|factor| figure(factor, bases[factor as usize])),
        })
    }
}

impl Rank {
    /// Sums of the same terms in another order differ by less than this share.
    const ROUNDING: f64 = 1e-12;

    /// Whether it is lower by more than rounding, which would otherwise decide ahead of the next factor.
    pub(crate) fn beats(self, other: Self) -> bool {
        let differs = |&(a, b): &(f64, f64)| (a - b).abs() > a.max(b) * Self::ROUNDING;
        self.0.into_iter().zip(other.0).find(differs).is_some_and(|(a, b)| a < b)
    }

    /// The ratio of the first figures that differ, held to where products of a few ratios are finite.
    pub(crate) fn ratio_to(self, other: Self) -> f64 {
        self.0.into_iter().zip(other.0).find(|(a, b)| a != b).map_or(1.0, |(a, b)| (a / b).clamp(1e-30, 1e30))
    }
}

impl Add for Rank {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}
