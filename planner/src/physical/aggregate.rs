//! Aggregates in one phase or in two.

use vaterite_algebra::{Aggregate, Distribution, Grouping, HashAggregate, Phases, Plan};

use super::comes_from_a_sort;
use crate::{Alternative, Request, Result, Traits};

fn alternative(
    plan: &Plan,
    aggregate: &Aggregate,
    phases: Phases,
    input: vaterite_algebra::NodeId,
) -> Result<Alternative> {
    Ok(Alternative::new(plan.add(HashAggregate::new(aggregate.clone(), phases), &[input])?))
}

pub(super) fn one_phase(aggregate: &Aggregate, request: &mut Request<'_>) -> Result<()> {
    let input = request.inputs()[0];
    let may_repartition = request.strategies().repartition_aggregates;
    let make = |plan: &Plan| alternative(plan, aggregate, Phases::One, input);
    match &aggregate.grouping {
        Grouping::Keys(keys) if may_repartition && !comes_from_a_sort(request.plan(), input) => {
            let (together, wanted) = (Distribution::Clustered(keys.clone()), request.required().distribution());
            if *wanted == Distribution::Single {
                let single = request.spread(Distribution::Single);
                return request.offer(&single, |plan| Ok(make(plan)?.inheriting(0, single.clone())));
            }
            let traits = request.spread(if wanted.satisfies(&together) { wanted.clone() } else { together });
            request.offer(&traits, |plan| Ok(make(plan)?.needing(0, traits.clone())))
        }
        // A row belongs to a group of each set, so the sets are always formed in a phase of their own.
        Grouping::Sets(_) => Ok(()),
        _ => {
            let gathered = request.gathered(input);
            request.offer(&request.spread(Distribution::Single), |plan| Ok(make(plan)?.needing(0, gathered)))
        }
    }
}

pub(super) fn two_phases(aggregate: &Aggregate, request: &mut Request<'_>) -> Result<()> {
    let input = request.inputs()[0];
    let delivered = match &aggregate.grouping {
        Grouping::Sets(_) => Traits::batch(),
        // Functions such as `array_agg` show the order of their input, and people rely on that.
        _ if !request.pricing().is_parallel() || comes_from_a_sort(request.plan(), input) => return Ok(()),
        Grouping::Keys(keys) if request.strategies().repartition_aggregates => {
            request.spread(Distribution::Hash(keys.clone()))
        }
        _ => request.spread(Distribution::Single),
    };
    request.offer(&delivered, |plan| alternative(plan, aggregate, Phases::Two, input))
}
