//! Settles which tables are streams and which columns are time attributes, before any rewrite can blur that.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{ExprId, Node, NodeId, Plan, Project, Scan, Table, TableKind};
use vaterite_metadata::{TimeAttribute, TimeAttributes};

use super::is_stream;
use crate::effects::all_nodes;
use crate::rewrite::rewrite_top_down;
use crate::{Context, Convention, Error, Result};

/// Every node below `root`, once.
pub(super) fn nodes_below(plan: &Plan, root: NodeId) -> Vec<NodeId> {
    let (mut seen, mut found, mut next) = (HashSet::new(), vec![root], 0);
    while let Some(&id) = found.get(next) {
        found.extend(plan.node(id).inputs().iter().copied().filter(|&input| seen.insert(input)));
        next += 1;
    }
    found
}

fn is_declared(table: &Table) -> bool {
    table.kind == TableKind::Stream || table.watermark.is_some()
}

/// Whether a scan of the plan or of its subqueries has a table that is a stream in any plan.
pub(crate) fn reads_a_declared_stream(plan: &Plan, root: NodeId) -> bool {
    all_nodes(plan, root).filter_map(Node::operator::<Scan>).any(|scan| is_declared(&scan.table))
}

/// Whether the plan is a stream once [`mark_streams`] has run.
pub(crate) fn will_be_stream(context: &Context<'_>, root: NodeId) -> bool {
    let is_stream = |table: &Table| is_declared(table) || context.replays_tables && table.kind == TableKind::Stored;
    let mut scans = all_nodes(context.plan(), root).filter_map(Node::operator::<Scan>);
    context.convention == Convention::STREAM && scans.any(|scan| is_stream(&scan.table))
}

/// A table with a watermark is a stream. If the plan then has none, every table is replayed as one.
pub(super) fn mark_streams(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    let plan = context.plan();
    let has_declared = nodes_below(plan, root)
        .into_iter()
        .filter_map(|id| plan.node(id).operator::<Scan>())
        .any(|it| is_declared(&it.table));
    let mut marked = HashMap::new();
    rewrite_top_down(plan, root, &mut |id| {
        let Some(Scan { table, columns, .. }) = plan.node(id).exact_operator() else { return Ok(None) };
        if table.kind != TableKind::Stored || (has_declared && !is_declared(table)) {
            return Ok(None);
        }
        let stream = marked.entry(Arc::as_ptr(table)).or_insert_with(|| {
            let mut stream = Table::clone(table);
            stream.kind = TableKind::Stream;
            Arc::new(stream)
        });
        Ok(Some(plan.add(Scan::new(stream.clone(), columns.clone()), &[])?))
    })
}

/// Refuses a window over a plain timestamp, even one that a later rewrite would reduce to a time attribute.
pub(super) fn check_windows(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    for id in nodes_below(context.plan(), root) {
        // The bounds of a join may still be in a filter above it.
        check_windows_of(context, id, |_| true)?;
    }
    Ok(root)
}

/// Refuses the windows that the projection `id` assigns, unless their time is an attribute that `serves`.
pub(super) fn check_windows_of(context: &Context<'_>, id: NodeId, serves: fn(TimeAttribute) -> bool) -> Result<()> {
    let (plan, node) = (context.plan(), context.plan().node(id));
    let definitions = node.operator::<Project>().into_iter().flat_map(Project::computed);
    for window in definitions.filter_map(|&(_, expr)| plan.window_assignment(expr)) {
        let attributes = context.query().get(TimeAttributes, node.inputs()[0])?;
        let found = attributes.iter().find(|&&(column, _)| plan.reference(column) == window.time);
        let reason = match found {
            Some(&(_, attribute)) if serves(attribute) => continue,
            _ if !is_stream(context, id)? => continue,
            Some(_) => {
                "it is no time attribute after a join without time bounds, which may bring back a row of any age"
            }
            None => {
                "it is no time attribute; declare a WATERMARK for it or use PROCTIME(), and pass it on unchanged, \
                 through no aggregate or top-N"
            }
        };
        return Err(window_refusal(plan, window.time, reason));
    }
    Ok(())
}

fn window_refusal(plan: &Plan, time: ExprId, reason: &str) -> Error {
    Error::NotStreamable { operator: format!("a window over {}", plan.show(time)), reason: reason.to_owned() }
}

/// Whether time advances anywhere in the plan. Its joins then keep their order, on which their time bounds depend.
pub(crate) fn has_time_attributes(context: &Context<'_>, root: NodeId) -> Result<bool> {
    let mut nodes = nodes_below(context.plan(), root).into_iter();
    nodes.try_fold(false, |found, id| Ok(found || !context.query().get(TimeAttributes, id)?.is_empty()))
}
