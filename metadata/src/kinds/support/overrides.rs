//! Where a provider has a say. A sample, or a shortcut that reads statistics itself, would pass it over.

use smallvec::SmallVec;
use vaterite_algebra::{AnyNode, ColumnId, ColumnSet, Comparison, ExprId, ExprKind, NodeId, Plan, Project, Scan};

use super::as_in_input;
use crate::kinds::BUILT_IN;
use crate::{
    Answer, Call, ColumnStats, DistinctRowCount, Estimate, Kind, Nature, NullFraction, PopulationSize, Provider,
    Result, Selectivity,
};

/// A longer list is judged as a whole.
const MOST_CANDIDATES: usize = 1024;

/// Whether a provider answers for the values of a column at its scan.
#[derive(Clone, Copy, Debug)]
struct IsColumnStated;

impl Kind for IsColumnStated {
    const NAME: &'static str = "is_column_stated";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnId;
    type Value = bool;

    fn unknown() -> bool {
        false
    }
}

/// Whether a provider gives the [`Selectivity`] of a predicate or of a part of it, at the node or below.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IsPredicateStated;

impl Kind for IsPredicateStated {
    const NAME: &'static str = "is_predicate_stated";
    const NATURE: Nature = Nature::Estimate;
    type Args = ExprId;
    type Value = bool;

    fn unknown() -> bool {
        false
    }
}

/// The [`PopulationSize`] that follows from a provider's [`DistinctRowCount`] at the node or below, if there is one.
///
/// That kind cannot ask this itself, as the distinct count of a scan comes from it.
#[derive(Clone, Copy, Debug)]
struct StatedPopulation;

impl Kind for StatedPopulation {
    const NAME: &'static str = "stated_population";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnSet;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(crate) fn register(provider: Provider) -> Provider {
    provider
        .on::<IsColumnStated, AnyNode>(|_, call| as_in_input(call))
        .on::<IsColumnStated, Scan>(|_, call| {
            let column = call.args();
            Ok(Some(
                is_stated(call, ColumnStats, column)?
                    || is_stated(call, NullFraction, column)?
                    || is_stated(call, PopulationSize, column.into())?
                    || is_stated(call, DistinctRowCount, column.into())?,
            ))
        })
        .on::<IsColumnStated, Project>(|project, call| {
            let read = project.definition(call.args()).map(|definition| call.plan().expr(definition).columns());
            read.map(|read| is_any_column_stated(call, call.input(0), read)).transpose()
        })
        .on::<IsPredicateStated, AnyNode>(predicate)
        .on::<StatedPopulation, AnyNode>(population)
}

/// Whether the answer for the node of `call` comes from another provider than ours.
fn is_stated<K: Kind, Q: Kind<Value: PartialEq>>(call: &Call<'_, K>, kind: Q, args: Q::Args) -> Result<bool> {
    let query = call.query();
    Ok(!query.has_one_provider::<Q>() && query.provider_of(kind, call.node(), args)?.is_some_and(|it| it != BUILT_IN))
}

/// Whether a provider may answer for the values of any column.
#[inline]
pub(crate) fn may_state_columns<K: Kind>(call: &Call<'_, K>) -> bool {
    let query = call.query();
    !(query.has_one_provider::<ColumnStats>()
        && query.has_one_provider::<NullFraction>()
        && query.has_one_provider::<PopulationSize>()
        && query.has_one_provider::<DistinctRowCount>())
}

#[inline]
pub(crate) fn is_any_column_stated<K: Kind>(call: &Call<'_, K>, node: NodeId, columns: &ColumnSet) -> Result<bool> {
    if !may_state_columns(call) {
        return Ok(false);
    }
    columns.iter().try_fold(false, |found, column| Ok(found || call.ask(IsColumnStated, node, column)?))
}

/// Whether a provider gives the [`ColumnStats`] of one of `columns`, for the scan of `call`.
#[inline]
pub(crate) fn has_stated_statistics<K: Kind>(call: &Call<'_, K>, columns: &ColumnSet) -> Result<bool> {
    columns.iter().try_fold(false, |found, column| Ok(found || is_stated(call, ColumnStats, column)?))
}

