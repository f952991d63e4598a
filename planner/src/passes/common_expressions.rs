//! Computes an expression once that a node, or a node and the filter below it, would compute several times.

use hashbrown::HashMap;
use vaterite_algebra::{Aggregate, ColumnId, ExprId, ExprKind, Filter, Node, NodeId, Plan, Project};

use crate::effects::any_part;
use crate::rewrite::{Conjuncts, extended, filtered, narrowed, rewrite_top_down};
use crate::{Context, Convention, Result};

pub(crate) fn share_expressions(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    let plan = context.plan();
    if context.convention != Convention::BATCH {
        return Ok(root);
    }
    rewrite_top_down(plan, root, &mut |id| {
        let node = plan.node(id);
        let shared = if let Some(filter) = node.exact_operator::<Filter>() {
            share_of_filter(plan, node.inputs()[0], filter, &[])?.map(|(rows, _)| rows)
        } else if let Some(uses) = uses_of(node) {
            share_of_node(plan, id, &uses)?
        } else {
            None
        };
        shared.map(|shared| narrowed(plan, shared, node.column_set())).transpose()
    })
}

/// Whether an expression is evaluated on every row, so that computing it ahead raises no new error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Always,
    Sometimes,
}

fn uses_of(node: &Node) -> Option<Vec<(ExprId, Reach)>> {
    if let Some(project) = node.exact_operator::<Project>() {
        return Some(project.computed().iter().map(|&(_, expr)| (expr, Reach::Always)).collect());
    }
    let mut uses = Vec::new();
    for (_, call) in &node.exact_operator::<Aggregate>()?.calls {
        let reach = if call.filter.is_some() { Reach::Sometimes } else { Reach::Always };
        uses.extend(call.args.iter().map(|&argument| (argument, reach)));
        uses.extend(call.filter.map(|filter| (filter, Reach::Always)));
    }
    Some(uses)
}

/// Whether it takes longer than a projection does to pass a column on. Arithmetic and comparisons hardly do.
fn is_costly(plan: &Plan, expr: ExprId) -> bool {
    let is_text = |expr: &vaterite_algebra::Expr| expr.data_type().fixed_width().is_none();
    any_part(plan, expr, |part| match part.parts() {
        (ExprKind::Call { .. } | ExprKind::Like { .. }, _) => true,
        (ExprKind::Cast(_), &[operand]) => is_text(part) != is_text(plan.expr(operand)),
        _ => false,
    })
}

/// The largest costly parts that occur more than once in `uses`, and at least once on every row.
fn repeated(plan: &Plan, uses: &[(ExprId, Reach)]) -> Vec<ExprId> {
    let mut seen = HashMap::<ExprId, (usize, Reach)>::new();
    let mut found = Vec::new();
    // Those that are always reached come first, so a part's first visit tells its reach.
    let mut pending = [Reach::Always, Reach::Sometimes]
        .map(|wanted| uses.iter().filter(|&&(_, reach)| reach == wanted).map(|&(expr, _)| expr).collect::<Vec<_>>());
    while let Some((id, reach)) =
        pending[0].pop().map(|id| (id, Reach::Always)).or_else(|| Some((pending[1].pop()?, Reach::Sometimes)))
    {
        let expr = plan.expr(id);
        if expr.args().is_empty() || expr.columns().is_empty() {
            continue;
        }
        let (count, first_reach) = seen.entry(id).or_insert((0, reach));
        *count += 1;
        if *count == 2 && *first_reach == Reach::Always && !expr.is_volatile() && !expr.has_subquery() {
            found.push(id);
        }
        let eager_operands = match expr.kind() {
            _ if *count > 1 => continue,
            ExprKind::Try | ExprKind::Prefilter => 0,
            ExprKind::And | ExprKind::Or | ExprKind::Case | ExprKind::SimpleCase | ExprKind::Coalesce => 1,
            ExprKind::InList => 1,
            _ => usize::MAX,
        };
        for (position, &operand) in expr.args().iter().enumerate() {
            pending[usize::from(reach == Reach::Sometimes || position >= eager_operands)].push(operand);
        }
    }
    found.retain(|&part| is_costly(plan, part));
    found
}

