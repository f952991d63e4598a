//! Inequalities between two relations, counted on all pairs of their sampled rows without making those.

use std::sync::Arc;

use vaterite_algebra::{ColumnSet, ExprId, NodeId, Plan};

use super::Sampled;
use super::view::View;
use crate::{Call, Estimate, Kind, Result, RowCount, Source};

/// The rows of each side at first. Their pairs show all but the narrowest bands.
const FIRST_ROWS: usize = 1024;
/// With fewer hits, the whole samples are paired.
const ENOUGH_HITS: f64 = 50.0;

/// `left < right + offset`, or what follows if the sides are turned around.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inequality {
    /// Over the left input, and over the right.
    pub(crate) operands: [ExprId; 2],
    /// A constant, and its sign.
    pub(crate) offset: Option<(ExprId, f64)>,
    pub(crate) left_is_less: bool,
    pub(crate) allows_equal: bool,
}

/// The pairs that satisfy the inequalities.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PairCount {
    /// The sampled rows of each side.
    rows: [usize; 2],
    hits: f64,
    /// Those of the hits that pair a stored row with itself.
    own_hits: f64,
}

/// A share of pairs, and whether a few rows that were not sampled could change it much.
pub(crate) struct PairShare {
    pub(crate) share: Estimate,
    pub(crate) is_doubtful: bool,
}

/// The share of the pairs from two `sources` that satisfy one or two inequalities, which come from `conjuncts`.
pub(crate) fn sampled_pairs<K: Kind>(
    call: &Call<'_, K>,
    sources: [NodeId; 2],
    conjuncts: &[ExprId],
    inequalities: &[Inequality],
) -> Result<Option<PairShare>> {
    let plan = call.plan();
    let [Some(left), Some(right)] = [uniform_view(call, sources[0])?, uniform_view(call, sources[1])?] else {
        return Ok(None);
    };
    let views = [&*left, &*right];
    let identity = |side: usize| {
        let mut read = ColumnSet::new();
        for inequality in inequalities {
            read.extend(plan.expr(views[side].expanded(plan, inequality.operands[side])?).columns());
        }
        Some((views[side].passing().clone(), views[side].column_paths(&read)?))
    };
    let Some(identities) = identity(0).zip(identity(1)) else { return Ok(None) };
    let counted = call.query().sample_cache().pairs.get_or((conjuncts.to_vec(), identities.into()), |_| {
        let first = count_pairs(plan, views, inequalities, FIRST_ROWS)?;
        if first.hits - first.own_hits >= ENOUGH_HITS {
            Some(first)
        } else {
            count_pairs(plan, views, inequalities, usize::MAX)
        }
    });
    let Some(PairCount { rows: [left_rows, right_rows], hits, own_hits }) = counted else { return Ok(None) };
    // A row meets itself once among the pairs of a sample, as among the far more pairs of its table.
    let sampled_share = (left_rows as f64 / call.get(RowCount, sources[0])?.value().unwrap_or(f64::MAX)).min(1.0);
    let hits = hits - own_hits + own_hits * sampled_share;
    let share = Estimate::new(hits.max(0.5) / (left_rows as f64 * right_rows as f64), Source::Sample);
    Ok(Some(PairShare { share, is_doubtful: hits < ENOUGH_HITS && views.iter().any(|view| view.coverage() < 1.0) }))
}

/// The values of `expr` on up to `most` sampled rows of `node`, with NaN for NULL.
pub(crate) fn sampled_numbers<K: Kind>(
    call: &Call<'_, K>,
    node: NodeId,
    expr: ExprId,
    most: usize,
) -> Result<Option<Vec<f64>>> {
    Ok(uniform_view(call, node)?.and_then(|view| numbers(call.plan(), &view, expr, &first_rows(&view, most))))
}

fn uniform_view<K: Kind>(call: &Call<'_, K>, node: NodeId) -> Result<Option<Arc<View>>> {
    let view = if call.plan().has_samples() { call.get(Sampled, node)? } else { None };
    Ok(view.filter(|view| !view.is_of_blocks() && view.uniform(view.passing()).count > 0))
}

