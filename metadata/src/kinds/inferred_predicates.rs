//! What a join's equalities let each input filter in advance.

use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::{AnyNode, ColumnId, ExprId, ExprKind, Join, Plan, Side, with_stack};

use super::predicates::stable_conjuncts;
use super::support::equal_columns;
use crate::{Answer, Call, Kind, Nature, Predicates, Provider};

/// For one side of a join, new predicates that its input can be filtered by without changing the result.
/// For any other node, and in a cycle, there are none.
///
/// From `a.x = b.x` and `a.x > 5` follows `b.x > 5`. Only tests of one column against constants are carried
/// over: that keeps the work polynomial, and none of them can fail on a row that the join would have dropped.
/// What the input is already known to satisfy is left out, however it was spelled.
#[derive(Clone, Copy, Debug)]
pub struct InferredPredicates;

impl Kind for InferredPredicates {
    const NAME: &'static str = "inferred_predicates";
    const NATURE: Nature = Nature::Fact;
    type Args = Side;
    type Value = Arc<[ExprId]>;

    fn unknown() -> Self::Value {
        Arc::default()
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<InferredPredicates, AnyNode>()
        .unknown::<InferredPredicates, vaterite_algebra::Group>()
        .on::<InferredPredicates, Join>(join)
}

fn is_simple_test(plan: &Plan, predicate: ExprId) -> bool {
    let expr = plan.expr(predicate);
    match expr.kind() {
        ExprKind::Compare(_) | ExprKind::InList | ExprKind::Like { .. } | ExprKind::Is(_) => {
            expr.args().iter().all(|&arg| plan.widened_column(arg).is_some() || plan.expr(arg).as_literal().is_some())
        }
        ExprKind::And | ExprKind::Or | ExprKind::Not => {
            expr.args().iter().all(|&arg| with_stack(|| is_simple_test(plan, arg)))
        }
        _ => false,
    }
}

/// Sets of columns that are equal, by union-find.
#[derive(Default)]
struct Classes(HashMap<ColumnId, ColumnId>);

impl Classes {
    fn leader(&self, mut column: ColumnId) -> ColumnId {
        while let Some(&next) = self.0.get(&column) {
            column = next;
        }
        column
    }

    fn unite(&mut self, a: ColumnId, b: ColumnId) {
        let (a, b) = (self.leader(a), self.leader(b));
        if a != b {
            self.0.insert(a.max(b), a.min(b));
        }
    }
}

fn join(join: &Join, call: &Call<'_, InferredPredicates>) -> Answer<InferredPredicates> {
    let (plan, side) = (call.plan(), call.args());
    // Only a row without a match may be dropped, and only if the join would drop it too.
    if join.kind.preserves(side) || (side == Side::Left && join.kind == vaterite_algebra::JoinKind::Anti) {
        return Ok(None);
    }
    let condition = stable_conjuncts(plan, join.condition);
    if !condition.clone().any(|conjunct| equal_columns(plan, conjunct).is_some()) {
        return Ok(None);
    }
    let below = [call.get(Predicates, call.input(0))?, call.get(Predicates, call.input(1))?];
    let of_matches = below.iter().flat_map(|predicates| predicates.iter().copied()).chain(condition);
    if !of_matches.clone().any(|predicate| plan.expr(predicate).columns().len() == 1) {
        return Ok(None);
    }

    let (mut classes, mut equated) = (Classes::default(), vaterite_algebra::ColumnSet::new());
    for (a, b) in of_matches.clone().filter_map(|predicate| equal_columns(plan, predicate)) {
        classes.unite(a, b);
        equated.extend([a, b]);
    }
    let targets = equated.intersection(call.input_columns(side.index()));
    let mut inferred = Vec::new();
    for predicate in of_matches {
        let &[source] = plan.expr(predicate).columns().as_slice() else { continue };
        if !equated.contains(source) || !is_simple_test(plan, predicate) {
            continue;
        }
        for target in
            targets.iter().filter(|&target| target != source && classes.leader(target) == classes.leader(source))
        {
            let Some(moved) = plan.substitute(predicate, |_| Some(plan.reference(target))) else { continue };
            if !inferred.contains(&moved) && !call.is_always_true(call.input(side.index()), moved)? {
                inferred.push(moved);
            }
        }
    }
    Ok(Some(inferred.into()))
}
