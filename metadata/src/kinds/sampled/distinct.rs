//! Distinct counts and the sizes of groups, from how often values repeat in a sample.

use vaterite_algebra::{ColumnSet, NodeId, Plan};

use super::Sampled;
use super::cache::{Coded, PerRow};
use super::view::{View, follow_all};
use crate::estimation::Repeats;
use crate::kinds::support::overrides::is_any_column_stated;
use crate::{Call, DistinctRowCount, Estimate, Kind, Result, Source};

/// Spreads the codes of the columns so far over all bits.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Corrects `prior`, which takes columns and predicates as independent, if the node has a view.
#[inline]
pub(crate) fn refine_distinct(call: &Call<'_, DistinctRowCount>, prior: Estimate) -> Result<Estimate> {
    if call.plan().has_samples() { from_repeats(call, prior) } else { Ok(prior) }
}

fn from_repeats(call: &Call<'_, DistinctRowCount>, prior: Estimate) -> Result<Estimate> {
    let (Some(view), Some(expected)) = (call.get(Sampled, call.node())?, prior.value()) else { return Ok(prior) };
    let plan = call.plan();
    let Some(keys) = coded(plan, &view, &call.args()) else { return Ok(prior) };
    let sampled = view.uniform(view.passing());
    if sampled.count == 0 || is_any_column_stated(call, call.node(), &call.args())? {
        return Ok(prior);
    }
    let count = |(keys, ..): &(Vec<Coded>, _, _)| {
        Some(Repeats::count(combinations(plan, &view, keys, &view.passing().first(sampled.count))?))
    };
    let key = (keys, view.passing().clone(), sampled.count);
    let Some(repeats) = call.query().sample_cache().repeats.get_or(key, count) else { return Ok(prior) };
    // Correlation and skew only ever lower the count, so the prior is a ceiling unless the sample refutes it.
    let ceiling = expected.max(repeats.blend_at_least(sampled.coverage, expected));
    Ok(Estimate::new(repeats.blend(sampled.coverage, expected).min(ceiling), Source::Sample))
}

/// The sampled rows of each group that `columns` form in `node`, and the share of its table that was sampled.
pub(crate) fn sampled_groups<K: Kind>(
    call: &Call<'_, K>,
    node: NodeId,
    columns: &ColumnSet,
) -> Result<Option<(Vec<usize>, f64)>> {
    let plan = call.plan();
    let Some(view) = plan.has_samples().then(|| call.get(Sampled, node)).transpose()?.flatten() else {
        return Ok(None);
    };
    let rows = view.passing().first(view.count(view.passing()));
    Ok(coded(plan, &view, columns).and_then(|keys| combinations(plan, &view, &keys, &rows)).map(|mut groups| {
        groups.sort_unstable();
        (groups.chunk_by(u64::eq).map(<[u64]>::len).collect(), view.coverage())
    }))
}

fn coded(plan: &Plan, view: &View, columns: &ColumnSet) -> Option<Vec<Coded>> {
    let coded = |column| {
        let expr = view.expanded(plan, plan.reference(column))?;
        let Some(stored) = plan.widened_column(expr) else {
            return Some(Coded::Expression(expr, view.column_paths(plan.expr(expr).columns())?));
        };
        let (member, position) = view.find(stored)?;
        Some(Coded::Column(member.path.clone(), PerRow(member.sample.codes(position)?)))
    };
    if columns.is_empty() || view.is_of_blocks() { None } else { columns.iter().map(coded).collect() }
}

/// For each of `rows`, a number that is equal where all `keys` are. It is as small as their codes allow.
fn combinations(plan: &Plan, view: &View, keys: &[Coded], rows: &[u32]) -> Option<Vec<u64>> {
    let mixed = |all: u64, next: u64| all.wrapping_mul(MIXER).rotate_left(32) ^ next;
    let mut combined = vec![0u64; rows.len()];
    let mut range = Some(1u64);
    let mut reached = (&[][..], rows.to_vec());
    for key in keys {
        match key {
            Coded::Column(path, PerRow(codes)) => {
                if reached.0 != *path {
                    reached = (path, follow_all(path, rows.to_vec()));
                }
                let own: Vec<u32> =
                    reached.1.iter().map(|&row| codes.get(row as usize).copied().unwrap_or(0)).collect();
                let radix = u64::from(own.iter().copied().fold(0, u32::max)) + 1;
                range = range.and_then(|range| range.checked_mul(radix));
                let pairs = combined.iter_mut().zip(own);
                match range {
                    Some(_) => pairs.for_each(|(all, code)| *all = *all * radix + u64::from(code)),
                    None => pairs.for_each(|(all, code)| *all = mixed(*all, code.into())),
                }
            }
            &Coded::Expression(expr, _) => {
                let hashes = view.on_rows(plan, expr, rows, |sample, expr, columns| {
                    sample.hashes(plan, expr, columns, rows.len())
                })?;
                combined.iter_mut().zip(hashes).for_each(|(all, hash)| *all = mixed(*all, hash));
                range = None;
            }
        }
    }
    Some(combined)
}