fn first_rows(view: &View, most: usize) -> Vec<u32> {
    let available = view.uniform(view.passing()).count;
    let rows = view.passing().first(available);
    // Evenly spread, as rows past the uniform sample are in the order of their table.
    rows.into_iter().step_by(available.div_ceil(most).max(1)).collect()
}

fn numbers(plan: &Plan, view: &View, expr: ExprId, rows: &[u32]) -> Option<Vec<f64>> {
    let values =
        view.on_rows(plan, expr, rows, |sample, expr, columns| sample.numbers(plan, expr, columns, rows.len()));
    values.filter(|values| values.len() == rows.len())
}

fn count_pairs(plan: &Plan, views: [&View; 2], inequalities: &[Inequality], most_rows: usize) -> Option<PairCount> {
    let rows = views.map(|view| first_rows(view, most_rows));
    // Each inequality becomes `x < y` for a left x and a right y.
    let as_less = |inequality: &Inequality| {
        let offset = match inequality.offset {
            Some((constant, sign)) => sign * numbers(plan, views[1], constant, &rows[1][..1])?[0],
            None => 0.0,
        };
        let sign = if inequality.left_is_less { 1.0 } else { -1.0 };
        let bound = |y: f64| if inequality.allows_equal { y.next_up() } else { y };
        let [xs, ys] = [0, 1].map(|side| numbers(plan, views[side], inequality.operands[side], &rows[side]));
        let xs: Vec<f64> = xs?.into_iter().map(|x| sign * x).collect();
        Some([xs, ys?.into_iter().map(|y| bound(sign * (y + offset))).collect()])
    };
    let first = as_less(inequalities.first()?)?;
    let second = inequalities.get(1).map_or_else(|| Some(first.clone()), as_less)?;
    let [left, right] =
        [0, 1].map(|side| first[side].iter().zip(&second[side]).map(|(&a, &b)| [a, b]).collect::<Vec<_>>());

    let is_one_table = Arc::ptr_eq(&views[0].root().sample, &views[1].root().sample);
    let meets_itself = |&(row, point): &(&u32, &[f64; 2])| {
        rows[1].binary_search(row).is_ok_and(|at| point[0] < right[at][0] && point[1] < right[at][1])
    };
    let own_hits = if is_one_table { rows[0].iter().zip(&left).filter(meets_itself).count() } else { 0 };
    Some(PairCount { rows: [left.len(), right.len()], own_hits: own_hits as f64, hits: dominated(left, right) as f64 })
}

/// The pairs in which the left point is below the right one in both coordinates, by a sweep with a Fenwick tree.
fn dominated(mut left: Vec<[f64; 2]>, mut right: Vec<[f64; 2]>) -> u64 {
    for points in [&mut left, &mut right] {
        points.retain(|point| !point[0].is_nan() && !point[1].is_nan());
        points.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
    }
    let mut heights: Vec<f64> = left.iter().map(|point| point[1]).collect();
    heights.sort_unstable_by(f64::total_cmp);
    let below = |height: f64| heights.partition_point(|&other| other < height);
    let mut tree = vec![0u64; heights.len() + 1];
    let mut waiting = left.iter().peekable();
    let mut pairs = 0;
    for point in &right {
        while let Some(passed) = waiting.next_if(|it| it[0] < point[0]) {
            let mut node = below(passed[1]) + 1;
            while node < tree.len() {
                tree[node] += 1;
                node += 1 << node.trailing_zeros();
            }
        }
        let mut node = below(point[1]);
        while node > 0 {
            pairs += tree[node];
            node &= node - 1;
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sweep_counts_what_a_double_loop_does() {
        let point =
            |n: u32| [f64::from(n * 7 % 11), if n.is_multiple_of(9) { f64::NAN } else { f64::from(n * 5 % 13) }];
        let left: Vec<_> = (0..40).map(point).collect();
        let right: Vec<_> = (17..70).map(point).collect();
        let below = |b: &[f64; 2]| left.iter().filter(|a| a[0] < b[0] && a[1] < b[1]).count() as u64;
        let expected: u64 = right.iter().map(below).sum();
        assert!(expected > 0);
        assert_eq!(super::dominated(left.clone(), right), expected);
    }
}
