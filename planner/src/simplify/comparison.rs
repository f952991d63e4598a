//! Comparisons and `IN` lists.

use std::cmp::Ordering;

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{Comparison, DataType, ExprId, ExprKind, Plan, Test, Value};

use super::{Truth, casts, is_null};
use crate::Context;

/// A column's list up to this length is written as comparisons, and a longer one as `IN`.
const LONGEST_SHORT_LIST: usize = 3;

impl Context<'_> {
    pub(super) fn compared(&self, op: Comparison, left: ExprId, right: ExprId, truth: Truth) -> Option<ExprId> {
        let plan = self.plan();
        match (plan.expr(left).as_literal(), plan.expr(right).as_literal()) {
            (_, Some(Value::Null)) => against_null(plan, op, left),
            (Some(Value::Null), _) => against_null(plan, op, right),
            (Some(a), Some(b)) => Some(plan.literal(op.holds(a.compare(b)?))),
            (None, Some(_)) => self.against_constant(op, left, right),
            (Some(_), None) => self.against_constant(op.swapped(), right, left),
            (None, None) if left == right => against_itself(plan, op, left, truth),
            (None, None) => None,
        }
    }

    fn against_constant(&self, op: Comparison, operand: ExprId, constant: ExprId) -> Option<ExprId> {
        let plan = self.plan();
        match (plan.expr(operand).kind(), plan.expr(constant).as_literal()?, op) {
            (_, &Value::Boolean(value), Comparison::Eq | Comparison::NotEq) => {
                let keeps_truth = value == (op == Comparison::Eq);
                let is_boolean = *plan.expr(operand).data_type() == DataType::Boolean;
                is_boolean.then(|| if keeps_truth { operand } else { plan.not(operand) })
            }
            (ExprKind::Cast(_), ..) => casts::compared(plan, op, operand, constant),
            (ExprKind::Call { .. }, ..) => self.against_preimage(op, operand, constant),
            _ => None,
        }
    }

    /// A range of a column can skip files and has a histogram, as a function of it has not.
    fn against_preimage(&self, op: Comparison, call: ExprId, constant: ExprId) -> Option<ExprId> {
        let plan = self.plan();
        let [column, start, end] = self.folder?.preimage(plan, call, constant)?;
        plan.expr(column).as_column()?;
        let from = |bound| plan.compare(Comparison::GtEq, column, bound);
        let before = |bound| plan.compare(Comparison::Lt, column, bound);
        Some(match op {
            Comparison::Eq => plan.and([from(start), before(end)]),
            Comparison::NotEq => plan.or([before(start), from(end)]),
            Comparison::Lt => before(start),
            Comparison::LtEq => before(end),
            Comparison::Gt => from(end),
            Comparison::GtEq => from(start),
            _ => return None,
        })
    }
}

/// Engines disagree on whether NaN equals itself.
fn against_itself(plan: &Plan, op: Comparison, operand: ExprId, truth: Truth) -> Option<ExprId> {
    if plan.expr(operand).is_volatile() || plan.expr(operand).data_type().has_distinct_equals() {
        return None;
    }
    match (op.holds(Ordering::Equal), op.propagates_null(), truth) {
        (true, true, Truth::OnlyTrue) => Some(plan.is(Test::NotNull, operand)),
        (holds, false, _) | (holds, _, Truth::OnlyTrue) => Some(plan.literal(holds)),
        _ => None,
    }
}

fn against_null(plan: &Plan, op: Comparison, operand: ExprId) -> Option<ExprId> {
    match op {
        Comparison::NotDistinct => Some(plan.is(Test::Null, operand)),
        Comparison::Distinct => Some(plan.is(Test::NotNull, operand)),
        _ => None,
    }
}

pub(super) fn in_list(plan: &Plan, operand: ExprId, candidates: &[ExprId]) -> ExprId {
    plan.make_expr(ExprKind::InList, &[&[operand], candidates].concat(), DataType::Boolean)
}

pub(super) fn listed(plan: &Plan, operand: ExprId, candidates: &[ExprId]) -> Option<ExprId> {
    let mut seen = HashSet::with_capacity(candidates.len());
    let distinct: Vec<ExprId> = candidates.iter().copied().filter(|&candidate| seen.insert(candidate)).collect();
    let is_column = plan.expr(operand).as_column().is_some();
    if distinct.len() <= 1 || is_column && distinct.len() <= LONGEST_SHORT_LIST {
        return Some(plan.or(distinct.iter().map(|&candidate| plan.compare(Comparison::Eq, operand, candidate))));
    }
    casts::listed(plan, operand, &distinct).or_else(|| Some(in_list(plan, operand, &distinct)))
}

/// The column and the constants of `column op constant`, or of the list that says the same of several.
fn list_test(plan: &Plan, test: ExprId, op: Comparison) -> Option<(ExprId, &[ExprId])> {
    let (column, constants) = match (plan.expr(test).parts(), op) {
        ((&ExprKind::Compare(own), args), _) if own == op => args.split_first()?,
        ((ExprKind::InList, args), Comparison::Eq) => args.split_first()?,
        ((ExprKind::Not, &[list]), Comparison::NotEq) if *plan.expr(list).kind() == ExprKind::InList => {
            plan.expr(list).args().split_first()?
        }
        _ => return None,
    };
    let data_type = plan.expr(*column).as_column().map(|_| plan.expr(*column).data_type())?;
    let is_constant = |&constant: &ExprId| {
        let expr = plan.expr(constant);
        expr.as_literal().is_some() && !is_null(plan, constant) && expr.data_type() == data_type
    };
    constants.iter().all(is_constant).then_some((*column, constants))
}

/// Makes one list of a column's many `=` tests within an `OR`, or of its `<>` tests within an `AND`.
pub(super) fn merged_lists(plan: &Plan, operands: &[ExprId], op: Comparison) -> Option<ExprId> {
    let mut tests = HashMap::<ExprId, Vec<&[ExprId]>>::new();
    for (column, constants) in operands.iter().filter_map(|&operand| list_test(plan, operand, op)) {
        tests.entry(column).or_default().push(constants);
    }
    tests.retain(|_, lists| lists.len() > 1 && lists.iter().map(|list| list.len()).sum::<usize>() > LONGEST_SHORT_LIST);
    if tests.is_empty() {
        return None;
    }
    let whole_list = |(&column, lists): (&ExprId, &Vec<&[ExprId]>)| {
        let list = in_list(plan, column, &lists.concat());
        (column, if op == Comparison::Eq { list } else { plan.not(list) })
    };
    let mut lists: Vec<_> = tests.iter().collect();
    lists.sort_unstable_by_key(|(column, _)| **column);
    let lists: HashMap<ExprId, ExprId> = lists.into_iter().map(whole_list).collect();
    // The list takes the place of each of its tests, and the connective drops the repeats.
    let merged = operands.iter().map(|&operand| {
        list_test(plan, operand, op).and_then(|(column, _)| lists.get(&column).copied()).unwrap_or(operand)
    });
    Some(if op == Comparison::Eq { plan.or(merged) } else { plan.and(merged) })
}
