//! How the rows of a relation are divided among its groups.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use vaterite_algebra::{ColumnSet, NodeId};

use super::overrides::is_any_column_stated;
use crate::kinds::sampled::sampled_groups;
use crate::kinds::skewed::shares_by_key;
use crate::{Call, ColumnStats, DistinctRowCount, Kind, Result, RowCount, Source};

/// A group with so many sampled rows is measured by them.
const FEWEST_SAMPLED_ROWS: usize = 4;
/// Sizes up to here are told apart exactly, and larger ones to within a few percent.
const LARGEST_EXACT_SIZE: f64 = 256.0;
/// Groups of a measured count that are not known to be heavy vary as chance makes them, but at least by a quarter.
const MOST_SHAPE: f64 = 16.0;

/// Multiples of the mean, from 1/256 to 16, each with the logarithm of its density for a shape of 1.
static RATIOS: LazyLock<[(f64, f64); 97]> = LazyLock::new(|| {
    let ratios = std::array::from_fn(|step| ((step as f64 - 64.0) / 8.0).exp2());
    ratios.map(|ratio: f64| (ratio, ratio.ln() - ratio))
});

/// The number of groups of each size.
pub(super) struct GroupSizes {
    groups: BTreeMap<u64, f64>,
    pub(super) source: Source,
}

impl GroupSizes {
    /// Those that `keys` form in `node`.
    pub(super) fn of<K: Kind>(call: &Call<'_, K>, node: NodeId, keys: &ColumnSet) -> Result<Option<Self>> {
        let rows = call.get(RowCount, node)?;
        let groups = if keys.is_empty() { rows.map(|_| 1.0) } else { call.ask(DistinctRowCount, node, keys.clone())? };
        let source = rows.source().max(groups.source());
        let Some((rows, groups)) = rows.value().zip(groups.value()).filter(|&(rows, _)| rows > 0.0) else {
            return Ok(None);
        };
        let mut sizes = Self { groups: BTreeMap::new(), source };
        let known = if keys.is_empty() { vec![rows] } else { known_sizes(call, node, keys, rows)? };
        let other_rows = rows - known.iter().sum::<f64>();
        let other_groups = (groups - known.iter().map(|size| size.min(1.0)).sum::<f64>()).max(1.0).min(other_rows);
        known.into_iter().for_each(|size| sizes.add(size, 1.0));
        if other_rows >= 1.0 {
            sizes.spread(other_rows / other_groups, other_groups);
        }
        Ok(Some(sizes))
    }

    /// A size below one stands for a group that is there with this chance.
    fn add(&mut self, size: f64, groups: f64) {
        let rounded = if size <= LARGEST_EXACT_SIZE { size } else { ((size.log2() * 16.0).round() / 16.0).exp2() };
        *self.groups.entry(rounded.round().max(1.0) as u64).or_default() += groups * size.min(1.0);
    }

    /// Adds groups whose rows beyond the first follow a gamma distribution.
    fn spread(&mut self, mean: f64, groups: f64) {
        let shape = if self.source == Source::Default { 1.0 } else { (mean - 1.0).clamp(1.0, MOST_SHAPE) };
        let densities = RATIOS.map(|(_, exponent)| (shape * exponent).exp());
        let total: f64 = densities.iter().sum();
        for ((ratio, _), density) in RATIOS.iter().zip(densities) {
            self.add(1.0 + (mean - 1.0) * ratio, groups * density / total);
        }
    }

    /// The sum of `of_size` over all groups.
    pub(super) fn sum(&self, of_size: impl Fn(f64) -> f64) -> f64 {
        self.groups.iter().map(|(&size, groups)| groups * of_size(size as f64)).sum()
    }
}

/// The rows of the groups that are known one by one.
fn known_sizes<K: Kind>(call: &Call<'_, K>, node: NodeId, keys: &ColumnSet, rows: f64) -> Result<Vec<f64>> {
    let only_key = keys.iter().next().filter(|_| keys.len() == 1);
    if !is_any_column_stated(call, node, keys)? {
        if let Some(shares) = only_key.map(|key| shares_by_key(call, node, key)).transpose()?.flatten() {
            return Ok(shares.into_iter().map(|share| share * rows).collect());
        }
        if let Some((sampled, coverage)) = sampled_groups(call, node, keys)? {
            let rows_per_sampled = rows / sampled.iter().sum::<usize>() as f64;
            let measured = sampled.into_iter().filter(|&size| coverage >= 1.0 || size >= FEWEST_SAMPLED_ROWS);
            return Ok(measured.map(|size| size as f64 * rows_per_sampled).collect());
        }
    }
    let statistics = only_key.map(|key| call.ask(ColumnStats, node, key)).transpose()?.flatten();
    Ok(statistics.iter().flat_map(|it| &it.most_common).map(|(_, share)| share * rows).collect())
}
