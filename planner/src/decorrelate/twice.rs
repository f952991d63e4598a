//! Reading an input twice, with the same rows.

use vaterite_algebra::{Aggregate, Filter, Limit, Materialize, Node, NodeId, Project, Scan, Window};

use crate::effects::any_node;
use crate::rules::sort::shows_order;
use crate::{Context, Convention, Result};

pub(super) fn can_materialize(context: &Context<'_>) -> bool {
    context.strategies.materialize && context.convention == Convention::BATCH
}

/// Whether two runs of the plan may have different rows.
pub(super) fn varies(context: &Context<'_>, root: NodeId) -> bool {
    let depends_on_order = |node: &Node| {
        node.operator::<Limit>().is_some()
            || node.operator::<Window>().is_some()
            || node.operator::<Aggregate>().is_some_and(shows_order)
    };
    let is_computed_anew = |node: &Node| node.operator::<Materialize>().is_none();
    context.plan().node(root).is_volatile() || any_node(context.plan(), root, is_computed_anew, depends_on_order)
}

/// `root`, computed once unless a second run is as good and costs only a scan.
pub(super) fn readable_twice(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    let plan = context.plan();
    let does_work = |node: &Node| {
        node.operator::<Scan>().is_none() && node.operator::<Filter>().is_none() && node.operator::<Project>().is_none()
    };
    let is_materialized = plan.node(root).operator::<Materialize>().is_some();
    if !is_materialized
        && (varies(context, root) || can_materialize(context) && any_node(plan, root, |_| true, does_work))
    {
        return Ok(plan.add(Materialize, &[root])?);
    }
    Ok(root)
}

/// `root`, in a form that draws its volatile calls once, even if it comes to be part of a correlated subquery.
pub(super) fn drawn_once(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    let plan = context.plan();
    Ok(if plan.node(root).is_volatile() { plan.add(Materialize, &[root])? } else { root })
}
