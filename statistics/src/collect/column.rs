//! Measuring one column: totals over all rows, and a distribution that leans on the sample.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeStringArray, PrimitiveArray, StringArray, StringViewArray,
    new_null_array,
};
use arrow::compute::{self, concat, filter, sort};
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use arrow::downcast_primitive_array;
use hashbrown::{HashMap, HashSet};
use vaterite_algebra::Value;

use super::distinct::Distinct;
use super::rows::copy_rows;
use crate::Result;
use crate::hashing::{self, Family, NULL};
use crate::record::{EXTREMES, Measures};
use crate::types::{self, value_bytes};

/// A column with no more values than this has all of them listed, so that a rare one is estimated exactly.
const MOST_LISTED_VALUES: usize = 256;
/// As many as PostgreSQL keeps, of common values and of buckets.
const MOST_COMMON_VALUES: usize = 100;
const BUCKETS: usize = 100;
/// A value is common if it has this many times the rows of the average one.
const COMMON_FACTOR: f64 = 1.25;
/// Among the many values of a sample, some lie three standard deviations above the mean by chance.
const SIGNIFICANT_DEVIATIONS: f64 = 4.0;

/// A column is skewed if its self-join has this many times the rows that equally common values would give.
const LEAST_SKEW: f64 = 1.5;
/// Fewer pairs of equal values in a sample may be chance.
const LEAST_SAMPLED_PAIRS: f64 = 20.0;

/// What is gathered of a column during the pass.
pub(super) struct ColumnProfile {
    /// The type of its values, which for a dictionary is not its own.
    data_type: DataType,
    nulls: u64,
    bytes: u64,
    distinct: Distinct,
    /// The least and the greatest value, for types that the algebra can order.
    extremes: Option<ArrayRef>,
    /// Every value by its hash, until there are too many.
    listed: Option<HashMap<u64, ArrayRef>>,
}

pub(super) struct ColumnSummary {
    pub(super) measures: Measures,
    /// As a record holds them.
    pub(super) values: ArrayRef,
    /// The extremes on a number line.
    pub(super) range: Option<(f64, f64)>,
}

struct Common {
    hash: u64,
    value: ArrayRef,
    rows: u64,
}

impl ColumnProfile {
    pub(super) fn new(data_type: &DataType) -> Self {
        use vaterite_algebra::DataType::{Null, Other};
        let data_type = if let DataType::Dictionary(_, values) = data_type { values } else { data_type };
        let extremes = match types::from_arrow(data_type) {
            Null | Other(_) => None,
            _ => Some(new_null_array(data_type, EXTREMES)),
        };
        let listed = (!data_type.is_nested()).then(HashMap::new);
        Self { data_type: data_type.clone(), nulls: 0, bytes: 0, distinct: Distinct::new(), extremes, listed }
    }

    /// `array` is no dictionary, and `hashes` are its own.
    pub(super) fn add(&mut self, array: &ArrayRef, hashes: &[u64]) -> Result<()> {
        self.nulls += array.logical_null_count() as u64;
        self.bytes += value_bytes(array) as u64;
        if let Some(so_far) = &mut self.extremes {
            *so_far = extremes(&concat(&[so_far, &extremes(array)])?);
        }
        self.distinct.add(hashes);
        match (&mut self.listed, self.distinct.exact().map(HashMap::len)) {
            (Some(listed), Some(count)) if count == listed.len() => {}
            (Some(listed), Some(..=MOST_LISTED_VALUES)) => {
                for (row, &hash) in hashes.iter().enumerate() {
                    if hash != NULL && !listed.contains_key(&hash) {
                        listed.insert(hash, copy_rows(array, [row])?);
                    }
                }
            }
            _ => self.listed = None,
        }
        Ok(())
    }

    pub(super) fn finish(mut self, rows: u64, sample: &ArrayRef) -> Result<ColumnSummary> {
        let sample = hashing::unpacked(sample)?;
        let filled = rows - self.nulls;
        let hashes = hashing::of_column(&sample)?;
        let distinct = self.distinct.count().min(filled);
        let mut common = match (self.listed.take(), self.distinct.exact()) {
            (Some(listed), Some(counts)) => {
                listed.into_iter().map(|(hash, value)| Common { hash, value, rows: counts[&hash] }).collect()
            }
            _ if self.data_type.is_nested() => Vec::new(),
            _ => self.most_common(&sample, &hashes, rows, filled as f64 / distinct as f64)?,
        };
        common.sort_unstable_by_key(|common| (Reverse(common.rows), common.hash));

        let (extremes, histogram) = match &self.extremes {
            Some(extremes) => (extremes.clone(), histogram(&sample, &hashes, &common, extremes)?),
            // Not every nested type has a NULL of its own, and none has values to keep.
            None if self.data_type.is_nested() => (new_null_array(&DataType::Null, EXTREMES), Vec::new()),
            None => (new_null_array(&self.data_type, EXTREMES), Vec::new()),
        };
        let places: Vec<f64> = types::values_of(&extremes).iter().flatten().filter_map(Value::as_f64).collect();
        let range = <[f64; 2]>::try_from(places).ok().map(Into::into);
        let measures = Measures {
            nulls: self.nulls,
            distinct,
            bytes: self.bytes,
            common_counts: common.iter().map(|common| common.rows).collect(),
            is_skewed: self.is_skewed(&hashes, filled),
        };
        let parts = [&extremes].into_iter().chain(common.iter().map(|common| &common.value)).chain(&histogram);
        let values = concat(&parts.map(|part| &**part).collect::<Vec<_>>())?;
        Ok(ColumnSummary { measures, values, range })
    }

