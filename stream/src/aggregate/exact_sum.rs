//! A sum of floats from which a value can be taken back without a trace.
//!
//! With a plain float, `1e20 + 1 - 1e20` is 0, and one NaN stays for ever. Here the sum is a list of floats whose bits
//! do not overlap, and which add up to it exactly (Shewchuk, 1997).

use super::totals::Sum;

/// Values from here on are summed apart and scaled down, so that no part of a list overflows.
const HUGE: f64 = 1e270;
const SCALE: f64 = (1u128 << 100) as f64;

#[derive(Default)]
pub(super) struct ExactSum {
    /// Both are in the order of magnitude.
    ordinary: Vec<f64>,
    huge: Vec<f64>,
    /// How many values are infinite, how many negatively so, and how many NaN.
    special: [i64; 3],
}

fn add(parts: &mut Vec<f64>, mut carried: f64) {
    parts.retain_mut(|part| {
        let (greater, lesser) = if carried.abs() >= part.abs() { (carried, *part) } else { (*part, carried) };
        carried = greater + lesser;
        *part = lesser - (carried - greater);
        *part != 0.0
    });
    parts.extend(Some(carried).filter(|&it| it != 0.0));
}

impl Sum<f64> for ExactSum {
    const HEAP_BYTES: usize = 4 * size_of::<f64>();

    fn change(&mut self, value: f64, retracts: bool) {
        let sign: i8 = if retracts { -1 } else { 1 };
        match value {
            f64::INFINITY => self.special[0] += i64::from(sign),
            f64::NEG_INFINITY => self.special[1] += i64::from(sign),
            _ if value.is_nan() => self.special[2] += i64::from(sign),
            _ if value.abs() >= HUGE => add(&mut self.huge, f64::from(sign) * value / SCALE),
            _ => add(&mut self.ordinary, f64::from(sign) * value),
        }
    }

    fn value(&self) -> Option<f64> {
        let total = |parts: &[f64]| parts.iter().fold(0.0, |sum, part| sum + part);
        Some(match self.special.map(|count| count > 0) {
            [false, false, false] => total(&self.ordinary) + total(&self.huge) * SCALE,
            [true, false, false] => f64::INFINITY,
            [false, true, false] => f64::NEG_INFINITY,
            _ => f64::NAN,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{ExactSum, Sum};

    #[test]
    fn a_value_that_is_taken_back_leaves_no_trace() {
        let passing = [1e20, 0.1, f64::MAX, f64::MAX, f64::NAN, f64::NEG_INFINITY, 1e-300];
        let mut sum = ExactSum::default();
        passing.iter().for_each(|&value| sum.change(value, false));
        sum.change(1.5, false);
        assert!(sum.value().is_some_and(f64::is_nan));
        passing.iter().for_each(|&value| sum.change(value, true));
        assert_eq!(sum.value(), Some(1.5));
    }
}
