//! Selectivity from column statistics, for the classes where a sample may then correct it.

use smallvec::SmallVec;
use vaterite_algebra::{ColumnSet, ExprId, ExprKind, Filter, Join, JoinKind, Scan, Side};

use super::join_estimate::MatchFraction;
use super::padded_fraction;
use super::predicate_estimate::{Columns, estimate};
use crate::{Call, Estimate, Kind, Result, Selectivity};

const HIGHEST_CONDITIONING: u32 = 64;

pub(crate) type Conjuncts = SmallVec<[ExprId; 8]>;

pub(crate) fn scan<K: Kind>(scan: &Scan, call: &Call<'_, K>, asked: ExprId) -> Result<Estimate> {
    estimate(&Columns::Scan(call, scan), &[asked])
}

/// The conditional selectivity of `asked`, given the filter's predicate.
pub(crate) fn filter<K: Kind>(filter: &Filter, call: &Call<'_, K>, asked: ExprId) -> Result<Estimate> {
    let plan = call.plan();
    let input = call.input(0);
    // If every filter of a very long chain sent its predicate down to the scan, that would take quadratic time.
    if plan.node(input).height() > HIGHEST_CONDITIONING {
        return estimate(&Columns::Node(call), &[asked]);
    }
    let read = plan.expr(asked).columns();
    let mut related = Conjuncts::new();
    for conjunct in plan.conjuncts(filter.predicate).filter(|&it| !plan.expr(it).columns().is_disjoint(read)) {
        related.push(conjunct);
    }
    if related.is_empty() {
        return call.ask(Selectivity, input, asked);
    }
    let condition = plan.and(related);
    let both = call.ask(Selectivity, input, plan.and([condition, asked]))?;
    let given = call.ask(Selectivity, input, condition)?;
    Ok(if given.value() == Some(0.0) {
        call.ask(Selectivity, input, asked)?
    } else {
        both.zip(given, |both, given| both / given)
    })
}

/// Takes from `conjuncts` those that read no column of the node beyond `columns`.
pub(crate) fn take_within<K: Kind>(
    call: &Call<'_, K>,
    conjuncts: &mut Conjuncts,
    columns: &ColumnSet,
) -> Option<ExprId> {
    let plan = call.plan();
    let own = plan.node(call.node()).column_set();
    let is_within = |conjunct: &ExprId| {
        plan.expr(*conjunct).columns().iter().all(|column| columns.contains(column) || !own.contains(column))
    };
    let (within, rest): (Conjuncts, Conjuncts) = conjuncts.iter().copied().partition(is_within);
    *conjuncts = rest;
    (!within.is_empty()).then(|| plan.and(within))
}

pub(crate) fn join<K: Kind>(join: &Join, call: &Call<'_, K>, asked: ExprId) -> Result<Estimate> {
    let plan = call.plan();
    let mut conjuncts: Conjuncts = plan.conjuncts(asked).collect();
    let mut selectivity = Estimate::exact(1.0);
    if join.kind == JoinKind::Inner {
        // Of the pairs that passed `a OR b`, far more pass `a` than of all pairs.
        let is_asked = |&disjunct: &ExprId| plan.conjuncts(disjunct).all(|part| conjuncts.contains(&part));
        for applied in plan.conjuncts(join.condition) {
            if matches!(plan.expr(applied).parts(), (ExprKind::Or, disjuncts) if disjuncts.iter().any(is_asked)) {
                selectivity = selectivity
                    * estimate(&Columns::Inputs(call), &[applied])?.map(|share| 1.0 / share.max(f64::MIN_POSITIVE));
            }
        }
        conjuncts.retain(|conjunct| !plan.conjuncts(join.condition).any(|applied| applied == *conjunct));
    }
    if let JoinKind::Mark(mark) = join.kind {
        let mark = plan.reference(mark);
        let is_test =
            |conjunct: &ExprId| *conjunct == mark || plan.expr(*conjunct).parts() == (&ExprKind::Not, &[mark]);
        if let Some(position) = conjuncts.iter().position(is_test) {
            let matched = call.ask(MatchFraction, call.node(), Side::Left)?;
            selectivity = if conjuncts.remove(position) == mark { matched } else { matched.complement() };
        }
    }
    for side in [Side::Left, Side::Right] {
        let columns = call.input_columns(side.index());
        let Some(part) = take_within(call, &mut conjuncts, columns) else { continue };
        let mut share = call.ask(Selectivity, call.input(side.index()), part)?;
        if join.kind.pads(side) {
            let on_padding = if plan.rejects_nulls(part, columns) { 0.0 } else { 1.0 };
            share =
                share.zip(padded_fraction(call, side)?, |share, padded| share * (1.0 - padded) + on_padding * padded);
        }
        selectivity = selectivity * share;
    }
    Ok((selectivity * estimate(&Columns::Node(call), &conjuncts)?).map(|share| share.min(1.0)))
}
