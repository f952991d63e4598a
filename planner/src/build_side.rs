//! The cost estimator for joins: it loads the side that takes less memory.

use vaterite_algebra::{ClassId, HashJoin, Join, NestedLoopJoin, NodeId, Side};
use vaterite_metadata::{OutputBytes, Query};

use crate::Result;

/// Gives a logical join its algorithm and its build side.
pub(crate) fn choose(query: &Query<'_>, id: NodeId) -> Result<NodeId> {
    let plan = query.plan();
    let node = plan.node(id);
    let (Some(join), &[left, right]) = (node.operator::<Join>(), node.inputs()) else { return Ok(id) };
    if node.class() != ClassId::of::<Join>() {
        return Ok(id);
    }
    let columns = [left, right].map(|input| plan.node(input).column_set());
    // The right input of a lateral join runs anew for each left row, so there is nothing to load.
    if !plan.node(right).outer_columns().is_disjoint(columns[0]) {
        return Ok(id);
    }
    // One NULL on the right decides for every left row, so the left rows must be the ones that wait.
    if join.null_aware_key(plan, columns[0], columns[1]).is_some() {
        return Ok(plan.add(HashJoin::new(join.clone(), Side::Left), node.inputs())?);
    }

    let bytes = |input| query.get(OutputBytes, input).map(|bytes| bytes.value().unwrap_or(f64::INFINITY));
    let build = if bytes(left)? < bytes(right)? { Side::Left } else { Side::Right };
    Ok(match join.equi_keys(plan, columns[0], columns[1]).next() {
        Some(_) => plan.add(HashJoin::new(join.clone(), build), node.inputs())?,
        None => plan.add(NestedLoopJoin::new(join.clone(), build), node.inputs())?,
    })
}
