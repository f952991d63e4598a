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

use hashbrown::HashMap;
use vaterite_algebra::{
    ColumnSet, DataType, ExprId, Filter, Hints, HoldError, Join, JoinKind, Limit, Need, Node, NodeId, Plan, RaiseError,
    with_stack,
};
use vaterite_metadata::{AtLeast, MinRows};

pub(super) use self::gates::{with_gates, with_outer_rows};
use super::domain::needs_quota;
use super::guards::Guard;
use super::lateral::{first_match, guarded_join};
use super::twice::{can_replay, deciding_rows};
use crate::effects::{any_node, is_fence, may_be_endless};
use crate::rewrite::{Conjuncts, extended, filtered, joined, rewrite_top_down};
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
    let need = if parts.fallible.is_empty() || is_sure()? { None } else { need_of(context, left, guard)? };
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
    let rows = filtered(plan, deciding_rows(context, left, &columns_of(plan, guard))?, guard)?;
    let is_whole_query = context.convention == Convention::BATCH && plan.node(rows).outer_columns().is_empty();
    // A limit may end the query on rows that fail the guard, while the search for one that passes goes on.
    let may_not_end = guard.is_some() && may_be_endless(plan, rows);
    Ok(Some(match is_whole_query && !may_not_end && can_replay(plan, rows) {
        true => Need::Rows(rows),
        false => Need::Flag(plan.new_column("needed", DataType::Boolean)),
    }))
}

fn columns_of(plan: &Plan, guard: Guard) -> ColumnSet {
    guard.iter().flat_map(|&guard| plan.expr(guard).columns()).collect()
}

/// A subquery, with its largest parts that read nothing from outside and may fail.
struct Parts<'a> {
    context: &'a Context<'a>,
    root: NodeId,
    /// For each node that has such a part: the part, and the conjuncts of the node that stay above it.
    fallible: HashMap<NodeId, (NodeId, Conjuncts)>,
}

impl<'a> Parts<'a> {
    fn of(context: &'a Context<'a>, kind: JoinKind, [left, right]: [NodeId; 2], condition: ExprId) -> Result<Self> {
        let mut parts = Self { context, root: right, fallible: HashMap::new() };
        // A recursion that is ended for each outer row runs for those alone.
        if context.plan().node(right).may_fail()
            && first_match(context.plan(), kind, [left, right], condition)?.is_none()
        {
            parts.find()?;
        }
        Ok(parts)
    }

    fn find(&mut self) -> Result<()> {
        let plan = self.context.plan();
        let mut seen = hashbrown::HashSet::new();
        let mut pending = vec![self.root];
        while let Some(id) = pending.pop() {
            let node = plan.node(id);
            let has_quota =
                node.operator::<Limit>().is_some() && needs_quota(plan, node.inputs()[0], node.outer_columns());
            match independent_part(plan, id)? {
                _ if gates::is_correlated_gate(plan, node) => {}
                Some((part, above)) if plan.node(part).may_fail() => _ = self.fallible.insert(id, (part, above)),
                None if !has_quota => pending.extend(node.inputs().iter().filter(|&&input| seen.insert(input))),
                _ => {}
            }
        }
        Ok(())
    }

    /// The subquery, with a [`HoldError`] over each part.
    fn held(&self, need: Need) -> Result<NodeId> {
        self.held_below(self.root, need, &mut HashMap::new())
    }

    fn held_below(&self, id: NodeId, need: Need, done: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
        let (plan, node) = (self.context.plan(), self.context.plan().node(id));
        if let Some((part, above)) = self.fallible.get(&id) {
            return filtered(plan, plan.add(HoldError::over(*part, need), &[*part])?, above.iter().copied());
        }
        if node.outer_columns().is_empty() {
            return Ok(id);
        }
        if let Some(&known) = done.get(&id) {
            return Ok(known);
        }
        let inputs = node.inputs().iter().map(|&input| with_stack(|| self.held_below(input, need, done)));
        let result = plan.with_inputs(id, &inputs.collect::<Result<Vec<_>>>()?)?;
        done.insert(id, result);
        Ok(result)
    }
}

/// The node as a plan that reads nothing from outside, below a filter on some conjuncts, if it has that form.
fn independent_part(plan: &Plan, id: NodeId) -> Result<Option<(NodeId, Conjuncts)>> {
    let node = plan.node(id);
    if node.outer_columns().is_empty() {
        return Ok(Some((id, Conjuncts::new())));
    }
    let is_independent = |&input: &NodeId| plan.node(input).outer_columns().is_empty();
    let (rows, predicate) = match (node.exact_operator::<Filter>(), node.exact_operator::<Join>(), node.inputs()) {
        _ if !node.inputs().iter().all(is_independent) => return Ok(None),
        (Some(filter), _, &[input]) => (input, filter.predicate),
        (_, Some(&Join { kind: JoinKind::Inner, condition, .. }), &[left, right]) => {
            (joined(plan, JoinKind::Inner, [left, right], [])?, condition)
        }
        _ => return Ok(None),
    };
    let mut own = Conjuncts::new();
    let mut above = Conjuncts::new();
    for conjunct in plan.conjuncts(predicate) {
        let expr = plan.expr(conjunct);
        let is_guarded = plan.expr(conjunct).may_fail() && !above.is_empty();
        let stays = is_guarded || expr.is_volatile() || !expr.columns().is_disjoint(node.outer_columns());
        if stays { &mut above } else { &mut own }.push(conjunct);
    }
    Ok(Some((filtered(plan, rows, own)?, above)))
}
