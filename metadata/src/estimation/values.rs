//! The share of a column's rows that hold a value, or a value in a range.

use std::cmp::Ordering;
use std::ops::Bound;

use vaterite_algebra::{ColumnStatistics, Value};

/// A lower and an upper bound on values.
pub type ValueRange<'a> = (Bound<&'a Value>, Bound<&'a Value>);

/// Also orders values of unlike types, such as a float and a decimal, if only roughly.
pub(crate) fn rough_order(a: &Value, b: &Value) -> Option<Ordering> {
    a.compare(b).or_else(|| a.as_f64()?.partial_cmp(&b.as_f64()?))
}

fn contains((low, high): ValueRange<'_>, value: &Value) -> bool {
    let passes = |bound: Bound<&Value>, side: Ordering| match bound {
        Bound::Unbounded => true,
        Bound::Included(limit) => rough_order(value, limit) != Some(side.reverse()),
        Bound::Excluded(limit) => rough_order(value, limit) == Some(side),
    };
    passes(low, Ordering::Greater) && passes(high, Ordering::Less)
}

/// The share of rows that are neither NULL nor among the most common values.
fn remainder(statistics: &ColumnStatistics) -> f64 {
    let common: f64 = statistics.most_common.iter().map(|(_, share)| share).sum();
    (1.0 - statistics.null_fraction.unwrap_or(0.0) - common).clamp(0.0, 1.0)
}

/// The share of rows that hold `value`, in a column with `distinct` values. `None` if nothing tells.
pub fn equal_fraction(statistics: &ColumnStatistics, distinct: Option<f64>, value: &Value) -> Option<f64> {
    let is_value = |other: &Value| rough_order(other, value) == Some(Ordering::Equal);
    if let Some((_, share)) = statistics.most_common.iter().find(|(other, _)| is_value(other)) {
        return Some(*share);
    }
    let is_beyond =
        |limit: &Option<Value>, side| limit.as_ref().is_some_and(|limit| rough_order(value, limit) == Some(side));
    let remainder = remainder(statistics);
    if remainder == 0.0 || is_beyond(&statistics.min, Ordering::Less) || is_beyond(&statistics.max, Ordering::Greater) {
        return Some(0.0);
    }
    Some(remainder / (distinct? - statistics.most_common.len() as f64).max(1.0))
}

/// The share of rows whose value lies in `interval`. `None` without a histogram or a least and greatest value.
pub fn range_fraction(statistics: &ColumnStatistics, interval: ValueRange<'_>) -> Option<f64> {
    let inside = statistics.most_common.iter().filter(|(value, _)| contains(interval, value));
    let common: f64 = inside.map(|(_, share)| share).sum();
    let remainder = remainder(statistics);
    if remainder == 0.0 {
        return Some(common);
    }

    let (min, max) = (statistics.min.as_ref(), statistics.max.as_ref());
    let below = |value: &Value| match &statistics.histogram[..] {
        bounds @ [_, _, ..] => {
            let bucket =
                bounds[1..bounds.len() - 1].partition_point(|bound| rough_order(bound, value) == Some(Ordering::Less));
            Some(
                (bucket as f64 + position_between(&bounds[bucket], &bounds[bucket + 1], value)?)
                    / (bounds.len() - 1) as f64,
            )
        }
        _ => position_between(min?, max?, value),
    };
    // Interpolation takes values for points, so each value in range gets its own share on top.
    let one_value = |value| {
        let is_common =
            statistics.most_common.iter().any(|(other, _)| rough_order(other, value) == Some(Ordering::Equal));
        let distinct = statistics.distinct.or_else(|| values_between(min?, max?));
        if is_common { 0.0 } else { equal_fraction(statistics, distinct, value).unwrap_or(0.0) / remainder }
    };
    let up_to = |value, is_included: bool| {
        let (below, own) = (below(value)?, one_value(value));
        Some(below * (1.0 - own) + if is_included { own } else { 0.0 })
    };
    let start = match interval.0 {
        Bound::Unbounded => 0.0,
        Bound::Included(value) => up_to(value, false)?,
        Bound::Excluded(value) => up_to(value, true)?,
    };
    let end = match interval.1 {
        Bound::Unbounded => 1.0,
        Bound::Included(value) => up_to(value, true)?,
        Bound::Excluded(value) => up_to(value, false)?,
    };
    // The extremes occur for certain.
    let extreme = [min, max].into_iter().flatten().filter(|value| contains(interval, value)).map(one_value);
    Some((common + remainder * extreme.fold((end - start).max(0.0), f64::max)).min(1.0))
}

/// The share of rows that pass several tests whose `shares` are guessed.
///
/// Their errors would multiply, and too low an estimate does the most harm. So only the least counts in full, the next
/// by its square root, the next by its fourth root, and so on, as in SQL Server.
pub fn guesses_together(shares: &mut [f64]) -> f64 {
    shares.sort_unstable_by(f64::total_cmp);
    shares.iter().rfold(1.0, |later: f64, share| share * later.sqrt())
}

/// How many values of a discrete type lie from `min` to `max`.
pub(crate) fn values_between(min: &Value, max: &Value) -> Option<f64> {
    let span = match (min, max) {
        (Value::Integer(min), Value::Integer(max)) => *max as f64 - *min as f64,
        (Value::Decimal { unscaled: min, scale }, Value::Decimal { unscaled: max, scale: same }) if scale == same => {
            *max as f64 - *min as f64
        }
        (Value::Date(min), Value::Date(max)) => f64::from(*max) - f64::from(*min),
        _ => return (min == max).then_some(1.0),
    };
    Some(span.max(0.0) + 1.0)
}

/// Where `value` lies between `low` and `high`, from 0 to 1.
fn position_between(low: &Value, high: &Value, value: &Value) -> Option<f64> {
    if rough_order(value, low)?.is_le() {
        return Some(0.0);
    }
    if rough_order(value, high)?.is_ge() {
        return Some(1.0);
    }
    let [low, high, value] = match (low, high, value) {
        (Value::Text(low), Value::Text(high), Value::Text(value)) => {
            let shared = low.bytes().zip(high.bytes()).take_while(|(a, b)| a == b).count();
            [low, high, value].map(|text| {
                text.bytes().skip(shared).take(6).rev().fold(0.0, |rest, byte| (rest + f64::from(byte)) / 256.0)
            })
        }
        _ => [low.as_f64()?, high.as_f64()?, value.as_f64()?],
    };
    // Halved, so that the widest ranges do not overflow.
    let position = (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
    Some(if position.is_nan() { 0.5 } else { position.clamp(0.0, 1.0) })
}
