//! Keeps a conjunct that may fail behind the joins and conjuncts that guard it, in whatever order the joins end up.

use vaterite_algebra::{Comparison, ExprId, ExprKind};

use super::graph::{Edge, EdgeKind, Graph, Span};
use super::relations::Partition;
use crate::Context;

/// One step of a join tree, in the order in which it was written.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Conjunct(ExprId),
    /// The non-inner join whose right input is this relation.
    NonInner(usize),
}

impl Graph {
    /// Adds an edge for each conjunct of `steps`, or for what can stand for it.
    pub(super) fn add_conjuncts(&mut self, context: &Context<'_>, steps: &[Step]) {
        let plan = context.plan();
        // The relations that the steps so far have tied together.
        let mut tied = Partition::new(self.relations.len());
        for &step in steps {
            let span = match step {
                Step::Conjunct(conjunct) => {
                    let span = self.span(plan, conjunct);
                    match plan.expr(conjunct).may_fail() {
                        true => self.add_guarded(context, conjunct, span.clone(), &mut tied),
                        false => self.add_predicate(conjunct, span.clone()),
                    }
                    span
                }
                Step::NonInner(right) => {
                    let condition = self.relations[right].non_inner.as_ref().map(|it| it.join.condition);
                    condition.into_iter().flat_map(|condition| self.span(plan, condition)).chain([right]).collect()
                }
            };
            span.iter().for_each(|&relation| _ = tied.merge(span[0], relation));
        }
    }

    fn add_predicate(&mut self, predicate: ExprId, span: Span) {
        self.edges.push(Edge { span, kind: EdgeKind::Predicate(predicate) });
    }

    fn add_guarded(&mut self, context: &Context<'_>, conjunct: ExprId, span: Span, tied: &mut Partition) {
        let plan = context.plan();
        let sets = tied.sets_of(&span);
        let is_tied = |&relation: &usize| sets.contains(&tied.sets_of(&[relation])[0]);
        let guarding: Span = (0..self.relations.len()).filter(is_tied).collect();
        let is_recheck = *plan.expr(conjunct).kind() == ExprKind::Recheck;
        let can_wait = span.len() > 1 && self.deferred.is_empty() && !is_recheck;
        if can_wait && guarding == span {
            return self.add_predicate(conjunct, span);
        }
        let joins_keys = matches!(*plan.expr(conjunct).args(), [left, right] if {
            let [left, right] = [left, right].map(|operand| self.span(plan, operand));
            !left.is_empty() && !right.is_empty() && left.iter().all(|relation| !right.contains(relation))
        });
        // A key that waits for its guards can still be hashed, and a copy cannot.
        let is_key = joins_keys && *plan.expr(conjunct).kind() == ExprKind::Compare(Comparison::Eq);
        if let Some(keys) = is_key.then(|| context.tried_keys(conjunct)).flatten() {
            self.add_predicate(keys, span);
        } else if let Some([prefilter, recheck]) = context.prefiltered(conjunct).filter(|_| !(is_key && can_wait)) {
            self.add_predicate(prefilter, span);
            self.deferred.push(recheck);
        } else if can_wait {
            self.add_predicate(conjunct, guarding);
        } else {
            self.deferred.push(conjunct);
        }
    }
}
