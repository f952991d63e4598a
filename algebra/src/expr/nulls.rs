//! What can be proven about NULLs from the shape of an expression.

use super::{Arithmetic, ExprKind, NullBehavior, OnFailure, SubqueryKind, Test};
use crate::{ColumnId, ColumnSet, Expr, ExprId, Plan, Value, with_stack};

/// The arguments that a `CASE` may return.
fn case_results(expr: &Expr) -> impl Iterator<Item = ExprId> {
    let branches = expr.args().get(usize::from(*expr.kind() == ExprKind::SimpleCase)..).unwrap_or_default();
    branches.chunks(2).filter_map(|branch| branch.last().copied())
}

impl Plan {
    /// Whether `predicate` cannot be true on a row where all of `nulls` are NULL.
    pub fn rejects_nulls(&self, predicate: ExprId, nulls: &ColumnSet) -> bool {
        self.is_never(true, predicate, nulls)
    }

    /// The columns that are not NULL on any row for which `predicate` is true.
    pub fn null_rejected(&self, predicate: ExprId) -> impl Iterator<Item = ColumnId> + '_ {
        self.conjuncts(predicate).flat_map(move |conjunct| {
            self.expr(conjunct).columns().iter().filter(move |&column| self.rejects_nulls(conjunct, &column.into()))
        })
    }

    fn is_never(&self, truth: bool, predicate: ExprId, nulls: &ColumnSet) -> bool {
        let never = |truth, operand| with_stack(|| self.is_never(truth, operand, nulls));
        match (self.expr(predicate).parts(), truth) {
            ((ExprKind::Literal(Value::Boolean(value)), _), _) => *value != truth,
            ((ExprKind::And, args), true) | ((ExprKind::Or, args), false) => args.iter().any(|&arg| never(truth, arg)),
            ((ExprKind::And | ExprKind::Or, args), _) => args.iter().all(|&arg| never(truth, arg)),
            ((ExprKind::Not, &[operand]), _) => never(!truth, operand),
            ((ExprKind::Recheck, &[operand]), _) => never(truth, operand),
            ((ExprKind::Is(Test::True), &[operand]), true) => never(true, operand),
            ((ExprKind::Is(Test::False), &[operand]), true) => never(false, operand),
            ((ExprKind::Is(test), &[operand]), _) => test.accepts_null() != truth && self.is_null_when(operand, nulls),
            ((ExprKind::Subquery { kind: SubqueryKind::Any(op), .. }, &[operand]), true) => {
                op.propagates_null() && self.is_null_when(operand, nulls)
            }
            _ => self.is_null_when(predicate, nulls),
        }
    }

    /// Whether `expr` is NULL on every row where all of `nulls` are.
    pub fn is_null_when(&self, expr: ExprId, nulls: &ColumnSet) -> bool {
        let expr = self.expr(expr);
        match expr.kind() {
            ExprKind::Column(column) => return nulls.contains(*column),
            ExprKind::Literal(value) => return value.is_null(),
            _ if expr.columns().is_disjoint(nulls) => return false,
            _ => {}
        }
        let is_null = |&arg: &ExprId| with_stack(|| self.is_null_when(arg, nulls));
        let any = || expr.args().iter().any(is_null);
        match expr.kind() {
            ExprKind::Compare(op) => op.propagates_null() && any(),
            ExprKind::Not | ExprKind::Arithmetic(_) | ExprKind::Negate | ExprKind::Cast(_) | ExprKind::Like { .. } => {
                any()
            }
            ExprKind::Try | ExprKind::Recheck => any(),
            ExprKind::And | ExprKind::Or | ExprKind::Coalesce => expr.args().iter().all(is_null),
            ExprKind::InList => matches!(expr.args(), [operand, _, ..] if is_null(operand)),
            ExprKind::Case | ExprKind::SimpleCase => case_results(expr).all(|result| is_null(&result)),
            ExprKind::Call { function, .. } => match function.nulls() {
                NullBehavior::Propagates => any(),
                NullBehavior::WhenAllNull => expr.args().iter().all(is_null),
                NullBehavior::Never | NullBehavior::Unknown => false,
            },
            _ => false,
        }
    }

    /// Whether `expr` is never NULL on rows where none of `not_null` is.
    pub fn is_never_null(&self, expr: ExprId, not_null: &ColumnSet) -> bool {
        let expr = self.expr(expr);
        let never_null = |&arg: &ExprId| with_stack(|| self.is_never_null(arg, not_null));
        let all = || expr.args().iter().all(never_null);
        match expr.kind() {
            ExprKind::Column(column) => not_null.contains(*column),
            ExprKind::Literal(value) => !value.is_null(),
            ExprKind::Is(_) | ExprKind::Subquery { kind: SubqueryKind::Exists, .. } => true,
            ExprKind::Compare(op) => !op.propagates_null() || all(),
            // Some engines divide by zero into NULL.
            ExprKind::Arithmetic(Arithmetic::Divide | Arithmetic::Modulo) => false,
            ExprKind::Cast(OnFailure::Null) | ExprKind::Try | ExprKind::Subquery { .. } => false,
            ExprKind::Coalesce => expr.args().iter().any(never_null),
            ExprKind::Case | ExprKind::SimpleCase => case_results(expr).all(|result| never_null(&result)),
            ExprKind::Call { function, .. } => match function.nulls() {
                NullBehavior::Never => true,
                NullBehavior::WhenAllNull => expr.args().iter().any(never_null),
                NullBehavior::Propagates | NullBehavior::Unknown => false,
            },
            ExprKind::And
            | ExprKind::Or
            | ExprKind::Not
            | ExprKind::Arithmetic(_)
            | ExprKind::Negate
            | ExprKind::Prefilter
            | ExprKind::Recheck
            | ExprKind::Cast(OnFailure::Error)
            | ExprKind::InList
            | ExprKind::Like { .. } => all(),
        }
    }
}
