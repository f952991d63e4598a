//! `AND`, `OR` and `COALESCE`, whose later operands must not fail on the rows that earlier ones decide.
//!
//! DataFusion keeps that promise for `CASE` alone.

use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit, try_cast};
use hashbrown::HashSet;
use vaterite_algebra::{ExprId, ExprKind, OnFailure, Plan, with_stack};

use super::lazy::{self, Evaluation};
use super::{Exporter, Target};
use crate::functions::has_async_call;
use crate::{Error, Result};

/// An operand of up to so many terms costs less to evaluate twice than to evaluate lazily.
const LARGEST_REPEATED: u32 = 8;
/// On a cluster any operand is repeated, and each level of that doubles the expression.
const DEEPEST_REPETITION: u32 = 12;

/// Cuts `operands` into runs that can each be evaluated at once: only the first of a run can raise a new error.
pub(super) fn runs<'o>(plan: &Plan, operands: &'o [ExprId]) -> Vec<&'o [ExprId]> {
    let mut evaluated = HashSet::new();
    let mut starts = Vec::new();
    for (position, &operand) in operands.iter().enumerate() {
        starts.extend((position == 0 || adds_risk(plan, operand, &evaluated)).then_some(position));
        note_evaluated(plan, operand, &mut evaluated);
    }
    let ends = starts.iter().skip(1).copied().chain([operands.len()]);
    starts.iter().zip(ends).map(|(&start, end)| &operands[start..end]).collect()
}

fn adds_risk(plan: &Plan, id: ExprId, evaluated: &HashSet<ExprId>) -> bool {
    let expr = plan.expr(id);
    let is_in_operand = || expr.args().iter().any(|&operand| with_stack(|| adds_risk(plan, operand, evaluated)));
    expr.may_fail() && !evaluated.contains(&id) && (expr.may_fail_itself() || is_in_operand())
}

/// Adds the parts of `id` that may fail, and that are evaluated wherever it is.
fn note_evaluated(plan: &Plan, id: ExprId, evaluated: &mut HashSet<ExprId>) {
    let expr = plan.expr(id);
    if expr.may_fail() && evaluated.insert(id) {
        let always = if is_conditional(expr.kind()) { 1 } else { expr.args().len() };
        expr.args().iter().take(always).for_each(|&operand| with_stack(|| note_evaluated(plan, operand, evaluated)));
    }
}

/// A constant that can be evaluated has been folded.
fn has_failing_constant(plan: &Plan, id: ExprId) -> bool {
    let expr = plan.expr(id);
    let is_in_operand = || expr.args().iter().any(|&operand| with_stack(|| has_failing_constant(plan, operand)));
    expr.may_fail() && (expr.columns().is_empty() || is_in_operand())
}

/// Whether only the first operand is evaluated on every row.
fn is_conditional(kind: &ExprKind) -> bool {
    use ExprKind::{And, Case, Coalesce, InList, Or, SimpleCase};
    matches!(kind, And | Or | Case | SimpleCase | Coalesce | InList)
}

