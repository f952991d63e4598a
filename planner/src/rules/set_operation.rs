//! Flattens set operations.

use vaterite_algebra::{ColumnId, NodeId, Plan, Project, Quantifier, SetKind, SetOperation};

use super::Offer;
use crate::{Match, Result, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::of("UnionMerge", merge_unions)]
}

/// `operation` over other inputs, each with the columns that it feeds. There is at least one.
pub(crate) fn with_branches(
    plan: &Plan,
    operation: &SetOperation,
    branches: Vec<(NodeId, Vec<ColumnId>)>,
) -> Result<NodeId> {
    if let [(input, sources)] = &branches[..] {
        let computed =
            operation.columns.iter().copied().zip(sources.iter().map(|&source| plan.reference(source))).collect();
        let renamed = plan.build_on(*input).apply(Project::new(operation.columns.clone(), computed))?;
        return Ok(if operation.quantifier == Quantifier::All { renamed } else { renamed.distinct()? }.node());
    }
    let (inputs, lists): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    Ok(plan.add(SetOperation::new(operation.kind, operation.quantifier, operation.columns.clone(), lists), &inputs)?)
}

/// A `UNION` under a `UNION ALL` must stay: it removes duplicates that the outer one would keep.
fn merge_unions(found: &Match<'_>, top: &SetOperation) -> Offer {
    let plan = found.plan();
    let absorbed = |input: NodeId| {
        let inner = plan.node(input).operator::<SetOperation>().filter(|inner| inner.kind == SetKind::Union)?;
        (inner.quantifier == Quantifier::All).then_some(inner)
    };
    if top.kind != SetKind::Union || !found.inputs(0).iter().any(|&input| absorbed(input).is_some()) {
        return Ok(None);
    }
    let mut pending: Vec<_> = found.inputs(0).iter().copied().zip(top.input_columns.iter().cloned()).rev().collect();
    let mut branches = Vec::new();
    // A sub-plan that is read twice on each level would double the branches each time.
    while let Some((input, columns)) = pending.pop() {
        match absorbed(input) {
            Some(_) if branches.len() + pending.len() > plan.node_count() => return Ok(None),
            Some(inner) => {
                pending.extend(plan.node(input).inputs().iter().enumerate().rev().map(|(position, &branch)| {
                    (branch, columns.iter().filter_map(|&column| inner.source(column, position)).collect())
                }))
            }
            None => branches.push((input, columns)),
        }
    }
    with_branches(plan, top, branches).map(Some)
}
