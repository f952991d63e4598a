//! Removes needless `DISTINCT`s and grouping columns.

use vaterite_algebra::{Aggregate, ColumnSet, Grouping, Project, Quantifier};
use vaterite_metadata::{ColumnUniqueness, FunctionalDependencies};

use super::Offer;
use crate::rewrite::narrowed;
use crate::{Match, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::of("DistinctRemove", remove_distinct),
        Rule::of("AggregateCallDistinctRemove", remove_distinct_of_calls),
        Rule::of_pair("AggregateReduceKeys", reduce_keys),
    ]
}

/// The key must be strict: over a `UNIQUE` column with two NULLs, `DISTINCT` still removes a row.
fn remove_distinct(found: &Match<'_>, aggregate: &Aggregate) -> Offer {
    let Aggregate { grouping: Grouping::Keys(keys), calls, .. } = aggregate else { return Ok(None) };
    let (input, keys) = (found.input(0, 0), ColumnSet::from(&keys[..]));
    let is_needless = calls.is_empty() && found.query().ask(ColumnUniqueness, input, keys.clone())?;
    is_needless.then(|| narrowed(found.plan(), input, &keys)).transpose()
}

/// `count(DISTINCT x)` is `count(x)` if `x` never repeats within a group.
fn remove_distinct_of_calls(found: &Match<'_>, old: &Aggregate) -> Offer {
    let (plan, input) = (found.plan(), found.input(0, 0));
    if old.calls.iter().all(|(_, call)| call.quantifier == Quantifier::All) {
        return Ok(None);
    }
    let keys = if let Grouping::Keys(keys) = &old.grouping { &keys[..] } else { &[] };
    let mut aggregate = old.clone();
    for (_, call) in aggregate.calls.iter_mut().filter(|(_, call)| call.quantifier == Quantifier::Distinct) {
        let arguments = call
            .args
            .iter()
            .filter_map(|&arg| plan.widened_column(arg))
            .filter(|&column| found.columns_of(input).contains(column));
        if found.query().ask(ColumnUniqueness, input, keys.iter().copied().chain(arguments).collect())? {
            call.quantifier = Quantifier::All;
        }
    }
    (aggregate != *old).then(|| Ok(plan.add(aggregate, &[input])?)).transpose()
}

/// Drops a grouping column that nothing reads and that the others determine.
///
/// The last one stays, even if it is constant: without it, empty input would yield a row.
fn reduce_keys(found: &Match<'_>, project: &Project, aggregate: &Aggregate) -> Offer {
    let plan = found.plan();
    let Grouping::Keys(keys) = &aggregate.grouping else { return Ok(None) };
    let is_read = |key| {
        found.columns_of(found.node(0)).contains(key)
            || project.computed().iter().any(|&(_, expr)| plan.expr(expr).columns().contains(key))
    };
    let mut kept = keys.clone();
    for &key in keys.iter().filter(|&&key| !is_read(key)) {
        let others: ColumnSet = kept.iter().copied().filter(|&other| other != key).collect();
        if !others.is_empty() && found.query().get(FunctionalDependencies, found.input(1, 0))?.determines(&others, key)
        {
            kept.retain(|&other| other != key);
        }
    }
    if kept.len() == keys.len() {
        return Ok(None);
    }
    found
        .over(0, &[plan.add(Aggregate::new(Grouping::Keys(kept), aggregate.calls.clone()), found.inputs(1))?])
        .map(Some)
}
