//! Removes sorts and sort keys that decide nothing.

use vaterite_algebra::{Aggregate, ColumnSet, Join, Limit, NodeId, Plan, Project, Sort};
use vaterite_metadata::{Collation, FunctionalDependencies};

use super::{Offer, pair};
use crate::{Match, Operand, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("SortRemove", Operand::of::<Sort>(), |found| Ok(Some(found.input(0, 0)))).matches(|found| {
            let input = found.input(0, 0);
            let is_sorted = found.query().get(Collation, input)?.starts_with(&found.operator::<Sort>(0)?.keys);
            Ok(is_sorted && comes_straight_from_a_sort(found.plan(), input))
        }),
        Rule::new("SortReduceKeys", Operand::of::<Sort>(), reduce_keys),
        Rule::new("SortBelowSortRemove", pair::<Sort, Sort>(), unsorted_inputs),
        Rule::new("SortBelowJoinRemove", Operand::of::<Join>(), unsorted_inputs),
        Rule::new("SortBelowAggregateRemove", pair::<Aggregate, Sort>(), unsorted_inputs)
            .matches(|found| Ok(!shows_order(found.operator(0)?))),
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
fn reduce_keys(found: &Match<'_>) -> Offer {
    let (sort, input) = (found.operator::<Sort>(0)?, found.input(0, 0));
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
