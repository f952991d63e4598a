//! Merges limits and moves them towards the scans.

use vaterite_algebra::{Join, JoinKind, Limit, NodeId, Project, Quantifier, SetKind, SetOperation, Side};
use vaterite_metadata::{Bound, MaxRows};

use super::Offer;
use crate::effects::may_be_endless;
use crate::{Convention, Match, Result, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::of("LimitRemove", |found, limit| Ok(is_idle(found, limit)?.then(|| found.input(0, 0)))),
        Rule::of_pair("LimitMerge", |found, outer: &Limit, inner: &Limit| {
            let merged = Limit::new(
                inner.offset.saturating_add(outer.offset),
                inner.fetch.map(|rows| outer.apply(rows)).or(outer.fetch),
            );
            Ok(Some(found.plan().add(merged, found.inputs(1))?))
        }),
        Rule::of_pair("LimitProjectTranspose", |found, _: &Limit, _: &Project| {
            found.over(1, &[found.over(0, found.inputs(1))?]).map(Some)
        }),
        Rule::of_pair("LimitUnionTranspose", |found, limit, operation: &SetOperation| {
            copy_below(found, limit, |_| (operation.kind, operation.quantifier) == (SetKind::Union, Quantifier::All))
        }),
        // Each preserved row yields at least one row. In a full join, the rows cut off would leave the other side unmatched.
        Rule::of_pair("LimitJoinTranspose", |found, limit, &Join { kind, .. }| {
            copy_below(found, limit, |position| {
                kind != JoinKind::Full && kind.preserves([Side::Left, Side::Right][position])
            })
        }),
    ]
}

fn is_idle(found: &Match<'_>, limit: &Limit) -> Result<bool> {
    let input = found.input(0, 0);
    match limit.fetch {
        _ if limit.offset > 0 => Ok(false),
        None => Ok(true),
        // A stream can keep the first rows of a sort, but not all.
        Some(_) if found.convention == Convention::STREAM => Ok(false),
        // Once it has its rows, it ends an input that would go on looking for more.
        Some(fetch) => Ok(has_at_most(found, input, fetch)? && !may_be_endless(found.plan(), input)),
    }
}

fn has_at_most(found: &Match<'_>, node: NodeId, rows: u64) -> Result<bool> {
    Ok(found.query().get(MaxRows, node)? <= Bound::AtMost(rows))
}

/// The limit stays, and the inputs get one without the offset, which would skip rows twice.
fn copy_below(found: &Match<'_>, limit: &Limit, is_limited: impl Fn(usize) -> bool) -> Offer {
    /// Past this, a bound is unknown, and the copy would be made again and again.
    const MOST_ROWS: u64 = 1 << 50;
    let Some(rows) = limit.fetch.map(|fetch| fetch.saturating_add(limit.offset)).filter(|&rows| rows <= MOST_ROWS)
    else {
        return Ok(None);
    };
    let mut inputs = found.inputs(1).to_vec();
    for (position, input) in inputs.iter_mut().enumerate() {
        if is_limited(position) && !has_at_most(found, *input, rows)? {
            *input = found.plan().add(Limit::new(0, Some(rows)), &[*input])?;
        }
    }
    found.over(0, &[found.over(1, &inputs)?]).map(Some)
}
