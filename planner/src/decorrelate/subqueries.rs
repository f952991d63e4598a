//! Replaces the subqueries in a node's expressions by columns that joins with its input provide.

use hashbrown::HashMap;
use vaterite_algebra::{
    AggregateCall, ColumnId, Comparison, DataType, ExprId, ExprKind, Filter, Function, Join, JoinKind, NodeId,
    NullBehavior, Plan, SubqueryKind, Test, Value, Values, with_stack,
};
use vaterite_metadata::{AtLeast, Bound, MaxRows, MinRows, NotNull};

use super::domain::rows_over;
use super::{SINGLE_VALUE, lateral};
use crate::rewrite::{Conjuncts, extended, filtered, narrowed};
use crate::simplify::Truth;
use crate::{Context, Convention, Error, Result};

fn must_go(context: &Context<'_>, kind: &ExprKind) -> bool {
    let ExprKind::Subquery { kind, node } = kind else { return false };
    context.convention == Convention::STREAM
        || matches!(kind, SubqueryKind::Any(_))
        || !context.plan().node(*node).outer_columns().is_empty()
}

fn holds_one_that_must_go(context: &Context<'_>, expr: ExprId) -> bool {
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
        super::decorrelate(context, rows_over(plan, values, one_row, &[])?)?
    } else if let &[input] = node.inputs() {
        let mut joiner = Joiner::new(context, input);
        let replaced = exprs
            .into_iter()
            .map(|expr| Ok((expr, joiner.expr(expr, Truth::ThreeValued)?)))
            .collect::<Result<HashMap<_, _>>>()?;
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

fn from_filter(context: &Context<'_>, input: NodeId, predicate: ExprId) -> Result<NodeId> {
    let plan = context.plan();
    let conjuncts = plan.conjuncts(context.simplify(predicate, Truth::OnlyTrue));
    let (nested, plain): (Conjuncts, Conjuncts) =
        conjuncts.partition(|&conjunct| holds_one_that_must_go(context, conjunct));
    // A volatile conjunct waits above, so that the input can be read twice with the same result.
    let (mut above, below): (Conjuncts, Conjuncts) =
        plain.into_iter().partition(|&conjunct| plan.expr(conjunct).is_volatile());
    let mut joiner = Joiner::new(context, filtered(plan, input, below)?);
    for conjunct in nested {
        let (kind, test) = match plan.expr(conjunct).parts() {
            (ExprKind::Not, &[inner]) => (JoinKind::Anti, inner),
            _ => (JoinKind::Semi, conjunct),
        };
        match plan.expr(test).parts() {
            (&ExprKind::Subquery { kind: SubqueryKind::Exists, node }, _) => {
                joiner.join(kind, node, plan.literal(true))?
            }
            (&ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand]) => {
                let matches = plan.compare(op, joiner.operand(operand)?, plan.reference(only_column(plan, node)?));
                // `NOT IN` also fails on a comparison that is NULL.
                joiner.join(
                    kind,
                    node,
                    if kind == JoinKind::Anti { plan.is(Test::NotFalse, matches) } else { matches },
                )?;
            }
            _ => above.push(joiner.expr(conjunct, Truth::OnlyTrue)?),
        }
    }
    filtered(plan, joiner.input, above)
}

fn from_join(context: &Context<'_>, join: &Join, [left, right]: [NodeId; 2]) -> Result<NodeId> {
    let plan = context.plan();
    if join.kind == JoinKind::Inner {
        return from_filter(
            context,
            lateral::join(context, join.kind, [left, right], plan.literal(true))?,
            join.condition,
        );
    }
    // A subquery that reads just one side is computed on that side.
    let mut sides = [Joiner::new(context, left), Joiner::new(context, right)];
    let mut failure = None;
    let condition = plan.replace(join.condition, &mut |part| {
        let reads = |input| !plan.expr(part).columns().is_disjoint(plan.node(input).column_set());
        let side = [right, left]
            .into_iter()
            .position(|other| !reads(other))
            .filter(|_| must_go(context, plan.expr(part).kind()))?;
        sides[side].expr(part, Truth::ThreeValued).map_err(|error| failure = Some(error)).ok()
    });
    failure.map_or(Ok(()), Err)?;
    let [left, right] = sides.map(|side| side.input);
    let (nested, plain): (Conjuncts, Conjuncts) =
        plan.conjuncts(condition).partition(|&conjunct| holds_one_that_must_go(context, conjunct));
    if nested.is_empty() {
        return lateral::join(context, join.kind, [left, right], condition);
    }
    // Any other becomes a filter on the side that is not preserved, which makes the join lateral.
    let (kind, [preserved, other]) = match join.kind {
        JoinKind::Full => return Err(Error::Correlated("a subquery that reads both sides of a full join".into())),
        JoinKind::Right => (JoinKind::Left, [right, left]),
        kind => (kind, [left, right]),
    };
    lateral::join(context, kind, [preserved, from_filter(context, other, plan.and(nested))?], plan.and(plain))
}

fn only_column(plan: &Plan, node: NodeId) -> Result<ColumnId> {
    match *plan.node(node).columns() {
        [column] => Ok(column),
        ref columns => {
            Err(Error::Correlated(format!("a subquery with {} columns where one value is needed", columns.len())))
        }
    }
}

/// Joins one subquery after another to `input`.
struct Joiner<'a> {
    context: &'a Context<'a>,
    input: NodeId,
    /// A subquery that occurs twice is joined once.
    joined: HashMap<(ExprId, Truth), ExprId>,
}

impl<'a> Joiner<'a> {
    fn new(context: &'a Context<'a>, input: NodeId) -> Self {
        Self { context, input, joined: HashMap::new() }
    }

