//! The sub-plans that a plan could be cut at.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{ExprId, ExprKind, Filter, Hint, Join, Limit, Materialize, NodeId, Plan, Project, Scan, Sort};
use vaterite_metadata::Collation;

use super::Share;
use super::shapes::{Shape, Shapes, TableIdentity};
use crate::effects::{any_part, can_fail, is_loop};
use crate::{Context, Error, Result};

pub(super) struct Candidates {
    /// Each ahead of those that it contains.
    pub(super) shapes: Vec<Shape>,
    /// Those of [`Materialize`] nodes, which are blocks whatever it costs.
    pub(super) required: Vec<Shape>,
    pub(super) shape_of: HashMap<NodeId, Shape>,
}

/// The inputs and subqueries of a node, unless they run once for each round of a loop.
pub(super) fn cuttable_children(plan: &Plan, id: NodeId) -> Vec<NodeId> {
    let node = plan.node(id);
    if is_loop(node) {
        return Vec::new();
    }
    node.inputs().iter().copied().chain(plan.subqueries(id)).collect()
}

fn materialized_nodes(plan: &Plan, root: NodeId) -> Vec<NodeId> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![root];
    while let Some(id) = pending.pop() {
        let node = plan.node(id);
        found.extend(node.operator::<Materialize>().map(|_| id));
        pending.extend(node.inputs().iter().copied().chain(plan.subqueries(id)).filter(|&child| seen.insert(child)));
    }
    found
}

/// Whether any table or node is read twice. Most plans end here.
fn repeats_anything(plan: &Plan, root: NodeId) -> bool {
    let (mut nodes, mut tables, mut pending) = (HashSet::new(), HashSet::new(), vec![root]);
    while let Some(id) = pending.pop() {
        let table = plan.node(id).operator::<Scan>().map(TableIdentity::of);
        if !nodes.insert(id) || table.is_some_and(|table| !tables.insert(table)) {
            return true;
        }
        pending.extend(cuttable_children(plan, id));
    }
    false
}

fn is_cross_join(plan: &Plan, id: NodeId) -> bool {
    plan.node(id).operator::<Join>().is_some_and(|join| plan.conjuncts(join.condition).next().is_none())
}

fn calls_a_function(plan: &Plan, expr: ExprId) -> bool {
    any_part(plan, expr, |part| {
        matches!(part.kind(), ExprKind::Call { .. } | ExprKind::Like { .. } | ExprKind::Subquery { .. })
    })
}

/// Whether the node does more than read a table. A trial is not spent on comparisons and arithmetic alone.
fn does_work(plan: &Plan, mut id: NodeId, share: Share) -> bool {
    loop {
        let (node, mut has_work) = (plan.node(id), false);
        if node.operator::<Project>().is_none()
            && node.operator::<Filter>().is_none()
            && node.operator::<Hint>().is_none()
        {
            return !node.inputs().is_empty();
        }
        node.for_each_expr(|expr| {
            has_work |= calls_a_function(plan, expr) || (share == Share::Always && plan.expr(expr).size() > 1)
        });
        if has_work {
            return true;
        }
        id = node.inputs()[0];
    }
}

/// Whether the node's rows are in an order that its own columns cannot state, so that a reader could not ask for it.
fn has_hidden_order(context: &Context<'_>, id: NodeId) -> Result<bool> {
    let (plan, mut node) = (context.plan(), context.plan().node(id));
    while node.operator::<Project>().is_some()
        || node.operator::<Filter>().is_some()
        || node.operator::<Limit>().is_some()
        || node.operator::<Hint>().is_some()
    {
        node = plan.node(node.inputs()[0]);
    }
    let Some(sort) = node.operator::<Sort>() else { return Ok(false) };
    Ok(context.query().get(Collation, id)?.len() < sort.keys.len())
}

impl Candidates {
    /// The shapes that have several readers, once the readers that are equal themselves count as one.
    pub(super) fn find(context: &Context<'_>, root: NodeId, share: Share) -> Result<Self> {
        let plan = context.plan();
        let mut shapes = Shapes::new(plan);
        let required: Vec<Shape> = materialized_nodes(plan, root).into_iter().map(|id| shapes.shape(id)).collect();
        if !required.is_empty() && !context.strategies.materialize {
            return Err(Error::CannotMaterialize);
        }
        if share == Share::Never || !repeats_anything(plan, root) {
            return Ok(Self { shapes: Vec::new(), required, shape_of: shapes.of_node });
        }
        let (mut reads, mut found) =
            (BTreeMap::from([(shapes.shape(root), Reads { count: 1, is_within_from: false })]), Vec::new());
        while let Some((shape, Reads { count, is_within_from })) = reads.pop_last() {
            let (id, node) = (shapes.first(shape), plan.node(shapes.first(shape)));
            // The conditions of a cross join are still above it. They come down only if the whole of `FROM` is cut.
            let is_unfinished = is_cross_join(plan, id) && (is_within_from || share == Share::Always);
            // Left with its readers, it is computed only for the rows that each of them keeps.
            let is_risky = node.operator::<Project>().is_some()
                && can_fail(plan, node)
                && does_work(plan, node.inputs()[0], share);
            let is_required = required.contains(&shape);
            let is_candidate = count > 1
                && !is_required
                && !node.is_volatile()
                && node.outer_columns().is_empty()
                && !is_unfinished
                && !is_risky
                && does_work(plan, id, share)
                && !has_hidden_order(context, id)?;
            found.extend(is_candidate.then_some(shape));
            for child in cuttable_children(plan, id) {
                let below = reads.entry(shapes.shape(child)).or_default();
                below.count = below.count.saturating_add(if is_candidate || is_required { 1 } else { count });
                below.is_within_from |= node.operator::<Join>().is_some();
            }
        }
        Ok(Self { shapes: found, required, shape_of: shapes.of_node })
    }
}

#[derive(Default)]
struct Reads {
    count: usize,
    /// Whether a join is among the readers.
    is_within_from: bool,
}
