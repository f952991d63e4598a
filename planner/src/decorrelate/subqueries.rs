//! Replaces the subqueries in a node's expressions by columns that joins with its input provide.

use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, Comparison, DataType, ExprId, ExprKind, Filter, Function, Join, JoinKind,
    NodeId, NullBehavior, Plan, SubqueryKind, Test, Value, Values, with_stack,
};
use vaterite_metadata::{AtLeast, Bound, MaxRows, MinRows, NotNull};

use super::domain::rows_over;
use super::guards::{Guard, calls_of, filters_of_arguments, guard_of_next};
use super::join_condition::from_join;
use super::twice::drawn_once;
use super::{SINGLE_VALUE, on_demand};
use crate::effects::{any_node, is_loop};
use crate::rewrite::{Conjuncts, extended, filtered, narrowed};
use crate::simplify::Truth;
use crate::{Context, Convention, Error, Result};

pub(super) fn must_go(context: &Context<'_>, kind: &ExprKind) -> bool {
    let ExprKind::Subquery { kind, node } = kind else { return false };
    context.convention == Convention::STREAM
        || matches!(kind, SubqueryKind::Any(_))
        || !context.plan().node(*node).outer_columns().is_empty()
        || !context.strategies.hold_errors && context.plan().node(*node).may_fail()
}

pub(super) fn holds_one_that_must_go(context: &Context<'_>, expr: ExprId) -> bool {
    let expr = context.plan().expr(expr);
    expr.has_subquery()
        && (must_go(context, expr.kind())
            || expr.args().iter().any(|&arg| with_stack(|| holds_one_that_must_go(context, arg))))
}

/// The node without subqueries that need a join, or `None` if it has none.
pub(super) fn remove(context: &Context<'_>, id: NodeId) -> Result<Option<NodeId>> {
    let (plan, node) = (context.plan(), context.plan().node(id));
    let mut exprs = Vec::new();
    node.for_each_expr(|expr| exprs.extend(Some(expr).filter(|&expr| holds_one_that_must_go(context, expr))));
    if exprs.is_empty() {
        return Ok(None);
    }
    let result = if let Some(filter) = node.operator::<Filter>() {
        from_filter(context, node.inputs()[0], filter.predicate)?
    } else if let Some(join) = node.operator::<Join>() {
        from_join(context, join, [node.inputs()[0], node.inputs()[1]])?
    } else if let Some(values) = node.operator::<Values>() {
        let one_row = plan.add(Values::new(Vec::new(), vec![Vec::new()]), &[])?;
        super::with_joins(context, rows_over(plan, values, one_row, &[])?)?
    } else if let &[input] = node.inputs() {
        let mut joiner = Joiner::new(context, input);
        let mut replaced = HashMap::new();
        // The `FILTER` of a call comes first, as it guards the arguments.
        for call in calls_of(node).filter(|call| call.args.iter().any(|&argument| is_risky(context, argument))) {
            if let Some(filter) = call.filter.filter(|filter| !replaced.contains_key(filter)) {
                let value = joiner.expr(filter, Truth::ThreeValued, None)?;
                replaced.insert(filter, joiner.repeatable(value, None)?);
            }
        }
        let guards = filters_of_arguments(plan, node, &replaced);
        for expr in exprs {
            if !replaced.contains_key(&expr) {
                replaced.insert(expr, joiner.expr(expr, Truth::ThreeValued, guards.get(&expr).copied().flatten())?);
            }
        }
        let widened = plan.with_inputs(id, &[joiner.input])?;
        let result = plan.map_expressions(widened, &mut |expr| replaced.get(&expr).copied().unwrap_or(expr))?;
        if result == widened && replaced.iter().any(|(old, new)| old != new) {
            return Err(Error::Correlated(format!("a subquery in a {}", node.class())));
        }
        result
    } else {
        return Err(Error::Correlated(format!("a subquery in a {}", node.class())));
    };
    narrowed(plan, result, node.column_set()).map(Some)
}

