//! The share of a column that is NULL.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Filter, Join, JoinKind, Limit, NullBehavior, Project, Scan, SetOperation, Side,
    Values, Window,
};

use super::column_stats;
use super::support::{as_in_input, mean_over_branches, padded_fraction};
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Range, RowCount};

/// The estimated share of a node's rows, from 0 to 1, in which a column is NULL. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct NullFraction;

impl Kind for NullFraction {
    const NAME: &'static str = "null_fraction";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::Fraction;
    type Args = ColumnId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<NullFraction, AnyNode>(|_, call| as_in_input(call))
        .same_for_the_same_rows::<NullFraction>()
        .same_as_input::<NullFraction, Limit>()
        .on::<NullFraction, Scan>(scan)
        .on::<NullFraction, Values>(values)
        .on::<NullFraction, Filter>(filter)
        .on::<NullFraction, Project>(project)
        .on::<NullFraction, Join>(join)
        .on::<NullFraction, Aggregate>(aggregate)
        .on::<NullFraction, Window>(|window, call| {
            let computed = window.calls.iter().find(|(column, _)| *column == call.args());
            Ok(computed.filter(|(_, of)| of.call.function.nulls() == NullBehavior::Never).map(|_| Estimate::exact(0.0)))
        })
        .on::<NullFraction, SetOperation>(|operation, call| mean_over_branches(NullFraction, operation, call).map(Some))
}

fn scan(scan: &Scan, call: &Call<'_, NullFraction>) -> Answer<NullFraction> {
    let column = call.args();
    if scan.position(column).is_some_and(|position| scan.table.is_not_null(position)) {
        return Ok(Some(Estimate::exact(0.0)));
    }
    Ok(Some(Estimate::measured(
        column_stats::of_scan(scan, call, column)?.and_then(|statistics| statistics.null_fraction),
    )))
}

fn values(values: &Values, call: &Call<'_, NullFraction>) -> Answer<NullFraction> {
    Ok(values.columns.iter().position(|&column| column == call.args()).map(|at| {
        let nulls = values.rows.iter().filter(|row| call.plan().is_null_when(row[at], &Default::default())).count();
        Estimate::measured(Some(nulls as f64 / values.rows.len().max(1) as f64))
    }))
}

fn filter(filter: &Filter, call: &Call<'_, NullFraction>) -> Answer<NullFraction> {
    let (plan, column) = (call.plan(), call.args());
    let is_null = plan.conjuncts(filter.predicate).any(|conjunct| {
        plan.expr(conjunct).parts()
            == (&vaterite_algebra::ExprKind::Is(vaterite_algebra::Test::Null), &[plan.reference(column)])
    });
    Ok((is_null || plan.rejects_nulls(filter.predicate, &column.into())).then(|| Estimate::exact(f64::from(is_null))))
}

fn project(project: &Project, call: &Call<'_, NullFraction>) -> Answer<NullFraction> {
    let Some(definition) = project.definition(call.args()) else { return Ok(None) };
    let plan = call.plan();
    if let Some(value) = plan.expr(definition).as_literal() {
        return Ok(Some(Estimate::exact(f64::from(value.is_null()))));
    }
    let mut filled = Estimate::guess(1.0);
    for column in &plan.expr(definition).columns().intersection(call.input_columns(0)) {
        if plan.is_null_when(definition, &column.into()) {
            filled = filled * call.ask(NullFraction, call.input(0), column)?.complement();
        }
    }
    Ok(Some(filled.complement()))
}

fn join(join: &Join, call: &Call<'_, NullFraction>) -> Answer<NullFraction> {
    let column = call.args();
    let must_match = matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
    if join.kind == JoinKind::Mark(column) || (must_match && call.plan().rejects_nulls(join.condition, &column.into()))
    {
        return Ok(Some(Estimate::exact(0.0)));
    }
    let side = if call.input_columns(0).contains(column) { Side::Left } else { Side::Right };
    if !join.kind.pads(side) {
        return Ok(None);
    }
    let own = call.forward(call.input(side.index()))?.or(Estimate::guess(0.0));
    Ok(Some((own.complement() * padded_fraction(call, side)?.complement()).complement()))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, NullFraction>) -> Answer<NullFraction> {
    if let Some(computed) = aggregate.call(call.args()) {
        return Ok((computed.function.nulls() == NullBehavior::Never).then_some(Estimate::exact(0.0)));
    }
    let Some(below) = as_in_input(call)? else { return Ok(None) };
    // Under a single key, all NULLs form one group.
    let is_only_key = aggregate.grouping.input_columns().len() == 1;
    Ok(Some(if is_only_key {
        below.zip(call.get(RowCount, call.node())?, |below, groups| below.ceil() / groups.max(1.0))
    } else {
        below
    }))
}
