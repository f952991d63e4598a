//! Small ways to build nodes that rules and passes share.

use hashbrown::HashMap;
use smallvec::SmallVec;
use vaterite_algebra::{
    ColumnId, ColumnSet, ExprId, ExprKind, Filter, Join, JoinKind, NodeId, Plan, Project, Value, with_stack,
};

use crate::Result;

pub(crate) type Conjuncts = SmallVec<[ExprId; 8]>;

/// The node with each input, and the root of each subquery, replaced by what `map` gives.
pub(crate) fn map_children(plan: &Plan, node: NodeId, map: &mut dyn FnMut(NodeId) -> Result<NodeId>) -> Result<NodeId> {
    let inputs = plan.node(node).inputs().iter().map(|&input| map(input)).collect::<Result<SmallVec<[NodeId; 4]>>>()?;
    map_subqueries(plan, plan.with_inputs(node, &inputs)?, map)
}

/// The plan with each node that `replace` answers for replaced, and then looked into like any other.
pub(crate) fn rewrite_top_down(
    plan: &Plan,
    root: NodeId,
    replace: &mut dyn FnMut(NodeId) -> Result<Option<NodeId>>,
) -> Result<NodeId> {
    type Replace<'a> = dyn FnMut(NodeId) -> Result<Option<NodeId>> + 'a;

    fn visit(plan: &Plan, id: NodeId, replace: &mut Replace<'_>, done: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
        if let Some(&result) = done.get(&id) {
            return Ok(result);
        }
        // A replacement may hold the node that it replaces, which then stays as it is.
        done.insert(id, id);
        let replaced = replace(id)?.unwrap_or(id);
        let result = map_children(plan, replaced, &mut |child| with_stack(|| visit(plan, child, replace, done)))?;
        done.insert(id, result);
        Ok(result)
    }
    visit(plan, root, replace, &mut HashMap::new())
}

pub(crate) fn map_subqueries(
    plan: &Plan,
    node: NodeId,
    map: &mut dyn FnMut(NodeId) -> Result<NodeId>,
) -> Result<NodeId> {
    let roots =
        plan.subqueries(node).into_iter().map(|root| Ok((root, map(root)?))).collect::<Result<HashMap<_, _>>>()?;
    if roots.iter().all(|(old, new)| old == new) {
        return Ok(node);
    }
    Ok(plan.map_expressions(node, &mut |expr| with_subqueries(plan, expr, &roots))?)
}

/// The expression with the root of each subquery replaced by what `map` gives.
pub(crate) fn map_subqueries_of(
    plan: &Plan,
    expr: ExprId,
    map: &mut dyn FnMut(NodeId) -> Result<NodeId>,
) -> Result<ExprId> {
    if !plan.expr(expr).has_subquery() {
        return Ok(expr);
    }
    let mut roots = Vec::new();
    plan.collect_subqueries(expr, &mut roots);
    let roots = roots.into_iter().map(|root| Ok((root, map(root)?))).collect::<Result<_>>()?;
    Ok(with_subqueries(plan, expr, &roots))
}

fn with_subqueries(plan: &Plan, expr: ExprId, roots: &HashMap<NodeId, NodeId>) -> ExprId {
    plan.replace(expr, &mut |part| {
        let old = plan.expr(part);
        let ExprKind::Subquery { kind, node } = *old.kind() else { return (!old.has_subquery()).then_some(part) };
        let args: Vec<_> = old.args().iter().map(|&arg| with_stack(|| with_subqueries(plan, arg, roots))).collect();
        Some(plan.make_expr(ExprKind::Subquery { kind, node: roots[&node] }, &args, old.data_type().clone()))
    })
}

/// `input` under a filter on `conjuncts`, if there are any.
pub(crate) fn filtered(plan: &Plan, input: NodeId, conjuncts: impl IntoIterator<Item = ExprId>) -> Result<NodeId> {
    let predicate = plan.and(conjuncts);
    Ok(if plan.conjuncts(predicate).next().is_none() { input } else { plan.add(Filter::new(predicate), &[input])? })
}

pub(crate) fn joined(
    plan: &Plan,
    kind: JoinKind,
    inputs: [NodeId; 2],
    conjuncts: impl IntoIterator<Item = ExprId>,
) -> Result<NodeId> {
    Ok(plan.add(Join::new(kind, plan.and(conjuncts)), &inputs)?)
}

/// `input` with just those of its columns that are in `columns`.
pub(crate) fn narrowed(plan: &Plan, input: NodeId, columns: &ColumnSet) -> Result<NodeId> {
    let node = plan.node(input);
    if node.column_set().is_subset(columns) {
        return Ok(input);
    }
    let kept = node.columns().iter().copied().filter(|&column| columns.contains(column)).collect();
    Ok(plan.add(Project::keep(kept), &[input])?)
}

/// `input` with the columns `computed` on top of its own.
pub(crate) fn extended(plan: &Plan, input: NodeId, computed: Vec<(ColumnId, ExprId)>) -> Result<NodeId> {
    if computed.is_empty() {
        return Ok(input);
    }
    let columns =
        plan.node(input).columns().iter().copied().chain(computed.iter().map(|&(column, _)| column)).collect();
    Ok(plan.add(Project::new(columns, computed), &[input])?)
}

/// `input`, padded with `columns` that are NULL.
pub(crate) fn padded(plan: &Plan, input: NodeId, columns: &[ColumnId]) -> Result<NodeId> {
    let null = |&column| (column, plan.typed_literal(Value::Null, plan.column(column).data_type().clone()));
    extended(plan, input, columns.iter().map(null).collect())
}

/// `kept` of the columns of `input`, and then each of `targets` with the values of its column among `sources`.
pub(crate) fn renamed(
    plan: &Plan,
    input: NodeId,
    kept: &[ColumnId],
    targets: &[ColumnId],
    sources: &[ColumnId],
) -> Result<NodeId> {
    let copies = targets.iter().copied().zip(sources.iter().map(|&source| plan.reference(source))).collect();
    Ok(plan.add(Project::new([kept, targets].concat(), copies), &[input])?)
}

/// A new column like each of `columns`.
pub(crate) fn new_columns_like(plan: &Plan, columns: &[ColumnId]) -> Vec<ColumnId> {
    columns.iter().map(|&column| plan.new_column_like(column)).collect()
}

/// `input`, with its columns in the order of `columns`.
pub(crate) fn in_order(plan: &Plan, input: NodeId, columns: &[ColumnId]) -> Result<NodeId> {
    let node = plan.node(input);
    Ok(match node.exact_operator::<Project>() {
        _ if node.columns() == columns => input,
        Some(project) => plan.add(Project::new(columns.to_vec(), project.computed().to_vec()), node.inputs())?,
        None => plan.add(Project::keep(columns.to_vec()), &[input])?,
    })
}

/// Whether the right input reads columns of the left.
pub(crate) fn is_lateral(plan: &Plan, inputs: [NodeId; 2]) -> bool {
    !plan.node(inputs[1]).outer_columns().is_disjoint(plan.node(inputs[0]).column_set())
}
