//! Simplifies expressions by their shape, their types and their constants.
//!
//! A simpler form has the same type and the same value on every row. It raises no error that the first did not, and
//! repeats no operand but a column.
//!
//! | File | Simplifies |
//! |---|---|
//! | `mod` | constants, arithmetic and `LIKE`, and all expressions of a plan |
//! | `logic` | `AND`, `OR`, `NOT` and `IS` |
//! | `comparison` | comparisons and `IN` lists |
//! | `casts` | a cast that is compared with constants |
//! | `conditional` | `CASE` and `COALESCE` |

mod casts;
mod comparison;
mod conditional;
mod logic;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;
use vaterite_algebra::{
    Arithmetic, CaseSensitivity, Comparison, Expr, ExprId, ExprKind, Filter, Join, NodeId, Plan, Test, Value,
    with_stack,
};

use crate::rewrite::rewrite_top_down;
use crate::{Context, Result};

/// How much of a boolean's value matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Truth {
    /// All of it.
    ThreeValued,
    /// Only whether it is true, as in a filter. So NULL may become false.
    OnlyTrue,
}

impl Truth {
    /// How much matters of the operand of `expr` at `position`.
    pub(crate) fn of_operand(self, expr: &Expr, position: usize) -> Self {
        match expr.kind() {
            ExprKind::And | ExprKind::Or | ExprKind::Recheck => self,
            ExprKind::Prefilter | ExprKind::Is(Test::True | Test::NotTrue) => Self::OnlyTrue,
            ExprKind::Case if position.is_multiple_of(2) && position + 1 < expr.args().len() => Self::OnlyTrue,
            _ => Self::ThreeValued,
        }
    }
}

/// The plan with every expression simplified.
pub(crate) fn simplify_plan(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    let plan = context.plan();
    rewrite_top_down(plan, root, &mut |id| {
        context.cancellation.check()?;
        let node = plan.node(id);
        let is_condition = node.exact_operator::<Filter>().is_some() || node.exact_operator::<Join>().is_some();
        let truth = if is_condition { Truth::OnlyTrue } else { Truth::ThreeValued };
        let mut has_changed = false;
        node.for_each_expr(|expr| has_changed |= context.simplify(expr, truth) != expr);
        let simplified = has_changed.then(|| plan.map_expressions(id, &mut |expr| context.simplify(expr, truth)));
        Ok(simplified.transpose()?)
    })
}

