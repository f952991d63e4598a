//! What evaluating an expression or a plan may do besides giving a value.

use hashbrown::HashSet;
use vaterite_algebra::{
    Comparison, DataType, Expr, ExprId, ExprKind, Filter, Group, Handle, Hint, Hints, Join, Limit, Node, NodeId,
    Opaque, Plan, RaiseError, Scan, TableKind,
};

use crate::{Context, Convention, SINGLE_VALUE};

/// Whether `test` holds of the expression or of one within it. Subqueries are not entered.
pub(crate) fn any_part(plan: &Plan, expr: ExprId, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    plan.replace(expr, &mut |part| {
        found |= test(plan.expr(part));
        found.then_some(part)
    });
    found
}

/// Whether `test` holds of `root` or of a node below it, among those that `is_entered`. Subqueries are not entered.
pub(crate) fn any_node(
    plan: &Plan,
    root: NodeId,
    is_entered: impl Fn(&Node) -> bool,
    test: impl Fn(&Node) -> bool,
) -> bool {
    let mut seen = HashSet::new();
    let mut pending = vec![root];
    while let Some(id) = pending.pop() {
        let node = plan.node(id);
        if is_entered(node) {
            if test(node) {
                return true;
            }
            pending.extend(node.inputs().iter().filter(|&&input| seen.insert(input)));
        }
    }
    false
}

/// `root` and the nodes below it, with those of their subqueries, each once.
pub(crate) fn all_nodes(plan: &Plan, root: NodeId) -> impl Iterator<Item = &Node> {
    let mut seen = HashSet::new();
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let id = pending.pop()?;
        let children = plan.node(id).inputs().iter().copied().chain(plan.subqueries(id));
        pending.extend(children.filter(|&child| seen.insert(child)));
        Some(plan.node(id))
    })
}

/// Whether the expression must see the very rows that it was written for: it is volatile, or checks a scalar subquery.
pub(crate) fn is_pinned(plan: &Plan, expr: ExprId) -> bool {
    let is_check =
        |part: &Expr| matches!(part.kind(), ExprKind::Call { function, .. } if function.name() == SINGLE_VALUE);
    plan.expr(expr).is_volatile() || plan.expr(expr).may_fail() && any_part(plan, expr, is_check)
}

/// Whether the node is a hint that states nothing, and only keeps rewrites from crossing it.
pub(crate) fn is_fence(node: &Node) -> bool {
    node.exact_operator::<Hint>().is_some_and(|hint| hint.hints == Hints::default() && hint.leading.is_empty())
}

pub(crate) fn is_loop(node: &Node) -> bool {
    node.operator::<Opaque>().is_some_and(Opaque::is_loop)
}

/// Whether some row could make the node's own work an error, or endless.
pub(crate) fn can_fail(plan: &Plan, node: &Node) -> bool {
    let mut found = is_loop(node) || node.operator::<RaiseError>().is_some();
    node.for_each_expr(|expr| found |= plan.expr(expr).may_fail());
    found
}

/// Whether the `step` of a recursive query can turn rows into none.
pub(crate) fn can_run_dry(plan: &Plan, step: NodeId) -> bool {
    let drops_rows = |node: &Node| {
        node.operator::<Filter>().is_some() || node.operator::<Join>().is_some() || node.operator::<Limit>().is_some()
    };
    any_node(plan, step, |_| true, drops_rows)
}

/// The implementations of the plan's recursive queries that cannot run dry. Only a limit above can end those.
pub(crate) fn endless_loops(plan: &Plan, root: NodeId) -> Vec<Handle> {
    let endless = all_nodes(plan, root).filter(|node| is_loop(node) && !can_run_dry(plan, node.inputs()[1]));
    endless.filter_map(|node| Some(node.operator::<Opaque>()?.implementation.clone())).collect()
}

/// Whether the plan may go on looking for rows for ever, even if it is proven to have few.
pub(crate) fn may_be_endless(plan: &Plan, root: NodeId) -> bool {
    let is_stream = |node: &Node| node.operator::<Scan>().is_some_and(|scan| scan.table.kind == TableKind::Stream);
    any_node(plan, root, |_| true, |node| is_loop(node) || is_stream(node))
}

impl Context<'_> {
    /// Whether the plan reads all of one of its [`endless_loops`], so that a join must not load it.
    pub(crate) fn is_endless(&self, root: NodeId) -> bool {
        let mut seen = HashSet::new();
        let mut pending = if self.endless_loops.is_empty() { Vec::new() } else { vec![root] };
        while let Some(node) = pending.pop().map(|id| self.plan().node(id)) {
            if node.operator::<Opaque>().is_some_and(|opaque| self.endless_loops.contains(&opaque.implementation)) {
                return true;
            }
            if node.operator::<Limit>().is_none_or(|limit| limit.fetch.is_none()) {
                let member = node.operator::<Group>().and_then(|group| group.members().first().copied());
                pending.extend(node.inputs().iter().copied().chain(member).filter(|&below| seen.insert(below)));
            }
        }
        false
    }
}

/// What stands for a condition that may fail, on rows that the query as written keeps from it.
impl Context<'_> {
    /// Its copy for those rows, and what then stays in its place.
    ///
    /// A stream has none: a copy need not treat a row as it treats the row's retraction.
    pub(crate) fn prefiltered(&self, condition: ExprId) -> Option<[ExprId; 2]> {
        let plan = self.plan();
        let is_possible = self.strategies.catch_errors && self.convention == Convention::BATCH;
        let has_copy = *plan.expr(condition).kind() == ExprKind::Recheck;
        let around = |kind| plan.make_expr(kind, &[condition], DataType::Boolean);
        (is_possible && !has_copy).then(|| [ExprKind::Prefilter, ExprKind::Recheck].map(around))
    }

    /// The equality of two keys in a form that cannot fail, if it has one. A copy could not be hashed.
    pub(crate) fn tried_keys(&self, condition: ExprId) -> Option<ExprId> {
        let plan = self.plan();
        let (ExprKind::Compare(Comparison::Eq), &[left, right]) = plan.expr(condition).parts() else { return None };
        let (left, right) = plan.infallible_key(left).zip(plan.infallible_key(right))?;
        self.strategies.catch_errors.then(|| plan.compare(Comparison::Eq, left, right))
    }
}
