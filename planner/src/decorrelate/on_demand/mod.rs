//! Keeps the parts of a subquery that read nothing from outside from failing, while no outer row needs them.
//!
//! Such a part becomes the input of a join, and runs whatever the other input has. So it gets a [`HoldError`].
//!
//! | The outer rows | Its [`Need`] | Cost, as long as nothing fails |
//! |---|---|---|
//! | Are the same on a second run | `Rows`: the outer rows that pass the guard | None |
//! | May differ, are correlated, may not end, or are a stream | `Flag`: they pass a [`RaiseError`] | The join stays above them |
//!
//! An engine that holds no errors gets neither operator: see `gates`.

mod gates;
mod parts;

use vaterite_algebra::{ColumnSet, DataType, ExprId, Hints, HoldError, JoinKind, Need, Node, NodeId, Plan, RaiseError};
use vaterite_metadata::{AtLeast, MinRows};

pub(super) use self::gates::{with_gates, with_outer_rows};
use self::parts::Parts;
use super::guards::Guard;
use super::lateral::guarded_join;
use super::twice::{can_replay, guarded_rows};
use crate::effects::{any_node, is_fence, may_be_endless};
use crate::rewrite::{extended, filtered, rewrite_top_down};
use crate::stream::will_be_stream;
use crate::{Context, Convention, Result};

/// A [`guarded_join`] with the subquery `right`, none of which fails unless some left row passes the `guard`.
pub(super) fn join(
    context: &Context<'_>,
    kind: JoinKind,
    [left, right]: [NodeId; 2],
    condition: ExprId,
    guard: Guard,
) -> Result<NodeId> {
    let plan = context.plan();
    let parts = Parts::of(context, kind, [left, right], condition)?;
    let is_sure = || context.query().get(MinRows, left).map(|rows| guard.is_none() && rows > AtLeast(0));
    let need = if parts.is_empty() || is_sure()? { None } else { need_of(context, left, guard)? };
    let Some(need) = need else { return guarded_join(context, kind, [left, right], condition, guard) };

    let right = parts.held(need)?;
    // The rows that fail the guard stay, also if the subquery ends without its one row.
    let padding = if kind == JoinKind::Inner { JoinKind::Left } else { kind };
    let kind = if guard.is_some() { padding } else { kind };
    let Need::Flag(flag) = need else { return guarded_join(context, kind, [left, right], condition, guard) };

    let flagged = extended(plan, left, vec![(flag, guard.unwrap_or(plan.literal(true)))])?;
    let left = plan.add(RaiseError::over(flagged, flag), &[flagged])?;
    if will_be_stream(context, left) || will_be_stream(context, right) {
        return guarded_join(context, kind, [left, right], condition, guard);
    }
    // A batch join need not read the left rows that it would drop. So it keeps all, and no filter may change that.
    let mark = (kind == JoinKind::Semi).then(|| plan.new_column("matched", DataType::Boolean));
    let all_rows = guarded_join(context, mark.map_or(padding, JoinKind::Mark), [left, right], condition, guard)?;
    let fenced = plan.build_on(all_rows).hint(Hints::default())?.node();
    filtered(plan, fenced, mark.map(|mark| plan.reference(mark)))
}

/// The batch plan at `root`, without the holds that were made for a join of streams. Rules have since removed those streams.
pub(crate) fn without_unfenced_holds(plan: &Plan, root: NodeId) -> Result<NodeId> {
    rewrite_top_down(plan, root, &mut |id| {
        let Some(&HoldError { need: Need::Flag(flag), .. }) = plan.node(id).operator() else { return Ok(None) };
        let raises_it = |node: &Node| node.operator::<RaiseError>().is_some_and(|raise| raise.flag == flag);
        Ok(any_node(plan, root, |node| !is_fence(node), raises_it).then(|| plan.node(id).inputs()[0]))
    })
}

/// It is `None` if the subquery is to run as it is.
fn need_of(context: &Context<'_>, left: NodeId, guard: Guard) -> Result<Option<Need>> {
    let plan = context.plan();
    if !context.strategies.hold_errors {
        return Ok(gates::outer_rows(context, left, guard)?.map(Need::Rows));
    }
    let rows = guarded_rows(context, left, guard, &ColumnSet::new())?;
    let is_whole_query = context.convention == Convention::BATCH && plan.node(rows).outer_columns().is_empty();
    // A limit may end the query on rows that fail the guard, while the search for one that passes goes on.
    let may_not_end = guard.is_some() && may_be_endless(plan, rows);
    Ok(Some(match is_whole_query && !may_not_end && can_replay(plan, rows) {
        true => Need::Rows(rows),
        false => Need::Flag(plan.new_column("needed", DataType::Boolean)),
    }))
}