impl Context<'_> {
    pub(crate) fn simplify(&self, expr: ExprId, truth: Truth) -> ExprId {
        let plan = self.plan();
        let old = plan.expr(expr);
        if old.as_column().is_some() {
            return expr;
        }
        if let Some(&known) = self.simplified.borrow().get(&(expr, truth)) {
            return known;
        }
        let operand = |(position, &arg): (usize, &ExprId)| self.simplify(arg, truth.of_operand(old, position));
        let args: SmallVec<[ExprId; 4]> = with_stack(|| old.args().iter().enumerate().map(operand).collect());
        let rebuilt = plan.with_args(expr, &args);
        let is_step = |&simpler: &ExprId| simpler != rebuilt && plan.expr(simpler).data_type() == old.data_type();
        let result = match self.by_shape(rebuilt, truth).filter(is_step).or_else(|| self.folded(rebuilt)) {
            Some(simpler) => with_stack(|| self.simplify(simpler, truth)),
            None => rebuilt,
        };
        self.simplified.borrow_mut().insert((expr, truth), result);
        result
    }

    /// One step on an expression whose operands are simplified.
    fn by_shape(&self, id: ExprId, truth: Truth) -> Option<ExprId> {
        let plan = self.plan();
        let expr = plan.expr(id);
        match expr.parts() {
            (ExprKind::Literal(Value::Null), _) if truth == Truth::OnlyTrue => Some(plan.literal(false)),
            _ if passes_on_a_null(plan, expr) => Some(plan.typed_literal(Value::Null, expr.data_type().clone())),
            (ExprKind::Not, &[operand]) => Some(logic::negated(plan, operand)),
            (&ExprKind::Is(test), &[operand]) => logic::tested(plan, test, operand, truth),
            (ExprKind::And, conjuncts) => comparison::merged_lists(plan, conjuncts, Comparison::NotEq),
            (ExprKind::Or, disjuncts) => comparison::merged_lists(plan, disjuncts, Comparison::Eq)
                .or_else(|| logic::factored(plan, disjuncts).filter(|_| !expr.is_volatile())),
            (&ExprKind::Compare(op), &[left, right]) => self.compared(op, left, right, truth),
            (ExprKind::InList, [operand, candidates @ ..]) => comparison::listed(plan, *operand, candidates),
            (ExprKind::Case, _) => conditional::case(plan, expr, truth),
            (ExprKind::Coalesce, _) => conditional::coalesce(plan, expr),
            (ExprKind::Cast(_), &[operand]) => Some(operand),
            (&ExprKind::Arithmetic(op), &[left, right]) => without_identity(plan, op, left, right),
            (ExprKind::Like { escape: None, case: CaseSensitivity::Sensitive }, &[operand, pattern]) => {
                without_wildcards(plan, operand, pattern)
            }
            (ExprKind::Try | ExprKind::Prefilter, &[operand]) => (!plan.expr(operand).may_fail()).then_some(operand),
            (ExprKind::Recheck, &[condition]) => plan.expr(condition).as_literal().map(|_| condition),
            _ => None,
        }
    }

    /// The value of a constant expression, unless evaluating it fails.
    fn folded(&self, id: ExprId) -> Option<ExprId> {
        let plan = self.plan();
        let expr = plan.expr(id);
        if !expr.columns().is_empty() || expr.is_volatile() || expr.has_subquery() || expr.as_literal().is_some() {
            return None;
        }
        self.folder?.fold(plan, id).filter(|&value| plan.expr(value).as_literal().is_some())
    }
}

fn is_null(plan: &Plan, expr: ExprId) -> bool {
    plan.expr(expr).as_literal().is_some_and(Value::is_null)
}

fn passes_on_a_null(plan: &Plan, expr: &Expr) -> bool {
    let operands = match expr.kind() {
        ExprKind::Not | ExprKind::Negate | ExprKind::Arithmetic(_) | ExprKind::Like { .. } => expr.args(),
        ExprKind::Compare(op) if op.propagates_null() => expr.args(),
        ExprKind::InList if expr.args().len() > 1 => &expr.args()[..1],
        _ => &[],
    };
    operands.iter().any(|&operand| is_null(plan, operand))
}

/// `x + 0` and `x * 1`, for integers. A float's `-0 + 0` is not `-0`.
fn without_identity(plan: &Plan, op: Arithmetic, left: ExprId, right: ExprId) -> Option<ExprId> {
    let is = |operand: ExprId, number: i128| plan.expr(operand).as_literal() == Some(&Value::Integer(number));
    let kept = match op {
        Arithmetic::Add | Arithmetic::Subtract if is(right, 0) => left,
        Arithmetic::Multiply | Arithmetic::Divide if is(right, 1) => left,
        Arithmetic::Add if is(left, 0) => right,
        Arithmetic::Multiply if is(left, 1) => right,
        _ => return None,
    };
    plan.expr(kept).data_type().integer_range().map(|_| kept)
}

fn without_wildcards(plan: &Plan, operand: ExprId, pattern: ExprId) -> Option<ExprId> {
    let Some(Value::Text(text)) = plan.expr(pattern).as_literal() else { return None };
    let is_plain = !text.contains(['%', '_', '\\']) && plan.expr(operand).data_type() == plan.expr(pattern).data_type();
    is_plain.then(|| plan.compare(Comparison::Eq, operand, pattern))
}
