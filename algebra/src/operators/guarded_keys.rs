//! A join's key is evaluated on every row of its side, so one that may fail needs the conjuncts before it built in.

use crate::{Arithmetic, ColumnSet, Comparison, EquiKey, ExprId, ExprKind, Join, OnFailure, Plan, Test};

impl Plan {
    /// `key` in a form that cannot fail and equals the same values, if there is one.
    ///
    /// A sum, a difference or a product that is too large for its type equals none of them, and nor does NULL.
    pub fn infallible_key(&self, key: ExprId) -> Option<ExprId> {
        use Arithmetic::{Add, Multiply, Subtract};
        let expr = self.expr(key);
        if !expr.may_fail() {
            return Some(key);
        }
        let only_overflows = matches!(expr.kind(), ExprKind::Arithmetic(Add | Subtract | Multiply))
            && !expr.args().iter().any(|&operand| self.expr(operand).may_fail());
        only_overflows.then(|| self.make_expr(ExprKind::Try, &[key], expr.data_type().clone()))
    }
}

impl Join {
    /// The same join, whose keys raise no error on a row that an earlier conjunct keeps from them.
    ///
    /// An equality that cannot be made so is no longer a key, and is evaluated on the pairs. `overflow` is
    /// [`OnFailure::Null`] for an engine that has [`ExprKind::Try`].
    #[must_use]
    pub fn with_guarded_keys(&self, plan: &Plan, [left, right]: [&ColumnSet; 2], overflow: OnFailure) -> Self {
        if !plan.expr(self.condition).may_fail() {
            return self.clone();
        }
        let mut conjuncts = Vec::new();
        for conjunct in plan.conjuncts(self.condition) {
            let is_guarded = !conjuncts.is_empty() && plan.expr(conjunct).may_fail();
            let Some(key) = EquiKey::of(plan, conjunct, left, right).filter(|_| is_guarded) else {
                conjuncts.push(conjunct);
                continue;
            };
            let guard = plan.and(conjuncts.iter().copied());
            let guarded = |operand: ExprId, side| match plan.expr(guard) {
                _ if !plan.expr(operand).may_fail() => Some(operand),
                _ if key.comparison != Comparison::Eq => None,
                own if own.columns().is_subset(side) && !own.is_volatile() => Some(plan.only_if(guard, operand)),
                _ => plan.infallible_key(operand).filter(|_| overflow == OnFailure::Null),
            };
            conjuncts.push(match guarded(key.left, left).zip(guarded(key.right, right)) {
                Some((left, right)) => plan.compare(key.comparison, left, right),
                None => plan.is(Test::True, conjunct),
            });
        }
        Self::new(self.kind, plan.and(conjuncts))
    }
}
