//! Moves predicates into and below joins, and turns a join into a simpler kind.

use vaterite_algebra::{ExprId, ExprKind, Filter, Join, JoinKind, NodeId, Project, Side, Test};
use vaterite_metadata::NotNull;

use super::pushdown::{Pushdown, Rows};
use super::{Offer, join_removal};
use crate::rewrite::{Conjuncts, extended, filtered, is_lateral, joined, narrowed, padded};
use crate::{Match, Result, Rule};

const SIDES: [Side; 2] = [Side::Left, Side::Right];

pub(crate) fn push_down() -> Vec<Rule> {
    vec![
        Rule::of_pair("OuterJoinSimplify", |found, filter: &Filter, _: &Join| {
            let simpler = without_rejected_padding(found, found.node(1), filter.predicate)?;
            simpler.map(|join| found.over(0, &[join])).transpose()
        }),
        Rule::of_pair("OuterJoinToAnti", outer_to_anti),
        Rule::of_pair("MarkJoinToSemi", mark_to_semi),
        Rule::of_pair("FilterIntoJoin", filter_into_join),
        Rule::of("JoinConditionPush", push_condition),
        Rule::of("OuterJoinBelowJoinSimplify", simplify_below_join),
    ]
}

pub(crate) fn on_keys() -> Vec<Rule> {
    vec![
        Rule::of_pair("JoinRemoveByForeignKey", join_removal::inner_by_foreign_key),
        Rule::of("SemiJoinRemoveByForeignKey", join_removal::semi_by_foreign_key),
        Rule::of_pair("OuterJoinRemove", join_removal::outer_by_key),
        Rule::of("SemiJoinToInner", semi_to_inner),
    ]
}

/// Whether the join drops each row of `side` that has no match, so that a part of its condition can do so earlier.
pub(super) fn drops_unmatched(kind: JoinKind, side: Side) -> bool {
    !kind.preserves(side) && (kind, side) != (JoinKind::Anti, Side::Left)
}

/// The side whose input has every column of the join's inputs that `conjunct` reads, among those that `allows`.
fn side_for(found: &Match<'_>, inputs: [NodeId; 2], conjunct: ExprId, allows: impl Fn(Side) -> bool) -> Option<Side> {
    let expr = found.plan().expr(conjunct);
    let reads_only = |side: Side| expr.columns().is_disjoint(found.columns_of(inputs[side.other().index()]));
    SIDES.into_iter().find(|&side| !expr.is_volatile() && allows(side) && reads_only(side))
}

fn with_filters(found: &Match<'_>, inputs: [NodeId; 2], conjuncts: [Conjuncts; 2]) -> Result<[NodeId; 2]> {
    let [left, right] = conjuncts;
    Ok([filtered(found.plan(), inputs[0], left)?, filtered(found.plan(), inputs[1], right)?])
}

/// Below a padded side, a filter would turn matches into padding instead of removing them.
fn filter_into_join(found: &Match<'_>, filter: &Filter, join: &Join) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(1));
    let allows = |side| !join.kind.pads(side) && (side == Side::Left || join.kind.outputs_right());
    let reads_mark =
        |conjunct| matches!(join.kind, JoinKind::Mark(mark) if plan.expr(conjunct).columns().contains(mark));
    let mut pushdown = Pushdown::new(found);
    let mut below = [Conjuncts::new(), Conjuncts::new()];
    let mut within = Conjuncts::new();
    for conjunct in plan.conjuncts(filter.predicate) {
        let expr = plan.expr(conjunct);
        let fits_within = join.kind == JoinKind::Inner && !expr.is_volatile();
        match side_for(found, inputs, conjunct, allows).filter(|_| !reads_mark(conjunct)) {
            // One that may fail goes to the end of the join's condition first, as all of that guards it.
            Some(side) if !(fits_within && expr.may_fail()) => {
                let rows = if join.kind.preserves(side) { Rows::Same } else { Rows::More(inputs[side.index()]) };
                below[side.index()].extend(pushdown.push(conjunct, conjunct, rows));
            }
            _ if fits_within => within.extend(pushdown.push(conjunct, conjunct, Rows::Same)),
            _ => pushdown.keep(conjunct),
        }
    }
    if within.is_empty() && below.iter().all(Conjuncts::is_empty) {
        return Ok(None);
    }
    let inputs = with_filters(found, inputs, below)?;
    let moved = match within.is_empty() {
        true => found.over(1, &inputs)?,
        false => joined(plan, join.kind, inputs, std::iter::once(join.condition).chain(within))?,
    };
    filtered(plan, moved, pushdown.kept).map(Some)
}

