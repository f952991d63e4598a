//! Removes sorts and sort keys that decide nothing.

use vaterite_algebra::{Aggregate, ColumnSet, Join, Limit, NodeId, Plan, Project, Sort};
use vaterite_metadata::{Collation, FunctionalDependencies};

use super::Offer;
use crate::{Match, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::of("SortRemove", |found, sort: &Sort| {
            let input = found.input(0, 0);
            let is_sorted = found.query().get(Collation, input)?.starts_with(&sort.keys);
            Ok((is_sorted && comes_straight_from_a_sort(found.plan(), input)).then_some(input))
        }),
        Rule::of("SortReduceKeys", reduce_keys),
        Rule::of_pair("SortBelowSortRemove", |found, _: &Sort, _: &Sort| unsorted_inputs(found)),
        Rule::of("SortBelowJoinRemove", |found, _: &Join| unsorted_inputs(found)),
        Rule::of_pair("SortBelowAggregateRemove", |found, aggregate, _: &Sort| {
            if shows_order(aggregate) { Ok(None) } else { unsorted_inputs(found) }
        }),
    ]
}

/// Functions such as `array_agg` show the order of their input, and people rely on that.
pub(crate) fn shows_order(aggregate: &Aggregate) -> bool {
    !aggregate.calls.iter().all(|(_, call)| matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max"))
}

/// An engine may spread filters and computations over several threads unless something above asks for the order.
fn comes_straight_from_a_sort(plan: &Plan, mut id: NodeId) -> bool {
    loop {
        let node = plan.node(id);
        if node.operator::<Limit>().is_none()
            && node.operator::<Project>().is_none_or(|project| !project.computed().is_empty())
        {
            return node.operator::<Sort>().is_some();
        }
        id = node.inputs()[0];
    }
}

/// A key that the keys before it determine never breaks a tie. That includes a constant, and any key of a single row.
fn reduce_keys(found: &Match<'_>, sort: &Sort) -> Offer {
    let input = found.input(0, 0);
    let dependencies = found.query().get(FunctionalDependencies, input)?;
    let (mut kept, mut before) = (Vec::new(), ColumnSet::new());
    for key in &sort.keys {
        if !dependencies.determines(&before, key.column) {
            kept.push(*key);
            before.insert(key.column);
        }
    }
    Ok(match kept.len() {
        0 => Some(input),
        count if count == sort.keys.len() => None,
        _ => Some(found.plan().add(Sort::new(kept), &[input])?),
    })
}

/// Only a sort directly below goes. One under a limit chooses the rows.
fn unsorted_inputs(found: &Match<'_>) -> Offer {
    let unsorted = |&input: &NodeId| {
        let node = found.plan().node(input);
        node.operator::<Sort>().map_or(input, |_| node.inputs()[0])
    };
    found.over(0, &found.inputs(0).iter().map(unsorted).collect::<Vec<_>>()).map(Some)
}
