//! The share of a node's rows that satisfy a predicate.

use vaterite_algebra::{Aggregate, AnyNode, ExprId, Filter, Join, Limit, Project, Scan, SetKind, SetOperation, Window};

use super::sampled::{SampledShare, has_view};
use super::support::from_columns::{self, Conjuncts, take_within};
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

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<Selectivity, AnyNode>(|_, call| estimate(&Columns::Node(call), &[call.args()]).map(Some))
        .on::<Selectivity, Scan>(|scan, call| sampled_or(call, |asked| from_columns::scan(scan, call, asked)))
        .same_for_the_same_rows::<Selectivity>()
        .same_as_input::<Selectivity, Limit>()
        .on::<Selectivity, Filter>(|filter, call| sampled_or(call, |asked| from_columns::filter(filter, call, asked)))
        .same_as_input_unless::<Selectivity, Project>("computed_columns")
        .on::<Selectivity, Project>(project)
        .on::<Selectivity, Join>(|join, call| sampled_or(call, |asked| from_columns::join(join, call, asked)))
        .on::<Selectivity, Aggregate>(|_, call| partly_below(call))
        .on::<Selectivity, Window>(|_, call| partly_below(call))
        .on::<Selectivity, SetOperation>(set_operation)
}

#[inline]
fn sampled_or(
    call: &Call<'_, Selectivity>,
    from_columns: impl FnOnce(ExprId) -> Result<Estimate>,
) -> Answer<Selectivity> {
    if has_view(call)? { call.ask(SampledShare, call.node(), call.args()) } else { from_columns(call.args()) }.map(Some)
}

fn project(project: &Project, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let below = call.plan().substitute(call.args(), |column| project.definition(column));
    below.map(|predicate| call.ask(Selectivity, call.input(0), predicate)).transpose()
}

/// Conjuncts on columns that are passed on are judged by the input, and the others here.
fn partly_below(call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let mut conjuncts: Conjuncts = call.plan().conjuncts(call.args()).collect();
    let below =
        take_within(call, &mut conjuncts, call.input_columns(0)).map(|part| call.ask(Selectivity, call.input(0), part));
    Ok(Some(below.transpose()?.unwrap_or(Estimate::exact(1.0)) * estimate(&Columns::Node(call), &conjuncts)?))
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