/// It is unknown unless a provider gives the distinct count of `columns`.
#[inline]
pub(crate) fn stated_population<K: Kind>(call: &Call<'_, K>, node: NodeId, columns: &ColumnSet) -> Result<Estimate> {
    match call.query().has_one_provider::<DistinctRowCount>() {
        true => Ok(Estimate::UNKNOWN),
        false => call.ask(StatedPopulation, node, columns.clone()),
    }
}

/// The number of values that a provider gives a column of the scan of `call`, by either kind that counts them.
#[inline]
pub(crate) fn stated_values<K: Kind>(call: &Call<'_, K>, column: ColumnId) -> Result<Estimate> {
    let stated = stated_population(call, call.node(), &column.into())?;
    if stated.is_known() || !is_stated(call, PopulationSize, column.into())? {
        return Ok(stated);
    }
    call.ask(PopulationSize, call.node(), column.into())
}

fn population(_: &AnyNode, call: &Call<'_, StatedPopulation>) -> Answer<StatedPopulation> {
    let columns = call.args();
    if is_stated(call, DistinctRowCount, columns.clone())? {
        return call.ask(DistinctRowCount, call.node(), columns).map(Some);
    }
    let Some(input) = call.input_with_all(&columns) else { return Ok(None) };
    let own = |node| call.ask(PopulationSize, node, columns.clone());
    let kept = own(call.node())?.zip(own(input)?, |here, below| here / below).value().unwrap_or(1.0);
    Ok(Some(call.forward(input)? * kept))
}

/// How the truth of a predicate follows from that of its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Connective {
    And,
    Or,
    Not,
}

/// A list is an `OR` of equalities, and `<>` is the negation of one.
pub(crate) fn parts_of(plan: &Plan, predicate: ExprId) -> Option<(Connective, SmallVec<[ExprId; 8]>)> {
    let equal = |left, right| plan.compare(Comparison::Eq, left, right);
    Some(match plan.expr(predicate).parts() {
        (ExprKind::And | ExprKind::Prefilter, parts) => (Connective::And, parts.into()),
        (ExprKind::Or, parts) => (Connective::Or, parts.into()),
        (ExprKind::Not, parts) => (Connective::Not, parts.into()),
        (ExprKind::Compare(Comparison::NotEq), &[left, right]) => (Connective::Not, [equal(left, right)][..].into()),
        (ExprKind::InList, [operand, candidates @ ..]) if candidates.len() <= MOST_CANDIDATES => {
            let mut parts: SmallVec<_> = candidates.iter().map(|&candidate| equal(*operand, candidate)).collect();
            parts.sort_unstable();
            parts.dedup();
            (Connective::Or, parts)
        }
        _ => return None,
    })
}

pub(crate) fn is_compound(plan: &Plan, predicate: ExprId) -> bool {
    parts_of(plan, predicate).is_some()
}

fn predicate(_: &AnyNode, call: &Call<'_, IsPredicateStated>) -> Answer<IsPredicateStated> {
    let predicate = call.args();
    for part in parts_of(call.plan(), predicate).into_iter().flat_map(|(_, parts)| parts) {
        if call.ask(IsPredicateStated, call.node(), part)? {
            return Ok(Some(true));
        }
    }
    Ok(Some(is_stated_below(call, predicate)? || is_stated(call, Selectivity, predicate)?))
}

/// [`IsPredicateStated`], of the input that has the columns of `predicate`.
pub(crate) fn is_stated_below<K: Kind>(call: &Call<'_, K>, predicate: ExprId) -> Result<bool> {
    let plan = call.plan();
    let project = plan.node(call.node()).operator::<Project>();
    let below = project.and_then(|it| plan.substitute(predicate, |column| it.definition(column))).unwrap_or(predicate);
    let input = call.input_with_all(plan.expr(below).columns());
    input.map_or(Ok(false), |input| call.ask(IsPredicateStated, input, below))
}
