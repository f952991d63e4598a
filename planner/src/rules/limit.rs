//! Merges limits and moves them towards the scans.

use vaterite_algebra::{Join, JoinKind, Limit, NodeId, Project, Quantifier, SetKind, SetOperation, Side};
use vaterite_metadata::{Bound, MaxRows};

use super::{Offer, pair};
use crate::effects::may_be_endless;
use crate::{Convention, Match, Operand, Result, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("LimitRemove", Operand::of::<Limit>(), |found| Ok(Some(found.input(0, 0)))).matches(|found| {
            let limit = found.operator::<Limit>(0)?;
            let input = found.input(0, 0);
            // A stream can keep the first rows of a sort, but not all.
            if found.convention == Convention::STREAM && limit.fetch.is_some() {
                return Ok(false);
            }
            // Once it has its rows, it ends an input that would go on looking for more.
            let is_idle = |fetch| Ok(has_at_most(found, input, fetch)? && !may_be_endless(found.plan(), input));
            if limit.offset > 0 { Ok(false) } else { limit.fetch.map_or(Ok(true), is_idle) }
        }),
        Rule::new("LimitMerge", pair::<Limit, Limit>(), |found| {
            let (outer, inner) = (found.operator::<Limit>(0)?, found.operator::<Limit>(1)?);
            let merged = Limit::new(
                inner.offset.saturating_add(outer.offset),
                inner.fetch.map(|rows| outer.apply(rows)).or(outer.fetch),
            );
            Ok(Some(found.plan().add(merged, found.inputs(1))?))
        }),
        Rule::new("LimitProjectTranspose", pair::<Limit, Project>(), |found| {
            found.over(1, &[found.over(0, found.inputs(1))?]).map(Some)
        }),
        Rule::new("LimitUnionTranspose", pair::<Limit, SetOperation>(), |found| {
            let operation = found.operator::<SetOperation>(1)?;
            copy_below(found, |_| (operation.kind, operation.quantifier) == (SetKind::Union, Quantifier::All))
        }),
        // Each preserved row yields at least one row. In a full join, the rows cut off would leave the other side unmatched.
        Rule::new("LimitJoinTranspose", pair::<Limit, Join>(), |found| {
            let kind = found.operator::<Join>(1)?.kind;
            copy_below(found, |position| kind != JoinKind::Full && kind.preserves([Side::Left, Side::Right][position]))
        }),
    ]
}

fn has_at_most(found: &Match<'_>, node: NodeId, rows: u64) -> Result<bool> {
    Ok(found.query().get(MaxRows, node)? <= Bound::AtMost(rows))
}

/// The limit stays, and the inputs get one without the offset, which would skip rows twice.
fn copy_below(found: &Match<'_>, is_limited: impl Fn(usize) -> bool) -> Offer {
    /// Past this, a bound is unknown, and the copy would be made again and again.
    const MOST_ROWS: u64 = 1 << 50;
    let limit = found.operator::<Limit>(0)?;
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
