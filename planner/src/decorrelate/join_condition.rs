//! Subqueries in the condition of a join.

use vaterite_algebra::{ExprId, Join, JoinKind, NodeId, Quantifier, SetKind, SetOperation};

use super::lateral;
use super::subqueries::{Joiner, from_filter, holds_one_that_must_go, is_risky, must_go};
use super::twice::{can_materialize, drawn_once, readable_twice};
use crate::cost::joins::Keys;
use crate::rewrite::{Conjuncts, narrowed, new_columns_like, padded, renamed};
use crate::simplify::Truth;
use crate::{Context, Error, Result};

/// The join without them. It may have more columns.
pub(super) fn from_join(context: &Context<'_>, join: &Join, [left, right]: [NodeId; 2]) -> Result<NodeId> {
    let plan = context.plan();
    if join.kind == JoinKind::Inner {
        let pairs = lateral::join(context, join.kind, [left, right], plan.literal(true))?;
        return from_filter(context, pairs, join.condition);
    }
    // A subquery that reads just one side is computed on that side, unless the rest of the condition may guard it.
    let mut sides = [Joiner::new(context, left), Joiner::new(context, right)];
    let mut failure = None;
    let condition = plan.replace(join.condition, &mut |part| {
        if !must_go(context, plan.expr(part).kind()) || is_risky(context, part) && part != join.condition {
            return None;
        }
        let reads = |input| !plan.expr(part).columns().is_disjoint(plan.node(input).column_set());
        let side = [right, left].into_iter().position(|other| !reads(other))?;
        sides[side].expr(part, Truth::ThreeValued, None).map_err(|error| failure = Some(error)).ok()
    });
    failure.map_or(Ok(()), Err)?;
    let [left, right] = sides.map(|side| side.input);
    if !holds_one_that_must_go(context, condition) {
        return lateral::join(context, join.kind, [left, right], condition);
    }

    // Any other becomes a filter on the side that is not preserved, which makes the join lateral.
    let (kind, [preserved, other]) = match join.kind {
        JoinKind::Full => return from_full_join(context, condition, [left, right]),
        JoinKind::Right => (JoinKind::Left, [right, left]),
        kind => (kind, [left, right]),
    };
    let keeps_order = is_risky(context, condition);
    let (filter, rest): (Conjuncts, Conjuncts) =
        plan.conjuncts(condition).partition(|&conjunct| keeps_order || holds_one_that_must_go(context, conjunct));
    let matching = from_filter(context, drawn_once(context, other)?, plan.and(filter))?;
    lateral::join(context, kind, [preserved, matching], plan.and(rest))
}

/// Whether `join` is a full join whose only key may fail behind a guard. An index can serve that, but no full join.
pub(super) fn needs_an_index(context: &Context<'_>, join: &Join, inputs: [NodeId; 2]) -> bool {
    let plan = context.plan();
    let [left, right] = inputs.map(|input| plan.node(input).column_set());
    join.kind == JoinKind::Full
        && context.strategies.index_joins
        && can_materialize(context)
        && !plan.expr(join.condition).is_volatile()
        && join.equi_keys(plan, left, right).next().is_some()
        && Keys::of(plan, join, inputs) == Keys::None
}

/// The left join, and the right rows without a match.
pub(super) fn from_full_join(context: &Context<'_>, condition: ExprId, [left, right]: [NodeId; 2]) -> Result<NodeId> {
    let plan = context.plan();
    if plan.expr(condition).is_volatile() {
        return Err(Error::Correlated("a subquery in the volatile condition of a full join".into()));
    }
    let left = readable_twice(context, left)?;
    let right = readable_twice(context, right)?;
    let with_left = from_join(context, &Join::new(JoinKind::Left, condition), [left, right])?;
    let unmatched = from_join(context, &Join::new(JoinKind::Anti, condition), [right, left])?;
    let unmatched = narrowed(plan, unmatched, plan.node(right).column_set())?;
    let without_left = padded(plan, unmatched, plan.node(left).columns())?;

    let columns = [plan.node(left).columns(), plan.node(right).columns()].concat();
    let united = new_columns_like(plan, &columns);
    let union = SetOperation::new(SetKind::Union, Quantifier::All, united.clone(), vec![columns.clone(); 2]);
    renamed(plan, plan.add(union, &[with_left, without_left])?, &[], &columns, &united)
}
