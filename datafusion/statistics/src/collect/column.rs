//! Measuring one column: totals over all rows, and a distribution that leans on the sample.

use std::cmp::Reverse;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::{filter, sort};
use arrow::datatypes::DataType;
use hashbrown::{HashMap, HashSet};
use vaterite_algebra::Value;
use vaterite_bridge::{types, value_bytes};

use super::distinct::Distinct;
use crate::Result;
use crate::engine::kernels::{Accumulator, MaxAccumulator, MinAccumulator, ScalarValue};
use crate::hashing::{self, NULL};
use crate::record::Measures;

/// A column with no more values than this has all of them listed, so that a rare one is estimated exactly.
const MOST_LISTED_VALUES: usize = 256;
/// As many as PostgreSQL keeps, of common values and of buckets.
const MOST_COMMON_VALUES: usize = 100;
const BUCKETS: usize = 100;
/// A value is common if it has this many times the rows of the average one.
const COMMON_FACTOR: f64 = 1.25;
/// Among the many values of a sample, some lie three standard deviations above the mean by chance.
const SIGNIFICANT_DEVIATIONS: f64 = 4.0;

/// What is gathered of a column during the pass.
pub(super) struct ColumnProfile {
    /// The type of its values, which for a dictionary is not its own.
    data_type: DataType,
    nulls: u64,
    bytes: u64,
    distinct: Distinct,
    /// Only for types that the algebra can order.
    extremes: Option<(MinAccumulator, MaxAccumulator)>,
    /// Every value by its hash, until there are too many.
    listed: Option<HashMap<u64, ScalarValue>>,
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
    value: ScalarValue,
    rows: u64,
}

impl ColumnProfile {
    pub(super) fn new(data_type: &DataType) -> Result<Self> {
        use vaterite_algebra::DataType::{Null, Other};
        let data_type = if let DataType::Dictionary(_, values) = data_type { values } else { data_type };
        let extremes = match types::from_arrow(data_type) {
            Null | Other(_) => None,
            _ => Some((MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?)),
        };
        let listed = (!data_type.is_nested()).then(HashMap::new);
        Ok(Self { data_type: data_type.clone(), nulls: 0, bytes: 0, distinct: Distinct::new(), extremes, listed })
    }

    /// `array` is no dictionary, and `hashes` are its own.
    pub(super) fn add(&mut self, array: &ArrayRef, hashes: &[u64]) -> Result<()> {
        self.nulls += array.logical_null_count() as u64;
        self.bytes += value_bytes(array) as u64;
        if let Some((min, max)) = &mut self.extremes {
            min.update_batch(std::slice::from_ref(array))?;
            max.update_batch(std::slice::from_ref(array))?;
        }
        self.distinct.add(hashes)?;
        match (&mut self.listed, self.distinct.exact().map(HashMap::len)) {
            (Some(listed), Some(count)) if count == listed.len() => {}
            (Some(listed), Some(..=MOST_LISTED_VALUES)) => {
                for (row, &hash) in hashes.iter().enumerate() {
                    if hash != NULL && !listed.contains_key(&hash) {
                        listed.insert(hash, ScalarValue::try_from_array(array, row)?);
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
        let distinct = self.distinct.count()?.min(filled);
        let mut common = match (self.listed.take(), self.distinct.exact()) {
            (Some(listed), Some(counts)) => {
                listed.into_iter().map(|(hash, value)| Common { hash, value, rows: counts[&hash] }).collect()
            }
            _ if self.data_type.is_nested() => Vec::new(),
            _ => self.most_common(&sample, &hashes, rows, filled as f64 / distinct as f64)?,
        };
        common.sort_unstable_by_key(|common| (Reverse(common.rows), common.hash));

        let (min, max, histogram) = match &mut self.extremes {
            Some((min, max)) => {
                let min = min.evaluate()?;
                let max = max.evaluate()?;
                let histogram = histogram(&sample, &hashes, &common, [&min, &max])?;
                (min, max, histogram)
            }
            // Not every nested type has a NULL of its own, and none has values to keep.
            None if self.data_type.is_nested() => (ScalarValue::Null, ScalarValue::Null, Vec::new()),
            None => (ScalarValue::try_new_null(&self.data_type)?, ScalarValue::try_new_null(&self.data_type)?, vec![]),
        };
        let place = |scalar| Value::as_f64(&types::from_scalar(scalar));
        let range = place(&min).zip(place(&max));
        let common_counts = common.iter().map(|common| common.rows).collect();
        let values = [min, max].into_iter().chain(common.into_iter().map(|common| common.value)).chain(histogram);
        let measures = Measures { nulls: self.nulls, distinct, bytes: self.bytes, common_counts };
        Ok(ColumnSummary { measures, values: ScalarValue::iter_to_array(values)?, range })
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
        let common =
            |(Reverse(rows), hash, row)| Ok(Common { hash, value: ScalarValue::try_from_array(sample, row)?, rows });
        found.into_iter().take(MOST_COMMON_VALUES).map(common).collect()
    }
}

/// Bounds with equally many of the sampled values that are not common between them.
fn histogram(
    sample: &ArrayRef,
    hashes: &[u64],
    common: &[Common],
    extremes: [&ScalarValue; 2],
) -> Result<Vec<ScalarValue>> {
    let left_out: HashSet<u64> = common.iter().map(|common| common.hash).chain([NULL]).collect();
    let remains: BooleanArray = hashes.iter().map(|hash| Some(!left_out.contains(hash))).collect();
    let sorted = sort(&filter(sample, &remains)?, None)?;
    let Some(last) = sorted.len().checked_sub(1).filter(|&last| last > 0) else { return Ok(Vec::new()) };
    let buckets = BUCKETS.min(last);
    let bounds = (0..=buckets).map(|bound| ScalarValue::try_from_array(&sorted, bound * last / buckets));
    let mut bounds = bounds.collect::<Result<Vec<_>, _>>()?;
    // The sample seldom holds the extremes.
    for (end, extreme) in [0, buckets].into_iter().zip(extremes) {
        if common.iter().all(|common| common.value != *extreme) {
            bounds[end] = extreme.clone();
        }
    }
    Ok(bounds)
}
