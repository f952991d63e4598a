//! The conditions under which the query as written evaluates a subquery.

use hashbrown::HashMap;
use vaterite_algebra::{Aggregate, AggregateCall, Comparison, Expr, ExprId, ExprKind, Node, Plan, Test, Window};

use crate::simplify::Truth;

/// The condition under which something is evaluated, unless that is always.
pub(super) type Guard = Option<ExprId>;

/// The guard of the operand of `expr` that follows those with the values `earlier`. That of `expr` is `outer`.
pub(super) fn guard_of_next(plan: &Plan, expr: &Expr, earlier: &[ExprId], truth: Truth, outer: Guard) -> Guard {
    let each_is = |test| earlier.iter().map(|&operand| plan.is(test, operand)).collect();
    // The conditions that have not held, and then that of the next operand if it is a result.
    let of_branches = |branches: &[ExprId], condition: &dyn Fn(ExprId) -> ExprId| {
        let (passed, own) = branches.as_chunks::<2>();
        let passed = passed.iter().map(|&[when, _]| plan.is(Test::NotTrue, condition(when)));
        passed.chain(own.iter().map(|&when| condition(when))).collect()
    };
    let conditions: Vec<ExprId> = match (expr.kind(), earlier) {
        (ExprKind::And, _) if truth == Truth::OnlyTrue => earlier.to_vec(),
        (ExprKind::And, _) => each_is(Test::NotFalse),
        (ExprKind::Or, _) => each_is(Test::NotTrue),
        (ExprKind::Coalesce, _) => each_is(Test::Null),
        (ExprKind::Case, _) => of_branches(earlier, &|when| when),
        (ExprKind::SimpleCase, [operand, branches @ ..]) => {
            of_branches(branches, &|candidate| plan.compare(Comparison::Eq, *operand, candidate))
        }
        _ => Vec::new(),
    };
    if conditions.is_empty() { outer } else { Some(plan.and(outer.into_iter().chain(conditions))) }
}

/// The calls of an aggregate or a window.
pub(super) fn calls_of(node: &Node) -> impl Iterator<Item = &AggregateCall> {
    let aggregated = node.operator::<Aggregate>().into_iter().flat_map(|it| &it.calls).map(|(_, call)| call);
    let windowed = node.operator::<Window>().into_iter().flat_map(|it| &it.calls).map(|(_, it)| &it.call);
    aggregated.chain(windowed)
}

/// The guard of each expression of those calls: the `FILTER`s of those that have it as an argument, as `filters` spells them.
pub(super) fn filters_of_arguments(
    plan: &Plan,
    node: &Node,
    filters: &HashMap<ExprId, ExprId>,
) -> HashMap<ExprId, Guard> {
    let mut guards = HashMap::<ExprId, Guard>::new();
    for call in calls_of(node) {
        let filter = call.filter.and_then(|filter| filters.get(&filter).copied());
        for &argument in &call.args {
            let either = |known: &mut Guard| *known = known.zip(filter).map(|(a, b)| plan.or([a, b]));
            guards.entry(argument).and_modify(either).or_insert(filter);
        }
        guards.extend(call.filter.map(|own| (own, None)));
    }
    guards
}
