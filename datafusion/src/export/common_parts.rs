//! Finds what the arguments of several aggregate calls have in common, so that it is computed once.

use hashbrown::HashMap;
use vaterite_algebra::{AggregateCall, ColumnId, ExprId, ExprKind, Plan};

/// Makes `calls` read new columns in the place of their repeated parts, and gives the definitions of those.
///
/// Only parts that are evaluated on every row anyway count, so nothing fails that did not before.
pub(super) fn take_common_parts(plan: &Plan, calls: &mut [(ColumnId, AggregateCall)]) -> Vec<(ColumnId, ExprId)> {
    let unfiltered = calls.iter().filter(|(_, call)| call.filter.is_none());
    let mut pending: Vec<ExprId> = unfiltered.flat_map(|(_, call)| call.args.iter().copied()).collect();
    let mut uses = HashMap::<ExprId, usize>::new();
    while let Some(id) = pending.pop() {
        let expr = plan.expr(id);
        if expr.args().is_empty() || expr.columns().is_empty() || expr.is_volatile() || expr.has_subquery() {
            continue;
        }
        let count = uses.entry(id).or_default();
        *count += 1;
        if *count == 1 && matches!(expr.kind(), ExprKind::Arithmetic(_) | ExprKind::Cast(_)) {
            pending.extend(expr.args());
        }
    }
    uses.retain(|_, count| *count > 1);

    let (mut columns, mut definitions) = (HashMap::new(), Vec::new());
    for argument in calls.iter_mut().flat_map(|(_, call)| &mut call.args).filter(|_| !uses.is_empty()) {
        *argument = plan.replace(*argument, &mut |part| {
            let define = || {
                let column = plan.new_column("common", plan.expr(part).data_type().clone());
                definitions.push((column, part));
                plan.reference(column)
            };
            uses.contains_key(&part).then(|| *columns.entry(part).or_insert_with(define))
        });
    }
    definitions
}
