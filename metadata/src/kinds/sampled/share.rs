//! Selectivity, counted on a sample.

use std::sync::Arc;

use smallvec::SmallVec;
use vaterite_algebra::{AnyNode, Exchange, ExprId, Filter, Hint, Join, Project, RowSet, Scan, Sort, Window};

use super::Sampled;
use crate::estimation::share_from_sample;
use crate::kinds::support::from_columns;
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Range, Result, Selectivity, Source};

/// The stored rows of a node's view that satisfy a predicate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matching;

#[derive(Clone, Debug)]
pub(super) struct Matches {
    pub(super) rows: Arc<RowSet>,
    /// The conjuncts that were evaluated, and those that could not be.
    evaluated: ExprId,
    left_over: ExprId,
}

impl Kind for Matching {
    const NAME: &'static str = "matching_sample_rows";
    const NATURE: Nature = Nature::Estimate;
    type Args = ExprId;
    type Value = Option<Matches>;

    fn unknown() -> Self::Value {
        None
    }
}

/// What the built-in provider gives as the [`Selectivity`] on a node that has a view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampledShare;

impl Kind for SampledShare {
    const NAME: &'static str = "sampled_share";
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
        .on::<Matching, AnyNode>(matching)
        .same_as_input::<Matching, Sort>()
        .same_as_input::<Matching, Exchange>()
        .on::<Matching, Project>(|project, call| {
            project.computed().is_empty().then(|| call.forward(call.input(0))).transpose()
        })
        .unknown::<SampledShare, AnyNode>()
        .same_as_input::<SampledShare, Sort>()
        .same_as_input::<SampledShare, Exchange>()
        .same_as_input::<SampledShare, Hint>()
        .on::<SampledShare, Window>(|_, call| call.ask(Selectivity, call.node(), call.args()).map(Some))
        .on::<SampledShare, Project>(|project, call| {
            let below = call.plan().substitute(call.args(), |column| project.definition(column));
            below.map(|predicate| call.ask(SampledShare, call.input(0), predicate)).transpose()
        })
        .on::<SampledShare, Scan>(|scan, call| counted(call, |predicate| from_columns::scan(scan, call, predicate)))
        .on::<SampledShare, Filter>(|filter, call| {
            counted(call, |predicate| from_columns::filter(filter, call, predicate))
        })
        .on::<SampledShare, Join>(|join, call| counted(call, |predicate| from_columns::join(join, call, predicate)))
}

fn matching(_: &AnyNode, call: &Call<'_, Matching>) -> Answer<Matching> {
    let Some(view) = call.get(Sampled, call.node())? else { return Ok(None) };
    let plan = call.plan();
    let (evaluated, left_over): (SmallVec<[ExprId; 8]>, SmallVec<[ExprId; 8]>) =
        plan.conjuncts(call.args()).partition(|&conjunct| view.can_evaluate(plan, conjunct));
    if evaluated.is_empty() {
        return Ok(None);
    }
    let (evaluated, left_over) = (plan.and(evaluated), plan.and(left_over));
    Ok(view.select(call.query(), evaluated, view.passing()).map(|rows| Some(Matches { rows, evaluated, left_over })))
}

/// How many sampled hits a prior is worth. Statistics on one column were counted on all rows, while
/// those of several are combined as if they were independent.
pub(super) fn prior_weight(prior: Estimate, columns: usize) -> f64 {
    match prior.source() {
        Source::Default => 0.5,
        _ if columns == 1 => 3.0,
        _ => 1.0,
    }
}

fn counted(call: &Call<'_, SampledShare>, from_columns: impl Fn(ExprId) -> Result<Estimate>) -> Answer<SampledShare> {
    let (node, predicate) = (call.node(), call.args());
    let Some((view, found)) = call.get(Sampled, node)?.zip(call.ask(Matching, node, predicate)?) else {
        return from_columns(predicate).map(Some);
    };
    let (prior, sampled) = (from_columns(found.evaluated)?, view.count(view.passing()));
    let weight = prior_weight(prior, call.plan().expr(found.evaluated).columns().len());
    let hits = view.count(&found.rows);
    let share = match prior.value() {
        Some(_) if hits == 0 && view.is_of_blocks() => prior,
        Some(prior) if sampled > 0 => {
            Estimate::new(share_from_sample(hits, sampled, view.coverage(), prior, weight), Source::Sample)
        }
        _ => prior,
    };
    Ok(Some(if found.evaluated == predicate { share } else { share * from_columns(found.left_over)? }))
}