    fn is_skewed(&self, sampled: &[u64], filled: u64) -> bool {
        if matches!(Family::of(&self.data_type), Family::Only(_)) {
            return false;
        }
        let filled = filled as f64;
        let self_join = match self.distinct.exact() {
            Some(counts) => counts.values().map(|&rows| u128::from(rows).pow(2)).sum::<u128>() as f64,
            None => {
                let mut values: Vec<u64> = sampled.iter().copied().filter(|&hash| hash != NULL).collect();
                values.sort_unstable();
                let pairs_among = |rows: f64| rows * (rows - 1.0) / 2.0;
                let equal: f64 = values.chunk_by(u64::eq).map(|run| pairs_among(run.len() as f64)).sum();
                let equal_share =
                    if equal < LEAST_SAMPLED_PAIRS { 0.0 } else { equal / pairs_among(values.len() as f64) };
                filled + 2.0 * equal_share * pairs_among(filled)
            }
        };
        self_join * self.distinct.count() as f64 > LEAST_SKEW * filled * filled
    }

    /// The sampled values that clearly have more than `average` rows.
    fn most_common(&self, sample: &ArrayRef, hashes: &[u64], rows: u64, average: f64) -> Result<Vec<Common>> {
        let mut seen: HashMap<u64, (usize, f64)> = HashMap::new();
        for (row, &hash) in hashes.iter().enumerate().filter(|&(_, &hash)| hash != NULL) {
            seen.entry(hash).or_insert((row, 0.0)).1 += 1.0;
        }
        let rows_per_sampled = rows as f64 / hashes.len() as f64;
        let expected = average / rows_per_sampled;
        let significant = expected + SIGNIFICANT_DEVIATIONS * (expected.sqrt() + 1.0);
        let mut found = Vec::new();
        for (hash, (row, sampled)) in seen {
            let count = match self.distinct.exact() {
                Some(counts) => counts.get(&hash).copied(),
                None => (sampled > significant).then_some((sampled * rows_per_sampled) as u64),
            };
            found.extend(count.filter(|&it| it as f64 > COMMON_FACTOR * average).map(|it| (Reverse(it), hash, row)));
        }
        found.sort_unstable();
        let common = |(Reverse(rows), hash, row)| Ok(Common { hash, value: copy_rows(sample, [row])?, rows });
        found.into_iter().take(MOST_COMMON_VALUES).map(common).collect()
    }
}

/// The least and the greatest value, or two NULLs.
fn extremes(array: &ArrayRef) -> ArrayRef {
    fn of_primitive<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>) -> ArrayRef {
        let both: PrimitiveArray<T> = [compute::min(values), compute::max(values)].into_iter().collect();
        Arc::new(both.with_data_type(values.data_type().clone()))
    }
    downcast_primitive_array! {
        array => of_primitive(array),
        DataType::Boolean => {
            let values = array.as_boolean();
            Arc::new(BooleanArray::from(vec![compute::min_boolean(values), compute::max_boolean(values)]))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Arc::new(StringArray::from(vec![compute::min_string(values), compute::max_string(values)]))
        }
        DataType::LargeUtf8 => {
            let values = array.as_string::<i64>();
            Arc::new(LargeStringArray::from(vec![compute::min_string(values), compute::max_string(values)]))
        }
        DataType::Utf8View => {
            let values = array.as_string_view();
            Arc::new(StringViewArray::from(vec![compute::min_string_view(values), compute::max_string_view(values)]))
        }
        other => new_null_array(other, EXTREMES)
    }
}

/// Bounds with equally many of the sampled values that are not common between them.
fn histogram(sample: &ArrayRef, hashes: &[u64], common: &[Common], extremes: &ArrayRef) -> Result<Vec<ArrayRef>> {
    let left_out: HashSet<u64> = common.iter().map(|common| common.hash).chain([NULL]).collect();
    let remains: BooleanArray = hashes.iter().map(|hash| Some(!left_out.contains(hash))).collect();
    let sorted = sort(&filter(sample, &remains)?, None)?;
    let Some(last) = sorted.len().checked_sub(1).filter(|&last| last > 0) else { return Ok(Vec::new()) };
    let buckets = BUCKETS.min(last);
    let bounds = (0..=buckets).map(|bound| copy_rows(&sorted, [bound * last / buckets]));
    let mut bounds = bounds.collect::<Result<Vec<_>>>()?;
    // The sample seldom holds the extremes.
    for (extreme, (end, hash)) in [0, buckets].into_iter().zip(hashing::of_column(extremes)?).enumerate() {
        if !left_out.contains(&hash) {
            bounds[end] = copy_rows(extremes, [extreme])?;
        }
    }
    Ok(bounds)
}