/// Whether `expr` holds a subquery that must go, and it or a plan within it can fail.
pub(super) fn is_risky(context: &Context<'_>, expr: ExprId) -> bool {
    let plan = context.plan();
    if !holds_one_that_must_go(context, expr) {
        return false;
    }
    let mut roots = Vec::new();
    plan.collect_subqueries(expr, &mut roots);
    plan.expr(expr).may_fail() || roots.into_iter().any(|root| any_node(plan, root, |_| true, is_loop))
}

pub(super) fn from_filter(context: &Context<'_>, input: NodeId, predicate: ExprId) -> Result<NodeId> {
    let plan = context.plan();
    let mut below = Conjuncts::new();
    let mut waiting = Conjuncts::new();
    for conjunct in plan.conjuncts(context.simplify(predicate, Truth::OnlyTrue)) {
        // A volatile conjunct waits, so that the input can be read twice with the same result.
        let expr = plan.expr(conjunct);
        let is_guarded = expr.may_fail() && !waiting.is_empty();
        if expr.is_volatile() || holds_one_that_must_go(context, conjunct) {
            waiting.push(conjunct);
        } else if !is_guarded {
            below.push(conjunct);
        } else if let Some([prefilter, recheck]) = context.prefiltered(conjunct) {
            // Without the copy, sub-plans that differ only in this conjunct would look worth sharing.
            below.push(prefilter);
            waiting.push(recheck);
        } else {
            waiting.push(conjunct);
        }
    }
    let mut joiner = Joiner::new(context, filtered(plan, input, below)?);
    let mut above = Conjuncts::new();
    for conjunct in waiting {
        if is_risky(context, conjunct) {
            joiner.input = filtered(plan, joiner.input, std::mem::take(&mut above))?;
        }
        let (kind, test) = match plan.expr(conjunct).parts() {
            (ExprKind::Not, &[inner]) => (JoinKind::Anti, inner),
            _ => (JoinKind::Semi, conjunct),
        };
        match plan.expr(test).parts() {
            _ if !must_go(context, plan.expr(test).kind()) => {
                above.push(joiner.expr(conjunct, Truth::OnlyTrue, None)?)
            }
            (&ExprKind::Subquery { kind: SubqueryKind::Exists, node }, _) => {
                joiner.join(kind, node, plan.literal(true), None)?
            }
            (&ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand]) => {
                let matches =
                    plan.compare(op, joiner.operand(operand, None)?, plan.reference(only_column(plan, node)?));
                // `NOT IN` also fails on a comparison that is NULL.
                let condition = if kind == JoinKind::Anti { plan.is(Test::NotFalse, matches) } else { matches };
                joiner.join(kind, node, condition, None)?;
            }
            _ => above.push(joiner.expr(conjunct, Truth::OnlyTrue, None)?),
        }
    }
    filtered(plan, joiner.input, above)
}

fn only_column(plan: &Plan, node: NodeId) -> Result<ColumnId> {
    match *plan.node(node).columns() {
        [column] => Ok(column),
        ref columns => {
            Err(Error::Correlated(format!("a subquery with {} columns where one value is needed", columns.len())))
        }
    }
}

/// Whether `aggregate` feeds [`SINGLE_VALUE`], so that it does not matter which row is its first.
pub(super) fn is_summary(aggregate: &Aggregate) -> bool {
    aggregate.calls.iter().map(|(_, call)| &call.function).eq(&summary_functions())
}

fn summary_functions() -> [Function; 2] {
    [Function::new("count").with_nulls(NullBehavior::Never), Function::new("first_value")]
}

/// Joins one subquery after another to `input`.
pub(super) struct Joiner<'a> {
    context: &'a Context<'a>,
    pub(super) input: NodeId,
    /// A subquery that occurs twice is joined once.
    joined: HashMap<(ExprId, Truth, Guard), ExprId>,
}

