//! Simplifies expressions by their shape alone, mostly where a rewrite has put constants into them.

use smallvec::SmallVec;
use vaterite_algebra::{Comparison, DataType, ExprId, ExprKind, Plan, Test, Value, with_stack};

use crate::Context;
use crate::rewrite::Conjuncts;

/// How much of a boolean's value matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Truth {
    /// All of it.
    ThreeValued,
    /// Only whether it is true, as in a filter. So NULL may become false.
    OnlyTrue,
}

impl Context<'_> {
    pub(crate) fn simplify(&self, expr: ExprId, truth: Truth) -> ExprId {
        if let Some(&known) = self.simplified.borrow().get(&(expr, truth)) {
            return known;
        }
        let plan = self.plan();
        let old = plan.expr(expr);
        let of_operands = if matches!(old.kind(), ExprKind::And | ExprKind::Or) { truth } else { Truth::ThreeValued };
        let args: SmallVec<[ExprId; 4]> =
            with_stack(|| old.args().iter().map(|&arg| self.simplify(arg, of_operands)).collect());
        let rebuilt = plan.with_args(expr, &args);
        let result = match self.simplify_top(rebuilt, truth) {
            // A constant that takes the place of an expression keeps its type.
            Some(simpler) if simpler != rebuilt && plan.expr(simpler).data_type() == plan.expr(rebuilt).data_type() => {
                with_stack(|| self.simplify(simpler, truth))
            }
            _ => rebuilt,
        };
        self.simplified.borrow_mut().insert((expr, truth), result);
        result
    }

    fn simplify_top(&self, id: ExprId, truth: Truth) -> Option<ExprId> {
        let plan = self.plan();
        let expr = plan.expr(id);
        let literal = |operand| plan.expr(operand).as_literal();
        let null = || plan.typed_literal(Value::Null, expr.data_type().clone());
        let native = match expr.parts() {
            (ExprKind::Literal(Value::Null), _) if truth == Truth::OnlyTrue => Some(plan.literal(false)),
            (ExprKind::Literal(_) | ExprKind::Column(_), _) => return None,
            (ExprKind::Not, &[operand]) if literal(operand).is_some_and(Value::is_null) => Some(null()),
            (ExprKind::Not, &[operand]) => Some(negated(plan, operand)),
            (ExprKind::Is(Test::True), &[operand]) if truth == Truth::OnlyTrue => Some(operand),
            (&ExprKind::Is(test), &[operand]) => literal(operand).map(|value| plan.literal(passes(test, value))),
            (&ExprKind::Compare(op), &[left, right]) => compared(plan, op, left, right),
            (ExprKind::Or, disjuncts) if !expr.is_volatile() => factored(plan, disjuncts),
            (ExprKind::Case, [condition, then, rest @ ..]) => literal(*condition).map(|value| match rest {
                _ if *value == Value::Boolean(true) => *then,
                [otherwise] => *otherwise,
                _ => plan.make_expr(ExprKind::Case, rest, expr.data_type().clone()),
            }),
            _ => None,
        };
        let is_constant =
            expr.columns().is_empty() && !expr.is_volatile() && !expr.has_subquery() && expr.as_literal().is_none();
        let folded = || self.folder?.fold(plan, id).filter(|&value| literal(value).is_some());
        native.filter(|&simpler| simpler != id).or_else(|| is_constant.then(folded).flatten())
    }
}

fn passes(test: Test, value: &Value) -> bool {
    match (test, value) {
        (_, Value::Null) => test.accepts_null(),
        (Test::True | Test::NotFalse, _) => *value == Value::Boolean(true),
        (Test::False | Test::NotTrue, _) => *value == Value::Boolean(false),
        _ => test == Test::NotNull,
    }
}

/// Moves a negation inward, so that the conjuncts of `NOT (a OR b)` can travel apart.
fn negated(plan: &Plan, operand: ExprId) -> ExprId {
    let operands = plan.expr(operand).args().iter().map(|&inner| plan.not(inner));
    match plan.expr(operand).kind() {
        ExprKind::Or => plan.and(operands),
        ExprKind::And => plan.or(operands),
        _ => plan.not(operand),
    }
}

fn compared(plan: &Plan, op: Comparison, left: ExprId, right: ExprId) -> Option<ExprId> {
    let (a, b) = (plan.expr(left).as_literal(), plan.expr(right).as_literal());
    if let Some(other) =
        [(a, right), (b, left)].into_iter().find(|(value, _)| value.is_some_and(Value::is_null)).map(|(_, other)| other)
    {
        return Some(match op {
            Comparison::NotDistinct => plan.is(Test::Null, other),
            Comparison::Distinct => plan.is(Test::NotNull, other),
            _ => plan.typed_literal(Value::Null, DataType::Boolean),
        });
    }
    Some(plan.literal(op.holds(a?.compare(b?)?)))
}

/// `(a AND b) OR (a AND c)` as `a AND (b OR c)`. That holds with NULLs too.
fn factored(plan: &Plan, disjuncts: &[ExprId]) -> Option<ExprId> {
    let (&first, others) = disjuncts.split_first()?;
    let is_in =
        |disjunct: ExprId, factor: ExprId| plan.conjuncts(disjunct).any(|conjunct| is_same(plan, conjunct, factor));
    let common: Conjuncts =
        plan.conjuncts(first).filter(|&factor| others.iter().all(|&other| is_in(other, factor))).collect();
    if common.is_empty() {
        return None;
    }
    let rest = |&disjunct: &ExprId| {
        plan.and(
            plan.conjuncts(disjunct).filter(|&conjunct| !common.iter().any(|&factor| is_same(plan, conjunct, factor))),
        )
    };
    let remainder = plan.or(disjuncts.iter().map(rest));
    Some(plan.and(common.iter().copied().chain([remainder])))
}

fn is_same(plan: &Plan, a: ExprId, b: ExprId) -> bool {
    a == b
        || matches!((plan.expr(a).parts(), plan.expr(b).parts()),
            ((ExprKind::Compare(op), &[w, x]), (ExprKind::Compare(other), &[y, z])) if op.swapped() == *other && (w, x) == (z, y))
}
