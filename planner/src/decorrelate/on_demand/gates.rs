//! For an engine that holds no errors: `10 / k` in a subquery becomes `CASE WHEN EXISTS (outer rows) THEN 10 / k END`.
//!
//! Until decorrelation ends, a [`HoldError`] stands in for that. So the subquery stays independent of an enclosing
//! query that its outer rows read.

use hashbrown::HashMap;
use vaterite_algebra::{
    ColumnSet, ExprId, Filter, HoldError, Join, JoinKind, Materialize, Need, Node, NodeId, Plan, SetKind, SetOperation,
    with_stack,
};

use crate::decorrelate::guards::Guard;
use crate::decorrelate::lateral;
use crate::decorrelate::twice::{OUTER_ROWS_VARY, can_replay, guarded_rows};
use crate::effects::{all_nodes, any_node, is_loop, may_be_endless};
use crate::rewrite::{map_children, rewrite_top_down};
use crate::{Context, Convention, Error, Result};

/// Each gate repeats those among its outer rows, which doubles the plan of an engine that shares nothing.
const MOST_NESTED_GATES: usize = 6;

/// The rows of `left` that pass `guard`, if they make a gate.
pub(super) fn outer_rows(context: &Context<'_>, left: NodeId, guard: Guard) -> Result<Option<NodeId>> {
    let plan = context.plan();
    let rows = guarded_rows(context, left, guard, &ColumnSet::new())?;
    let drops_rows = |node: &Node| {
        node.operator::<Filter>().is_some()
            || node.operator::<Join>().is_some()
            || node.operator::<SetOperation>().is_some_and(|operation| operation.kind != SetKind::Union)
    };
    // On a stream, the subquery's rows would have to wait in state.
    if context.convention != Convention::BATCH || !any_node(plan, rows, |_| true, drops_rows) {
        return Ok(None);
    }
    if_readable(context, rows)
}

/// `rows`, unless a gate cannot read them.
fn if_readable(context: &Context<'_>, rows: NodeId) -> Result<Option<NodeId>> {
    let plan = context.plan();
    let gates = all_nodes(plan, rows).filter(|node| node.operator::<HoldError>().is_some());
    let obstacle = match can_replay(plan, rows) && !may_be_endless(plan, rows) {
        true if gates.count() <= MOST_NESTED_GATES => return Ok(Some(rows)),
        true => "too many others guard it",
        false => OUTER_ROWS_VARY,
    };
    if context.strategies.materialize { Ok(None) } else { Err(Error::CannotGuard(obstacle)) }
}

/// `right`, in which each gate that reads an enclosing query now asks for a row of `left` too.
pub(in crate::decorrelate) fn with_outer_rows(
    context: &Context<'_>,
    [left, right]: [NodeId; 2],
    guard: Guard,
) -> Result<NodeId> {
    let plan = context.plan();
    if context.strategies.hold_errors || !plan.node(right).may_fail() || plan.node(right).outer_columns().is_empty() {
        return Ok(right);
    }
    let mut extended = Vec::new();
    rewrite_top_down(plan, right, &mut |id| {
        let Some((input, inner)) = gate_of(plan.node(id)) else { return Ok(None) };
        let read = plan.node(inner).outer_columns();
        if read.is_empty() || extended.contains(&inner) {
            return Ok(None);
        }
        let outer = guarded_rows(context, left, guard, &read.intersection(plan.node(left).column_set()))?;
        let Some(outer) = if_readable(context, outer)? else { return Ok(Some(input)) };
        let rows = lateral::join(context, JoinKind::Semi, [outer, inner], plan.literal(true))?;
        extended.push(rows);
        Ok(Some(plan.add(HoldError::over(input, Need::Rows(rows)), &[input])?))
    })
}

/// Whether `node` is a gate that [`with_outer_rows`] extends.
pub(super) fn is_correlated_gate(plan: &Plan, node: &Node) -> bool {
    gate_of(node).is_some_and(|(_, rows)| !plan.node(rows).outer_columns().is_empty())
}

/// The input of a [`HoldError`], and its outer rows.
fn gate_of(node: &Node) -> Option<(NodeId, NodeId)> {
    let Need::Rows(rows) = node.operator::<HoldError>()?.need else { return None };
    Some((node.inputs()[0], rows))
}

/// The plan with gates in the place of each [`HoldError`].
pub(in crate::decorrelate) fn with_gates(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    if context.strategies.hold_errors { Ok(root) } else { lowered(context, root, &mut HashMap::new()) }
}

fn lowered(context: &Context<'_>, id: NodeId, done: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
    let plan = context.plan();
    // What cannot fail has no hold in it.
    if !plan.node(id).may_fail() {
        return Ok(id);
    }
    if let Some(&known) = done.get(&id) {
        return Ok(known);
    }
    let mut below = |child| with_stack(|| lowered(context, child, done));
    let result = match gate_of(plan.node(id)) {
        Some((input, rows)) if plan.node(rows).outer_columns().is_empty() => {
            let is_needed = plan.exists(below(rows)?);
            gated(context, below(input)?, is_needed, &mut HashMap::new())?
        }
        Some((input, _)) => below(input)?,
        None => map_children(plan, id, &mut below)?,
    };
    done.insert(id, result);
    Ok(result)
}

/// The plan, in which whatever can fail is NULL unless `is_needed`.
fn gated(context: &Context<'_>, id: NodeId, is_needed: ExprId, done: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
    let plan = context.plan();
    // Other readers must get the same rows, and NULLs might keep a recursion from ending.
    if plan.node(id).operator::<Materialize>().is_some() || is_loop(plan.node(id)) {
        return Ok(id);
    }
    if let Some(&known) = done.get(&id) {
        return Ok(known);
    }
    let rebuilt = map_children(plan, id, &mut |child| with_stack(|| gated(context, child, is_needed, done)))?;
    let mut behind_gate = |part| plan.expr(part).may_fail_itself().then(|| plan.only_if(is_needed, part));
    let result = plan.map_expressions(rebuilt, &mut |expr| plan.replace(expr, &mut behind_gate))?;
    done.insert(id, result);
    Ok(result)
}
