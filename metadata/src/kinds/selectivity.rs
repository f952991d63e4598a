//! The share of a node's rows that satisfy a predicate.

use smallvec::SmallVec;
use vaterite_algebra::{
    Aggregate, AnyNode, ColumnSet, Exchange, ExprId, ExprKind, Filter, Join, JoinKind, Limit, Project, Scan, SetKind,
    SetOperation, Side, Sort, Window,
};

use super::support::join_estimate::MatchFraction;
use super::support::padded_fraction;
use super::support::predicate_estimate::{Columns, estimate};
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Range, Result, RowCount};

/// The estimated share of a node's rows, from 0 to 1, for which a predicate over its columns is true.
/// In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Selectivity;

impl Kind for Selectivity {
    const NAME: &'static str = "selectivity";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::Fraction;
    type Args = ExprId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

const HIGHEST_CONDITIONING: u32 = 64;

type Conjuncts = SmallVec<[ExprId; 8]>;

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<Selectivity, AnyNode>(|_, call| estimate(&Columns::Node(call), &[call.args()]).map(Some))
        .on::<Selectivity, Scan>(scan)
        .same_as_input::<Selectivity, Sort>()
        .same_as_input::<Selectivity, Limit>()
        .same_as_input::<Selectivity, Exchange>()
        .on::<Selectivity, Filter>(filter)
        .same_as_input_unless::<Selectivity, Project>("computed_columns")
        .on::<Selectivity, Project>(project)
        .on::<Selectivity, Join>(join)
        .on::<Selectivity, Aggregate>(|_, call| partly_below(call))
        .on::<Selectivity, Window>(|_, call| partly_below(call))
        .on::<Selectivity, SetOperation>(set_operation)
}

fn scan(scan: &Scan, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    estimate(&Columns::Scan(call, scan), &[call.args()]).map(Some)
}

/// The share among the rows that the filter lets through.
fn filter(filter: &Filter, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let (plan, input, asked) = (call.plan(), call.input(0), call.args());
    // If every filter of a very long chain sent its predicate down to the scan, that would take quadratic time.
    if plan.node(input).height() > HIGHEST_CONDITIONING {
        return Ok(None);
    }
    let read = plan.expr(asked).columns();
    let related = plan.conjuncts(filter.predicate).filter(|&conjunct| !plan.expr(conjunct).columns().is_disjoint(read));
    let related: Conjuncts = related.collect();
    if related.is_empty() {
        return call.forward(input).map(Some);
    }
    let given = plan.and(related);
    let (both, given) = (call.ask(Selectivity, input, plan.and([given, asked]))?, call.ask(Selectivity, input, given)?);
    Ok(Some(if given.value() == Some(0.0) {
        call.forward(input)?
    } else {
        both.zip(given, |both, given| both / given)
    }))
}

fn project(project: &Project, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let below = call.plan().substitute(call.args(), |column| project.definition(column));
    below.map(|predicate| call.ask(Selectivity, call.input(0), predicate)).transpose()
}

/// Takes from `conjuncts` those that read no column of the node beyond `columns`.
fn take_within(call: &Call<'_, Selectivity>, conjuncts: &mut Conjuncts, columns: &ColumnSet) -> Option<ExprId> {
    let plan = call.plan();
    let own = plan.node(call.node()).column_set();
    let is_within = |conjunct: &ExprId| {
        plan.expr(*conjunct).columns().iter().all(|column| columns.contains(column) || !own.contains(column))
    };
    let (within, rest): (Conjuncts, Conjuncts) = conjuncts.iter().copied().partition(is_within);
    *conjuncts = rest;
    (!within.is_empty()).then(|| plan.and(within))
}

/// Conjuncts on columns that are passed on are judged by the input, and the others here.
fn partly_below(call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let mut conjuncts: Conjuncts = call.plan().conjuncts(call.args()).collect();
    let below =
        take_within(call, &mut conjuncts, call.input_columns(0)).map(|part| call.ask(Selectivity, call.input(0), part));
    Ok(Some(below.transpose()?.unwrap_or(Estimate::exact(1.0)) * estimate(&Columns::Node(call), &conjuncts)?))
}

fn join(join: &Join, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let plan = call.plan();
    let mut conjuncts: Conjuncts = plan.conjuncts(call.args()).collect();
    let mut selectivity = Estimate::exact(1.0);
    if join.kind == JoinKind::Inner {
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
    Ok(Some(selectivity * estimate(&Columns::Node(call), &conjuncts)?))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let plan = call.plan();
    let in_branch = |position: usize| -> Result<Option<Estimate>> {
        let renamed = plan
            .substitute(call.args(), |column| operation.source(column, position).map(|source| plan.reference(source)));
        renamed.map(|predicate| call.ask(Selectivity, call.input(position), predicate)).transpose()
    };
    if operation.kind != SetKind::Union {
        return in_branch(0);
    }
    let (mut passing, mut all) = (Estimate::exact(0.0), Estimate::exact(0.0));
    for (position, input) in call.inputs().enumerate() {
        let (Some(share), rows) = (in_branch(position)?, call.get(RowCount, input)?) else { return Ok(None) };
        passing = passing + share * rows;
        all = all + rows;
    }
    Ok(Some(passing.zip(all, |passing, all| passing / all)).filter(|share| share.is_known()))
}