/// Parts of expressions that have become columns.
struct Shared(Vec<(ColumnId, ExprId)>);

impl Shared {
    fn of(plan: &Plan, parts: Vec<ExprId>) -> Option<Self> {
        let define = |part| (plan.new_column("common", plan.expr(part).data_type().clone()), part);
        (!parts.is_empty()).then(|| Self(parts.into_iter().map(define).collect()))
    }

    fn used_in(&self, plan: &Plan, expr: ExprId) -> ExprId {
        plan.replace(expr, &mut |part| self.0.iter().find(|it| it.1 == part).map(|it| plan.reference(it.0)))
    }

    /// The node `id` over `input`, which has the columns.
    fn used_by(&self, plan: &Plan, id: NodeId, input: NodeId) -> Result<NodeId> {
        Ok(plan.map_expressions(plan.with_inputs(id, &[input])?, &mut |expr| self.used_in(plan, expr))?)
    }
}

fn share_of_node(plan: &Plan, id: NodeId, uses: &[(ExprId, Reach)]) -> Result<Option<NodeId>> {
    let mut input = plan.node(id).inputs()[0];
    let mut below = plan.node(input);
    if below.exact_operator::<Project>().is_some_and(|project| project.computed().is_empty()) {
        below = plan.node(below.inputs()[0]);
    }
    if let Some(filter) = below.exact_operator::<Filter>()
        && let Some((rows, shared)) = share_of_filter(plan, below.inputs()[0], filter, uses)?
    {
        let result = shared.used_by(plan, id, rows)?;
        let remaining = uses_of(plan.node(result)).unwrap_or_default();
        return Ok(share_of_node(plan, result, &remaining)?.or(Some(result)));
    }
    let Some(shared) = Shared::of(plan, repeated(plan, uses)) else { return Ok(None) };
    input = extended(plan, input, shared.0.clone())?;
    shared.used_by(plan, id, input).map(Some)
}

/// `filter` over `input`, with the costly parts of one conjunct computed ahead that it repeats or that are used `above`.
fn share_of_filter(
    plan: &Plan,
    input: NodeId,
    filter: &Filter,
    above: &[(ExprId, Reach)],
) -> Result<Option<(NodeId, Shared)>> {
    let conjuncts: Conjuncts = plan.conjuncts(filter.predicate).collect();
    if plan.expr(filter.predicate).is_volatile() {
        return Ok(None);
    }
    for (position, &conjunct) in conjuncts.iter().enumerate().filter(|(_, conjunct)| is_costly(plan, **conjunct)) {
        let later = conjuncts[position + 1..].iter().copied().chain(above.iter().map(|&(expr, _)| expr));
        let uses: Vec<_> =
            [(conjunct, Reach::Always)].into_iter().chain(later.map(|it| (it, Reach::Sometimes))).collect();
        let parts = repeated(plan, &uses).into_iter().filter(|&part| part != conjunct);
        let Some(shared) = Shared::of(plan, parts.collect()) else { continue };
        // What needs no guard stays next to the scan, which may skip rows by it.
        let is_early = |&(at, &it): &(usize, &ExprId)| {
            at < position || shared.used_in(plan, it) == it && !plan.expr(it).may_fail()
        };
        let (early, late): (Vec<_>, Vec<_>) = conjuncts.iter().enumerate().partition(is_early);
        let rows = extended(plan, filtered(plan, input, early.into_iter().map(|(_, &it)| it))?, shared.0.clone())?;
        let rows = filtered(plan, rows, late.into_iter().map(|(_, &it)| shared.used_in(plan, it)))?;
        return Ok(Some((rows, shared)));
    }
    Ok(None)
}
