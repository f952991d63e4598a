//! Reading an input twice, with the same rows.

use vaterite_algebra::{
    Aggregate, ColumnSet, Filter, FrameUnit, Grouping, Hint, HoldError, Join, JoinKind, Limit, Materialize, Node,
    NodeId, Plan, Project, Scan, Sort, TableKind, Window, WindowCall,
};
use vaterite_metadata::{AtLeast, MinRows};

use super::guards::Guard;
use super::subqueries::is_summary;
use crate::effects::{all_nodes, any_node, is_loop};
use crate::rewrite::filtered;
use crate::rules::sort::shows_order;
use crate::{Context, Convention, Result};

pub(super) const OUTER_ROWS_VARY: &str =
    "a limit, a window or a volatile call may give it other outer rows on each run";

pub(super) fn can_materialize(context: &Context<'_>) -> bool {
    context.strategies.materialize && context.convention == Convention::BATCH
}

/// Whether the node's own result depends on how ties are broken.
fn depends_on_order(plan: &Plan, node: &Node) -> bool {
    let treats_peers_alike = |(_, windowed): &(_, WindowCall)| match windowed.call.function.name() {
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => true,
        "count" | "sum" | "avg" | "min" | "max" => windowed.frame.unit != FrameUnit::Rows,
        _ => false,
    };
    node.operator::<Limit>().is_some() && !is_settled_top(plan, node, node.column_set())
        || node.operator::<Window>().is_some_and(|window| !window.calls.iter().all(treats_peers_alike))
        || node.operator::<Aggregate>().is_some_and(|aggregate| shows_order(aggregate) && !is_summary(aggregate))
}

/// Whether `node` is a top-N by all of `columns`, and so has the same values in them however it breaks ties.
pub(super) fn is_settled_top(plan: &Plan, node: &Node, columns: &ColumnSet) -> bool {
    let (Some(Limit { .. }), &[input]) = (node.operator(), node.inputs()) else { return false };
    let Some(sort) = plan.node(input).operator::<Sort>() else { return false };
    let is_key = |column| sort.keys.iter().any(|key| key.column == column);
    columns.iter().all(|column| is_key(column) && !plan.column(column).data_type().has_distinct_equals())
}

/// Whether two runs of the plan may have different rows.
pub(super) fn varies(context: &Context<'_>, root: NodeId) -> bool {
    let plan = context.plan();
    let is_computed_anew = |node: &Node| node.operator::<Materialize>().is_none();
    plan.node(root).is_volatile() || any_node(plan, root, is_computed_anew, |node| depends_on_order(plan, node))
}

/// Whether the plan has the same rows when it runs again as a query of its own.
pub(super) fn can_replay(plan: &Plan, root: NodeId) -> bool {
    let scans = |node: &Node, kind| node.operator::<Scan>().is_some_and(|scan| scan.table.kind == kind);
    let is_one_round = any_node(plan, root, |node| !is_loop(node), |node| scans(node, TableKind::LoopVariable));
    let differs = |node: &Node| node.is_volatile() || depends_on_order(plan, node) || scans(node, TableKind::Stream);
    !is_one_round && !all_nodes(plan, root).any(differs)
}

/// The rows of `left` that pass `guard`, by as little of the plan as gives the same values in `columns`.
pub(super) fn guarded_rows(context: &Context<'_>, left: NodeId, guard: Guard, columns: &ColumnSet) -> Result<NodeId> {
    let plan = context.plan();
    let needed = guard.iter().flat_map(|&guard| plan.expr(guard).columns()).chain(columns).collect();
    filtered(plan, deciding_rows(context, left, &needed)?, guard)
}

/// `root` without the nodes on top that do not change which values its `columns` have, nor whether it has a row.
fn deciding_rows(context: &Context<'_>, mut root: NodeId, columns: &ColumnSet) -> Result<NodeId> {
    let plan = context.plan();
    loop {
        let node = plan.node(root);
        let keeps_each_row = match (node.operator::<Join>(), node.operator::<Limit>()) {
            (Some(join), _) if join.kind == JoinKind::Inner => {
                // A subquery that a left row needs has its row, or fails.
                let right = plan.node(node.inputs()[1]);
                let subquery = right.operator::<HoldError>().map_or(node.inputs()[1], |_| right.inputs()[0]);
                let has_partner = context.query().get(MinRows, subquery)? > AtLeast(0);
                has_partner && plan.conjuncts(join.condition).next().is_none()
            }
            (Some(join), _) => matches!(join.kind, JoinKind::Left | JoinKind::Mark(_)),
            (_, Some(limit)) => columns.is_empty() && limit.offset == 0 && limit.fetch != Some(0),
            _ => {
                node.operator::<Project>().is_some()
                    || node.operator::<Sort>().is_some()
                    || node.operator::<Window>().is_some()
                    || node.exact_operator::<Hint>().is_some()
                    || node.operator::<Aggregate>().is_some_and(|it| matches!(it.grouping, Grouping::Keys(_)))
            }
        };
        let own = columns.intersection(node.column_set());
        match node.inputs().first() {
            Some(&input) if keeps_each_row && own.is_subset(plan.node(input).column_set()) => root = input,
            _ => return Ok(root),
        }
    }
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
