//! Finds the parts of a subquery that read nothing from outside and may fail.

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{ExprId, Filter, HoldError, Join, JoinKind, Limit, Need, NodeId, Plan, with_stack};

use super::gates::is_correlated_gate;
use crate::decorrelate::domain::needs_quota;
use crate::decorrelate::lateral::first_match;
use crate::rewrite::{Conjuncts, filtered, joined};
use crate::{Context, Result};

/// A subquery, with its largest parts that read nothing from outside and may fail.
pub(super) struct Parts<'a> {
    context: &'a Context<'a>,
    root: NodeId,
    /// For each node that has such a part: the part, and the conjuncts of the node that stay above it.
    fallible: HashMap<NodeId, (NodeId, Conjuncts)>,
}

impl<'a> Parts<'a> {
    pub(super) fn of(
        context: &'a Context<'a>,
        kind: JoinKind,
        [left, right]: [NodeId; 2],
        condition: ExprId,
    ) -> Result<Self> {
        let mut parts = Self { context, root: right, fallible: HashMap::new() };
        // A recursion that is ended for each outer row runs for those alone.
        if context.plan().node(right).may_fail()
            && first_match(context.plan(), kind, [left, right], condition)?.is_none()
        {
            parts.find()?;
        }
        Ok(parts)
    }

    fn find(&mut self) -> Result<()> {
        let plan = self.context.plan();
        let mut seen = HashSet::new();
        let mut pending = vec![self.root];
        while let Some(id) = pending.pop() {
            let node = plan.node(id);
            let has_quota =
                node.operator::<Limit>().is_some() && needs_quota(plan, node.inputs()[0], node.outer_columns());
            match independent_part(plan, id)? {
                _ if is_correlated_gate(plan, node) => {}
                Some((part, above)) if plan.node(part).may_fail() => _ = self.fallible.insert(id, (part, above)),
                None if !has_quota => pending.extend(node.inputs().iter().filter(|&&input| seen.insert(input))),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fallible.is_empty()
    }

    /// The subquery, with a [`HoldError`] over each part.
    pub(super) fn held(&self, need: Need) -> Result<NodeId> {
        self.held_below(self.root, need, &mut HashMap::new())
    }

    fn held_below(&self, id: NodeId, need: Need, done: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
        let (plan, node) = (self.context.plan(), self.context.plan().node(id));
        if let Some((part, above)) = self.fallible.get(&id) {
            return filtered(plan, plan.add(HoldError::over(*part, need), &[*part])?, above.iter().copied());
        }
        if node.outer_columns().is_empty() {
            return Ok(id);
        }
        if let Some(&known) = done.get(&id) {
            return Ok(known);
        }
        let inputs = node.inputs().iter().map(|&input| with_stack(|| self.held_below(input, need, done)));
        let result = plan.with_inputs(id, &inputs.collect::<Result<Vec<_>>>()?)?;
        done.insert(id, result);
        Ok(result)
    }
}

/// The node as a plan that reads nothing from outside, below a filter on some conjuncts, if it has that form.
fn independent_part(plan: &Plan, id: NodeId) -> Result<Option<(NodeId, Conjuncts)>> {
    let node = plan.node(id);
    if node.outer_columns().is_empty() {
        return Ok(Some((id, Conjuncts::new())));
    }
    let is_independent = |&input: &NodeId| plan.node(input).outer_columns().is_empty();
    let (rows, predicate) = match (node.exact_operator::<Filter>(), node.exact_operator::<Join>(), node.inputs()) {
        _ if !node.inputs().iter().all(is_independent) => return Ok(None),
        (Some(filter), _, &[input]) => (input, filter.predicate),
        (_, Some(&Join { kind: JoinKind::Inner, condition, .. }), &[left, right]) => {
            (joined(plan, JoinKind::Inner, [left, right], [])?, condition)
        }
        _ => return Ok(None),
    };
    let mut own = Conjuncts::new();
    let mut above = Conjuncts::new();
    for conjunct in plan.conjuncts(predicate) {
        let expr = plan.expr(conjunct);
        let is_guarded = expr.may_fail() && !above.is_empty();
        let stays = is_guarded || expr.is_volatile() || !expr.columns().is_disjoint(node.outer_columns());
        if stays { &mut above } else { &mut own }.push(conjunct);
    }
    Ok(Some((filtered(plan, rows, own)?, above)))
}