fn push_condition(found: &Match<'_>, join: &Join) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(0));
    let mut pushdown = Pushdown::new(found);
    let mut below = [Conjuncts::new(), Conjuncts::new()];
    for conjunct in plan.conjuncts(join.condition) {
        match side_for(found, inputs, conjunct, |side| drops_unmatched(join.kind, side)) {
            Some(side) => {
                let rows = Rows::Unmatched(inputs[side.index()], join.kind);
                below[side.index()].extend(pushdown.push(conjunct, conjunct, rows));
            }
            None => pushdown.keep(conjunct),
        }
    }
    if below.iter().all(Conjuncts::is_empty) {
        return Ok(None);
    }
    joined(plan, join.kind, with_filters(found, inputs, below)?, pushdown.kept).map(Some)
}

/// The outer join `node` without the padded rows on which `predicate` cannot be true, if that is a simpler kind.
///
/// `r.x > 0` rejects the padding of `r`, and `COALESCE(r.x, 1) > 0` does not.
fn without_rejected_padding(found: &Match<'_>, node: NodeId, predicate: ExprId) -> Offer {
    let plan = found.plan();
    let (Some(join), &[left, right]) = (plan.node(node).operator::<Join>(), plan.node(node).inputs()) else {
        return Ok(None);
    };
    let stays_padded = |side, input| join.kind.pads(side) && !plan.rejects_nulls(predicate, found.columns_of(input));
    let kind = match (stays_padded(Side::Left, left), stays_padded(Side::Right, right)) {
        _ if !join.kind.outputs_right() => join.kind,
        (true, true) => JoinKind::Full,
        (true, false) => JoinKind::Right,
        (false, true) => JoinKind::Left,
        (false, false) => JoinKind::Inner,
    };
    (kind != join.kind).then(|| joined(plan, kind, [left, right], [join.condition])).transpose()
}

fn simplify_below_join(found: &Match<'_>, join: &Join) -> Offer {
    let mut inputs = found.sides(0);
    for side in SIDES.into_iter().filter(|&side| drops_unmatched(join.kind, side)) {
        let input = inputs[side.index()];
        // Pruning leaves a projection between two joins.
        let narrowing = found.plan().node(input).operator::<Project>().filter(|project| project.computed().is_empty());
        let below = narrowing.map_or(input, |_| found.plan().node(input).inputs()[0]);
        if let Some(simpler) = without_rejected_padding(found, below, join.condition)? {
            inputs[side.index()] = narrowed(found.plan(), simpler, found.columns_of(input))?;
            return found.over(0, &inputs).map(Some);
        }
    }
    Ok(None)
}

/// `LEFT JOIN ... WHERE r.x IS NULL` keeps just the padded rows, if no matching row can have a NULL in `r.x`.
fn outer_to_anti(found: &Match<'_>, filter: &Filter, join: &Join) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(1));
    let [kept, absent] = match join.kind {
        JoinKind::Left => inputs,
        JoinKind::Right if !is_lateral(plan, inputs) => [inputs[1], inputs[0]],
        _ => return Ok(None),
    };
    let predicate = filter.predicate;
    for conjunct in plan.conjuncts(predicate) {
        let (ExprKind::Is(Test::Null), &[operand]) = plan.expr(conjunct).parts() else { continue };
        let Some(column) = plan.expr(operand).as_column().filter(|&column| found.columns_of(absent).contains(column))
        else {
            continue;
        };
        if plan.rejects_nulls(join.condition, &column.into()) || found.query().get(NotNull, absent)?.contains(column) {
            let unmatched = padded(
                plan,
                joined(plan, JoinKind::Anti, [kept, absent], [join.condition])?,
                plan.node(absent).columns(),
            )?;
            return filtered(plan, unmatched, plan.conjuncts(predicate).filter(|&other| other != conjunct)).map(Some);
        }
    }
    Ok(None)
}

fn mark_to_semi(found: &Match<'_>, filter: &Filter, join: &Join) -> Offer {
    let plan = found.plan();
    let JoinKind::Mark(mark) = join.kind else { return Ok(None) };
    let predicate = filter.predicate;
    for (test, kind) in [(plan.reference(mark), JoinKind::Semi), (plan.not(plan.reference(mark)), JoinKind::Anti)] {
        if plan.conjuncts(predicate).any(|conjunct| conjunct == test) {
            let decided = extended(
                plan,
                joined(plan, kind, found.sides(1), [join.condition])?,
                vec![(mark, plan.literal(kind == JoinKind::Semi))],
            )?;
            return filtered(plan, decided, plan.conjuncts(predicate).filter(|&other| other != test)).map(Some);
        }
    }
    Ok(None)
}

/// With at most one match, no left row is repeated. An inner join can then be reordered with others.
fn semi_to_inner(found: &Match<'_>, join: &Join) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(0));
    if join.kind != JoinKind::Semi || !found.query().matches_at_most_one(join, inputs, Side::Right)? {
        return Ok(None);
    }
    narrowed(plan, joined(plan, JoinKind::Inner, inputs, [join.condition])?, found.columns_of(inputs[0])).map(Some)
}