impl<'a> Joiner<'a> {
    pub(super) fn new(context: &'a Context<'a>, input: NodeId) -> Self {
        Self { context, input, joined: HashMap::new() }
    }

    fn join(&mut self, kind: JoinKind, right: NodeId, condition: ExprId, guard: Guard) -> Result<()> {
        self.input = on_demand::join(self.context, kind, [self.input, right], condition, guard)?;
        Ok(())
    }

    fn mark(&mut self, right: NodeId, condition: ExprId, guard: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        let mark = plan.new_column("matched", DataType::Boolean);
        self.join(JoinKind::Mark(mark), right, condition, guard)?;
        Ok(plan.reference(mark))
    }

    /// `id` over the joined columns. It has any value on the rows that fail the `guard`.
    pub(super) fn expr(&mut self, id: ExprId, truth: Truth, guard: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        let expr = plan.expr(id);
        if !holds_one_that_must_go(self.context, id) {
            return Ok(id);
        }
        let truth = match expr.kind() {
            ExprKind::And | ExprKind::Or | ExprKind::Subquery { kind: SubqueryKind::Any(_), .. } => truth,
            _ => Truth::ThreeValued,
        };
        let guard = guard.filter(|_| is_risky(self.context, id));
        if let Some(&known) = [None, guard].iter().find_map(|&guard| self.joined.get(&(id, truth, guard))) {
            return Ok(known);
        }
        let result = match expr.parts() {
            (&ExprKind::Subquery { kind: SubqueryKind::Exists, node }, _) => {
                self.mark(node, plan.literal(true), guard)?
            }
            (&ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand]) => {
                self.any(op, operand, node, truth, guard)?
            }
            (&ExprKind::Subquery { node, .. }, _) => self.scalar(node, guard)?,
            _ => with_stack(|| self.operands(id, truth, guard))?,
        };
        self.joined.insert((id, truth, guard), result);
        Ok(result)
    }

    /// `id` with each operand rewritten under the guard that the earlier ones make for it.
    fn operands(&mut self, id: ExprId, truth: Truth, outer: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        let expr = plan.expr(id);
        let last_risky = expr.args().iter().rposition(|&arg| is_risky(self.context, arg));
        let mut values = Vec::with_capacity(expr.args().len());
        for (position, &arg) in expr.args().iter().enumerate() {
            let is_guarded = Some(position) <= last_risky;
            let guard = is_guarded.then(|| guard_of_next(plan, expr, &values, truth, outer)).flatten();
            let value = self.expr(arg, truth.of_operand(expr, position), guard)?;
            values.push(if Some(position) < last_risky { self.repeatable(value, guard)? } else { value });
        }
        Ok(plan.with_args(id, &values))
    }

    /// `value` in a form that may be evaluated more than once.
    fn repeatable(&mut self, value: ExprId, guard: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        if !plan.expr(value).is_volatile() {
            return Ok(value);
        }
        let drawn = plan.new_column("operand", plan.expr(value).data_type().clone());
        let definition = guard.map_or(value, |guard| plan.only_if(guard, value));
        self.input = extended(plan, self.input, vec![(drawn, definition)])?;
        Ok(plan.reference(drawn))
    }

    /// The left operand of `ANY`, in a form that may be evaluated for each row of the input and of the subquery.
    fn operand(&mut self, operand: ExprId, guard: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        let value = self.expr(operand, Truth::ThreeValued, guard)?;
        let value = self.repeatable(value, guard)?;
        Ok(guard.filter(|_| plan.expr(value).may_fail()).map_or(value, |guard| plan.only_if(guard, value)))
    }

    /// True with a match. Without one, NULL if some comparison is NULL, and else false.
    fn any(&mut self, op: Comparison, operand: ExprId, node: NodeId, truth: Truth, guard: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        let query = self.context.query();
        let operand = self.operand(operand, guard)?;
        let column = only_column(plan, node)?;
        let test = plan.compare(op, operand, plan.reference(column));
        if truth == Truth::OnlyTrue || !op.propagates_null() {
            return self.mark(node, test, guard);
        }
        if plan.node(node).is_volatile() && !plan.node(node).outer_columns().is_empty() {
            return self.any_in_one_run(test, node, guard);
        }
        let node = drawn_once(self.context, node)?;
        let matched = self.mark(node, test, guard)?;
        // Asked apart, neither question needs to compare each row with each.
        let mut unknown = Vec::new();
        if !plan.is_never_null(operand, &*query.get(NotNull, self.input)?) {
            unknown.push(
                plan.and([plan.is(Test::Null, operand), self.expr(plan.exists(node), Truth::ThreeValued, guard)?]),
            );
        }
        if !query.get(NotNull, node)?.contains(column) {
            let nulls = filtered(plan, node, [plan.is(Test::Null, plan.reference(column))])?;
            unknown.push(self.expr(plan.exists(nulls), Truth::ThreeValued, guard)?);
        }
        Ok(plan.or([matched, plan.and([plan.or(unknown), plan.typed_literal(Value::Null, DataType::Boolean)])]))
    }

    /// For a subquery whose rows differ from run to run: the best outcome of `test`, where NULL lies between false and true.
    fn any_in_one_run(&mut self, test: ExprId, node: NodeId, guard: Guard) -> Result<ExprId> {
        let plan = self.context.plan();
        let [is_false, is_null, is_true] = [0, 1, 2].map(|rank| plan.literal(rank));
        let rank = plan.make_expr(
            ExprKind::Case,
            &[test, is_true, plan.is(Test::Null, test), is_null, is_false],
            DataType::Int64,
        );
        let best = plan
            .build_on(node)
            .aggregate(&[], vec![("best", DataType::Int64, AggregateCall::new(Function::new("max"), vec![rank]))])?;
        self.join(JoinKind::Inner, best.node(), plan.literal(true), guard)?;
        let best_is = |rank| plan.compare(Comparison::NotDistinct, plan.reference(best.columns()[0]), rank);
        Ok(plan
            .or([best_is(is_true), plan.and([best_is(is_null), plan.typed_literal(Value::Null, DataType::Boolean)])]))
    }

    fn scalar(&mut self, node: NodeId, guard: Guard) -> Result<ExprId> {
        let (plan, query) = (self.context.plan(), self.context.query());
        let column = only_column(plan, node)?;
        let data_type = plan.column(column).data_type().clone();
        if query.get(MaxRows, node)? <= Bound::AtMost(1) {
            let kind = if query.get(MinRows, node)? == AtLeast(0) { JoinKind::Left } else { JoinKind::Inner };
            // Under a new id, since the same subquery may be joined again further up.
            let value = plan.new_column_like(column);
            let renamed =
                plan.add(vaterite_algebra::Project::new(vec![value], vec![(value, plan.reference(column))]), &[node])?;
            self.join(kind, renamed, plan.literal(true), guard)?;
            return Ok(plan.reference(value));
        }
        let [count, first] = summary_functions();
        let count = AggregateCall::new(count, vec![plan.literal(1)]);
        let first = AggregateCall::new(first, vec![plan.reference(column)]);
        let summary = plan
            .build_on(node)
            .aggregate(&[], vec![("rows", DataType::Int64, count), ("value", data_type.clone(), first)])?;
        let args: Vec<_> = summary.columns().iter().map(|&column| plan.reference(column)).collect();
        let checked = plan.call(&Function::new(SINGLE_VALUE), &args, data_type);
        // The check must fail only for a row that needs the value. So it stays in the expression, unless its error is held.
        if self.context.strategies.hold_errors && plan.node(node).outer_columns().is_empty() {
            let value = summary.project(&[("value", checked)])?;
            self.join(JoinKind::Inner, value.node(), plan.literal(true), guard)?;
            return Ok(plan.reference(value.columns()[0]));
        }
        self.join(JoinKind::Inner, summary.node(), plan.literal(true), guard)?;
        Ok(checked)
    }
}