impl Exporter<'_> {
    /// A boolean that is true where the expression is. Elsewhere it may be false or NULL.
    pub fn predicate(&mut self, id: ExprId) -> Result<Expr> {
        with_stack(|| match self.plan.expr(id).parts() {
            (ExprKind::And, operands) => self.condition(operands, Operator::And),
            (ExprKind::Or, operands) => self.condition(operands, Operator::Or),
            (ExprKind::Recheck, &[condition]) => self.predicate(condition),
            _ => self.boolean(id),
        })
    }

    fn condition(&mut self, operands: &[ExprId], op: Operator) -> Result<Expr> {
        let mut runs = self.exported_runs(operands, op, Self::predicate)?;
        let last = runs.pop().unwrap_or(lit(op == Operator::And));
        let decides = |run: Expr| if op == Operator::And { run.is_not_true() } else { run };
        Ok(first_of(runs.into_iter().map(|run| (decides(run), lit(op == Operator::Or))), last))
    }

    fn exported_runs(
        &mut self,
        operands: &[ExprId],
        op: Operator,
        export: fn(&mut Self, ExprId) -> Result<Expr>,
    ) -> Result<Vec<Expr>> {
        let mut exported = Vec::new();
        for run in runs(self.plan, operands) {
            let run = run.iter().map(|&operand| export(self, operand)).collect::<Result<_>>()?;
            exported.extend(if op == Operator::And { conjunction(run) } else { balanced(run, op) });
        }
        Ok(exported)
    }

    /// The `AND` or `OR` `id`, with all three truth values.
    pub(super) fn connective(&mut self, id: ExprId, op: Operator) -> Result<Expr> {
        let operands = self.plan.expr(id).args();
        let last_run = runs(self.plan, operands).last().map_or(0, |run| run.len());
        let leading = &operands[..operands.len() - last_run];
        if !self.can_repeat(id, leading)? {
            let runs = self.exported_runs(operands, op, Self::boolean)?;
            return self.lazily(id, if op == Operator::And { Evaluation::And } else { Evaluation::Or }, runs);
        }
        let runs = self.repeating(leading, |exporter| exporter.exported_runs(operands, op, Self::boolean))?;
        let decides = |run: &Expr| if op == Operator::And { !run.clone() } else { run.clone() };
        let branches: Vec<_> =
            runs.iter().rev().skip(1).rev().map(|run| (decides(run), lit(op == Operator::Or))).collect();
        Ok(first_of(branches, balanced(runs, op).unwrap_or(lit(op == Operator::And))))
    }

    pub(super) fn coalesce(&mut self, id: ExprId) -> Result<Expr> {
        let data_type = self.type_of(id)?;
        let operands = self.plan.expr(id).args();
        let Some((_, leading)) = operands.split_last() else { return Err(Error::unsupported("an empty COALESCE")) };
        let export = |it: &mut Self| operands.iter().map(|&operand| it.expr_as(operand, &data_type)).collect();
        if !self.can_repeat(id, leading)? {
            let operands = export(self)?;
            return self.lazily(id, Evaluation::Coalesce, operands);
        }
        let mut values: Vec<Expr> = self.repeating(leading, export)?;
        let last = values.pop().unwrap_or_default();
        Ok(first_of(values.into_iter().map(|value| (value.clone().is_not_null(), value)), last))
    }

    /// `value` where `filter` holds, and else NULL.
    pub(super) fn only_if(&mut self, filter: ExprId, value: ExprId) -> Result<Expr> {
        let id = self.plan.only_if(filter, value);
        let guarded = self.expr(id)?;
        // DataFusion may be left with a batch without rows, and would evaluate constants even for that.
        match self.target == Target::Local && has_failing_constant(self.plan, value) && !has_async_call(self.plan, id) {
            true => self.lazily(id, Evaluation::Let, vec![guarded]),
            false => Ok(guarded),
        }
    }

    pub(super) fn tried(&mut self, id: ExprId, operand: ExprId) -> Result<Expr> {
        match self.plan.expr(operand).parts() {
            (ExprKind::Cast(OnFailure::Error), &[value]) if !self.plan.expr(value).may_fail() => {
                Ok(try_cast(self.expr(value)?, self.type_of(id)?))
            }
            // An operator ahead of this one evaluates such a call, on every row.
            _ if has_async_call(self.plan, operand) => self.expr(operand),
            _ => self.expr(operand).and_then(|operand| self.lazily(id, Evaluation::Try, vec![operand])),
        }
    }

    pub(super) fn prefilter(&mut self, id: ExprId, condition: ExprId) -> Result<Expr> {
        if self.target == Target::Cluster || has_async_call(self.plan, condition) {
            return Ok(lit(true));
        }
        let condition = self.predicate(condition)?;
        self.lazily(id, Evaluation::Prefilter, vec![condition])
    }

    /// Whether the expression `id` is written with `operands` in it twice.
    fn can_repeat(&self, id: ExprId, operands: &[ExprId]) -> Result<bool> {
        let all = || operands.iter().map(|&operand| self.plan.expr(operand));
        let is_volatile = all().any(|operand| operand.is_volatile());
        let is_cheap = !is_volatile && all().all(|operand| operand.size() <= LARGEST_REPEATED);
        match self.target {
            _ if is_cheap => Ok(true),
            // Equal calls that must be awaited are evaluated once.
            Target::Local => Ok(has_async_call(self.plan, id)),
            Target::Cluster if is_volatile || self.repetitions >= DEEPEST_REPETITION => Err(Error::unsupported(
                format!("evaluating each operand of `{}` once on a cluster", self.plan.show(id)),
            )),
            Target::Cluster => Ok(true),
        }
    }

    fn repeating<T>(&mut self, repeated: &[ExprId], export: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.repetitions;
        self.repetitions += u32::from(!repeated.is_empty());
        let exported = export(self);
        self.repetitions = outer;
        exported
    }

    fn lazily(&mut self, id: ExprId, evaluation: Evaluation, operands: Vec<Expr>) -> Result<Expr> {
        let input = self.schema(self.plan.expr(id).columns().as_slice())?;
        Ok(lazy::call(evaluation, operands, &input, self.state)?)
    }
}

/// The result of the first branch whose condition is true.
fn first_of(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Expr) -> Expr {
    let branches: Vec<_> = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    if branches.is_empty() { otherwise } else { Expr::Case(Case::new(None, branches, Some(Box::new(otherwise)))) }
}

/// DataFusion takes a filter apart at its `AND`s, puts it together as one deep tree, and analyzes that in quadratic time.
/// So it sees only the first few. It does neither within a `NOT`.
pub(crate) fn conjunction(mut operands: Vec<Expr>) -> Option<Expr> {
    const MOST_SEEN: usize = 32;
    let rest = balanced(operands.split_off(operands.len().min(MOST_SEEN)), Operator::And);
    operands.extend(rest.map(|rest| Expr::Not(Expr::Not(rest.into()).into())));
    balanced(operands, Operator::And)
}

/// A tree of logarithmic depth, which keeps the order of evaluation.
pub(crate) fn balanced(mut operands: Vec<Expr>, op: Operator) -> Option<Expr> {
    if operands.len() <= 1 {
        return operands.pop();
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    Some(binary_expr(balanced(operands, op)?, op, balanced(right, op)?))
}
