//! Turns off those shortcuts of DataFusion's physical rules that would give a plan wrong rows.

use datafusion::config::OptimizerOptions;
use hashbrown::HashSet;
use vaterite_algebra::{Aggregate, Grouping, Join, Node, NodeId, Plan, Window};

fn nodes_below(plan: &Plan, root: NodeId) -> impl Iterator<Item = &Node> {
    let mut pending = vec![root];
    let mut seen = HashSet::new();
    std::iter::from_fn(move || {
        let id = pending.pop()?;
        let children = plan.node(id).inputs().iter().copied().chain(plan.subqueries(id));
        pending.extend(children.filter(|&child| seen.insert(child)));
        Some(plan.node(id))
    })
}

fn global_aggregate(node: &Node) -> Option<&Aggregate> {
    node.operator::<Aggregate>().filter(|aggregate| aggregate.grouping == Grouping::Global)
}

fn joins_on_floats(plan: &Plan, node: &Node) -> bool {
    let (Some(join), &[left, right]) = (node.operator::<Join>(), node.inputs()) else { return false };
    let mut keys = join.equi_keys(plan, plan.node(left).column_set(), plan.node(right).column_set());
    keys.any(|key| plan.expr(key.left).data_type().is_float())
}

/// Changes the settings of those shortcuts that have one.
pub fn keep_sound_shortcuts(settings: &mut OptimizerOptions, plan: &Plan, root: NodeId) {
    for node in nodes_below(plan, root) {
        // A top-N cuts the groups of an aggregate even if a window between the two reads them all.
        settings.enable_topk_aggregation &= node.operator::<Window>().is_none();
        // Files are skipped by the extremes so far of just some calls, though they may hold those of the others.
        settings.enable_aggregate_dynamic_filter_pushdown &= global_aggregate(node).is_none_or(|it| it.calls.len() < 2);
        // A join takes 0 and -0 for equal, and its filter does not.
        settings.enable_join_dynamic_filter_pushdown &= !joins_on_floats(plan, node);
    }
}