    fn join(&mut self, kind: JoinKind, right: NodeId, condition: ExprId) -> Result<()> {
        self.input = lateral::join(self.context, kind, [self.input, right], condition)?;
        Ok(())
    }

    fn mark(&mut self, right: NodeId, condition: ExprId) -> Result<ExprId> {
        let plan = self.context.plan();
        let mark = plan.new_column("matched", DataType::Boolean);
        self.join(JoinKind::Mark(mark), right, condition)?;
        Ok(plan.reference(mark))
    }

    fn expr(&mut self, id: ExprId, truth: Truth) -> Result<ExprId> {
        let (plan, expr) = (self.context.plan(), self.context.plan().expr(id));
        let truth = if matches!(
            expr.kind(),
            ExprKind::And | ExprKind::Or | ExprKind::Subquery { kind: SubqueryKind::Any(_), .. }
        ) {
            truth
        } else {
            Truth::ThreeValued
        };
        if !holds_one_that_must_go(self.context, id) {
            return Ok(id);
        } else if let Some(&known) = self.joined.get(&(id, truth)) {
            return Ok(known);
        }
        let result = match expr.parts() {
            (&ExprKind::Subquery { kind: SubqueryKind::Exists, node }, _) => self.mark(node, plan.literal(true))?,
            (&ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand]) => {
                self.any(op, operand, node, truth)?
            }
            (&ExprKind::Subquery { node, .. }, _) => self.scalar(node)?,
            (_, args) => {
                let args = args.iter().map(|&arg| with_stack(|| self.expr(arg, truth))).collect::<Result<Vec<_>>>()?;
                plan.with_args(id, &args)
            }
        };
        self.joined.insert((id, truth), result);
        Ok(result)
    }

    /// The left operand of `ANY`, in a form that may be evaluated for each row of the subquery.
    fn operand(&mut self, operand: ExprId) -> Result<ExprId> {
        let (plan, operand) = (self.context.plan(), self.expr(operand, Truth::ThreeValued)?);
        if !plan.expr(operand).is_volatile() {
            return Ok(operand);
        }
        let drawn = plan.new_column("operand", plan.expr(operand).data_type().clone());
        self.input = extended(plan, self.input, vec![(drawn, operand)])?;
        Ok(plan.reference(drawn))
    }

    /// True with a match. Without one, NULL if some comparison is NULL, and else false.
    fn any(&mut self, op: Comparison, operand: ExprId, node: NodeId, truth: Truth) -> Result<ExprId> {
        let (plan, query) = (self.context.plan(), self.context.query());
        let (operand, column) = (self.operand(operand)?, only_column(plan, node)?);
        let test = plan.compare(op, operand, plan.reference(column));
        if truth == Truth::OnlyTrue || !op.propagates_null() {
            return self.mark(node, test);
        } else if plan.node(node).is_volatile() {
            return self.any_in_one_run(test, node);
        }
        let matched = self.mark(node, test)?;
        // Asked apart, neither question needs to compare each row with each.
        let mut unknown = Vec::new();
        if !plan.is_never_null(operand, &*query.get(NotNull, self.input)?) {
            unknown.push(plan.and([plan.is(Test::Null, operand), self.expr(plan.exists(node), Truth::ThreeValued)?]));
        }
        if !query.get(NotNull, node)?.contains(column) {
            let nulls = filtered(plan, node, [plan.is(Test::Null, plan.reference(column))])?;
            unknown.push(self.expr(plan.exists(nulls), Truth::ThreeValued)?);
        }
        Ok(plan.or([matched, plan.and([plan.or(unknown), plan.typed_literal(Value::Null, DataType::Boolean)])]))
    }

    /// For a subquery whose rows differ from run to run: the best outcome of `test`, where NULL lies between false and true.
    fn any_in_one_run(&mut self, test: ExprId, node: NodeId) -> Result<ExprId> {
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
        self.join(JoinKind::Inner, best.node(), plan.literal(true))?;
        let best_is = |rank| plan.compare(Comparison::NotDistinct, plan.reference(best.columns()[0]), rank);
        Ok(plan
            .or([best_is(is_true), plan.and([best_is(is_null), plan.typed_literal(Value::Null, DataType::Boolean)])]))
    }

    fn scalar(&mut self, node: NodeId) -> Result<ExprId> {
        let (plan, query) = (self.context.plan(), self.context.query());
        let column = only_column(plan, node)?;
        let data_type = plan.column(column).data_type().clone();
        if query.get(MaxRows, node)? <= Bound::AtMost(1) {
            let kind = if query.get(MinRows, node)? == AtLeast(0) { JoinKind::Left } else { JoinKind::Inner };
            // Under a new id, since the same subquery may be joined again further up.
            let value = plan.new_column_like(column);
            let renamed =
                plan.add(vaterite_algebra::Project::new(vec![value], vec![(value, plan.reference(column))]), &[node])?;
            self.join(kind, renamed, plan.literal(true))?;
            return Ok(plan.reference(value));
        }
        // The check stays in the expression, so it fails only for a row that needs the value.
        let count = AggregateCall::new(Function::new("count").with_nulls(NullBehavior::Never), vec![plan.literal(1)]);
        let first = AggregateCall::new(Function::new("first_value"), vec![plan.reference(column)]);
        let summary = plan
            .build_on(node)
            .aggregate(&[], vec![("rows", DataType::Int64, count), ("value", data_type.clone(), first)])?;
        self.join(JoinKind::Inner, summary.node(), plan.literal(true))?;
        let args: Vec<_> = summary.columns().iter().map(|&column| plan.reference(column)).collect();
        Ok(plan.call(&Function::new(SINGLE_VALUE), &args, data_type))
    }
}
