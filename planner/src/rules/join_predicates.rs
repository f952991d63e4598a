//! Adds to a join's inputs filters that its condition implies. The condition stays as it is.

use vaterite_algebra::{ExprId, ExprKind, Join, NodeId, Plan, Project, Side};
use vaterite_metadata::InferredPredicates;

use super::Offer;
use super::join::drops_unmatched;
use crate::rewrite::{Conjuncts, filtered, is_lateral};
use crate::{Match, Result, Rule};

pub(crate) fn transitive() -> Rule {
    Rule::of("JoinPushTransitivePredicates", |found, _: &Join| {
        if found.context.must_hurry() {
            return Ok(None);
        }
        add_filters(found, |side| {
            Ok(found.query().ask(InferredPredicates, found.node(0), side)?.iter().copied().collect())
        })
    })
}

/// From `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)` follows `a.x = 1 OR a.x = 3`.
pub(crate) fn from_disjunctions() -> Rule {
    Rule::of("JoinDeriveFiltersFromOr", |found, join: &Join| {
        let plan = found.plan();
        let is_stable_or =
            |conjunct: &ExprId| *plan.expr(*conjunct).kind() == ExprKind::Or && !plan.expr(*conjunct).is_volatile();
        let disjunctions: Conjuncts = plan.conjuncts(join.condition).filter(is_stable_or).collect();
        add_filters(found, |side| {
            let (input, mut derived) = (found.input(0, side.index()), Conjuncts::new());
            if disjunctions.is_empty() || !drops_unmatched(join.kind, side) {
                return Ok(derived);
            }
            for table in joined_tables(plan, input) {
                let columns = found.columns_of(table).intersection(found.columns_of(input));
                for &disjunction in &disjunctions {
                    let reads_it = |conjunct: &ExprId| {
                        let expr = plan.expr(*conjunct);
                        !expr.columns().is_empty() && expr.columns().is_subset(&columns) && !expr.may_fail()
                    };
                    let implied = plan.or(plan
                        .expr(disjunction)
                        .args()
                        .iter()
                        .map(|&disjunct| plan.and(plan.conjuncts(disjunct).filter(reads_it))));
                    if !found.query().is_always_true(input, implied)? {
                        derived.push(implied);
                    }
                }
            }
            Ok(derived)
        })
    })
}

fn add_filters(found: &Match<'_>, implied: impl Fn(Side) -> Result<Conjuncts>) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(0));
    if is_lateral(plan, inputs) {
        return Ok(None);
    }
    found
        .over(0, &[filtered(plan, inputs[0], implied(Side::Left)?)?, filtered(plan, inputs[1], implied(Side::Right)?)?])
        .map(Some)
}

/// The leaves of the tree of joins at `root`.
fn joined_tables(plan: &Plan, root: NodeId) -> Vec<NodeId> {
    let (mut leaves, mut pending) = (Vec::new(), vec![root]);
    while let Some(id) = pending.pop() {
        let node = plan.node(id);
        match node.operator::<Join>() {
            Some(join) => pending.extend(&node.inputs()[..1 + usize::from(join.kind.outputs_right())]),
            None if node.operator::<Project>().is_some_and(|project| project.computed().is_empty()) => {
                pending.extend(node.inputs())
            }
            None => leaves.push(id),
        }
    }
    leaves
}
