//! Propagates inputs that are proven to have no rows. An estimate of none proves nothing.

use vaterite_algebra::{Join, JoinKind, NodeId, SetKind, SetOperation, Side, Values};
use vaterite_metadata::{Bound, MaxRows};

use super::Offer;
use super::set_operation::with_branches;
use crate::rewrite::{extended, is_lateral, padded};
use crate::{Match, Operand, Result, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        // The bound knows that a global aggregate has a row even without input.
        Rule::new("PruneEmpty", Operand::any(), |found| {
            let plan = found.plan();
            Ok(Some(plan.add(Values::new(plan.node(found.node(0)).columns().to_vec(), Vec::new()), &[])?))
        })
        .matches(|found| is_empty(found, found.node(0))),
        Rule::of("JoinPruneEmptySide", join),
        Rule::of("SetOperationPruneEmptyInput", set_operation),
    ]
}

fn is_empty(found: &Match<'_>, node: NodeId) -> Result<bool> {
    Ok(found.query().get(MaxRows, node)? == Bound::AtMost(0))
}

/// Nothing matches, so what is left is the side that the join preserves.
fn join(found: &Match<'_>, &Join { kind, .. }: &Join) -> Offer {
    let (plan, [left, right]) = (found.plan(), found.sides(0));
    Ok(Some(match kind {
        JoinKind::Anti if is_empty(found, right)? => left,
        JoinKind::Mark(mark) if is_empty(found, right)? => extended(plan, left, vec![(mark, plan.literal(false))])?,
        _ if kind.pads(Side::Right) && is_empty(found, right)? => padded(plan, left, plan.node(right).columns())?,
        _ if kind.pads(Side::Left) && !is_lateral(plan, [left, right]) && is_empty(found, left)? => {
            padded(plan, right, plan.node(left).columns())?
        }
        _ => return Ok(None),
    }))
}

fn set_operation(found: &Match<'_>, operation: &SetOperation) -> Offer {
    let mut branches = Vec::new();
    for (position, (&input, columns)) in found.inputs(0).iter().zip(&operation.input_columns).enumerate() {
        let adds_nothing = operation.kind == SetKind::Union || (operation.kind == SetKind::Except && position > 0);
        if !(adds_nothing && is_empty(found, input)?) {
            branches.push((input, columns.clone()));
        }
    }
    let has_changed = !branches.is_empty() && branches.len() < operation.input_columns.len();
    has_changed.then(|| with_branches(found.plan(), operation, branches)).transpose()
}
