//! Gives each join its algorithm, and loads the side that takes less memory.

use vaterite_algebra::{HashJoin, Join, NestedLoopJoin, Side};
use vaterite_metadata::OutputBytes;

use super::Offer;
use crate::rewrite::is_lateral;
use crate::{Match, Operand, Rule};

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::new("JoinImplementation", Operand::of::<Join>(), implement)]
}

fn implement(found: &Match<'_>) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(0));
    // The right input of a lateral join runs anew for each left row, so there is nothing to load.
    let Some(join) = plan.node(found.node(0)).exact_operator::<Join>().filter(|_| !is_lateral(plan, inputs)) else {
        return Ok(None);
    };
    let [left, right] = inputs.map(|input| found.columns_of(input));
    // One NULL on the right decides for every left row, so the left rows must be the ones that wait.
    if join.null_aware_key(plan, left, right).is_some() {
        return Ok(Some(plan.add(HashJoin::new(join.clone(), Side::Left), &inputs)?));
    }
    let bytes = |input| found.query().get(OutputBytes, input).map(|bytes| bytes.value().unwrap_or(f64::INFINITY));
    let build = if bytes(inputs[0])? < bytes(inputs[1])? { Side::Left } else { Side::Right };
    Ok(Some(match join.equi_keys(plan, left, right).next() {
        Some(_) => plan.add(HashJoin::new(join.clone(), build), &inputs)?,
        None => plan.add(NestedLoopJoin::new(join.clone(), build), &inputs)?,
    }))
}
