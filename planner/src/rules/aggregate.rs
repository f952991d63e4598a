//! Removes needless `DISTINCT`s and grouping columns, and turns `DISTINCT` calls into groupings.

use vaterite_algebra::{Aggregate, AggregateCall, ColumnSet, Grouping, Project, Quantifier};
use vaterite_metadata::{ColumnUniqueness, FunctionalDependencies};

use super::{Offer, pair};
use crate::rewrite::{extended, narrowed};
use crate::{Convention, Match, Operand, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("DistinctRemove", Operand::of::<Aggregate>(), remove_distinct),
        Rule::new("AggregateCallDistinctRemove", Operand::of::<Aggregate>(), remove_distinct_of_calls),
        Rule::new("AggregateReduceKeys", pair::<Project, Aggregate>(), reduce_keys),
    ]
}

/// `f(DISTINCT x) GROUP BY k` is `f(x)` over `GROUP BY k, x`, if all calls are of the same distinct arguments.
pub(crate) fn distinct_to_grouping() -> Rule {
    Rule::new("AggregateDistinctToGrouping", Operand::of::<Aggregate>(), expand_distinct)
        .matches(|found| Ok(found.convention == Convention::BATCH))
}

fn expand_distinct(found: &Match<'_>) -> Offer {
    let plan = found.plan();
    let input = found.input(0, 0);
    let aggregate = found.operator::<Aggregate>(0)?;
    let Some((_, first)) = aggregate.calls.first() else { return Ok(None) };
    // A value that two groups of the finest set have would count twice in a coarser one.
    if let Grouping::Sets(_) = aggregate.grouping {
        return Ok(None);
    }
    let is_alike = |call: &AggregateCall| {
        call.quantifier == Quantifier::Distinct
            && call.args == first.args
            && call.filter.is_none()
            && call.order_by.is_empty()
    };
    // An engine keeps a set of numbers for each group at less cost than it groups twice.
    let is_cheap = |call: &AggregateCall| {
        matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max")
            && matches!(call.args[..], [only] if plan.expr(only).data_type().fixed_width().is_some())
    };
    let calls = || aggregate.calls.iter().map(|(_, call)| call);
    let is_volatile = first.args.iter().any(|&arg| plan.expr(arg).is_volatile());
    if first.args.is_empty() || is_volatile || !calls().all(is_alike) || calls().all(is_cheap) {
        return Ok(None);
    }

    let mut keys = aggregate.grouping.input_columns();
    let mut computed = Vec::new();
    let mut args = first.args.clone();
    // A constant, such as a separator, stays one.
    for arg in args.iter_mut().filter(|arg| !plan.expr(**arg).columns().is_empty()) {
        let own = plan.expr(*arg).as_column().filter(|&column| found.columns_of(input).contains(column));
        let column = own.unwrap_or_else(|| plan.new_column(plan.show(*arg), plan.expr(*arg).data_type().clone()));
        computed.extend(own.is_none().then_some((column, *arg)));
        keys.push(column);
        *arg = plan.reference(column);
    }
    let keys = ColumnSet::from(&keys[..]);
    if keys.is_empty() {
        return Ok(None);
    }
    let distinct = plan.build_on(extended(plan, input, computed)?).aggregate(keys.as_slice(), Vec::new())?;
    let mut plain = aggregate.clone();
    for (_, call) in &mut plain.calls {
        call.quantifier = Quantifier::All;
        call.args.clone_from(&args);
    }
    Ok(Some(distinct.apply(plain)?.node()))
}

/// The key must be strict: over a `UNIQUE` column with two NULLs, `DISTINCT` still removes a row.
fn remove_distinct(found: &Match<'_>) -> Offer {
    let Aggregate { grouping: Grouping::Keys(keys), calls, .. } = found.operator(0)? else { return Ok(None) };
    let (input, keys) = (found.input(0, 0), ColumnSet::from(&keys[..]));
    let is_needless = calls.is_empty() && found.query().ask(ColumnUniqueness, input, keys.clone())?;
    is_needless.then(|| narrowed(found.plan(), input, &keys)).transpose()
}

/// `count(DISTINCT x)` is `count(x)` if `x` never repeats within a group.
fn remove_distinct_of_calls(found: &Match<'_>) -> Offer {
    let (plan, input, old) = (found.plan(), found.input(0, 0), found.operator::<Aggregate>(0)?);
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
fn reduce_keys(found: &Match<'_>) -> Offer {
    let (plan, project, aggregate) = (found.plan(), found.operator::<Project>(0)?, found.operator::<Aggregate>(1)?);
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
