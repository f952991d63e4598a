//! Comparisons of rows as comparisons of their fields, with SQL's rules for NULL.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, Spans, not_impl_err, plan_err};
use datafusion::functions::core::r#struct;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetQuantifier};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, Filter, LogicalPlan, Operator, Projection, Subquery, binary_expr, lit, not,
};
use vaterite_algebra::with_stack;
use vaterite_bridge::repair::rewrite_exprs;

use super::{LIST, ROW};

/// A longer list of constant rows is hashed where that gives the same rows.
const LONGEST_SPELLED_OUT: usize = 32;

/// What is asked of a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    /// True, false or NULL.
    Value,
    /// Only whether it is true, as by a filter.
    Truth,
    /// Only whether it is false, as below a filter's `NOT`.
    Falsity,
}

impl Wanted {
    fn negated_if(self, is_negated: bool) -> Self {
        match self {
            Self::Truth if is_negated => Self::Falsity,
            Self::Falsity if is_negated => Self::Truth,
            other => other,
        }
    }
}

pub(in crate::binder) fn expand(bound: LogicalPlan) -> Result<LogicalPlan> {
    let expand_node = |node: LogicalPlan| {
        let is_filter = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        let wanted = if is_filter { Wanted::Truth } else { Wanted::Value };
        rewrite_exprs(node, is_row, |expr, schema| expanded(expr, wanted, schema).map(Transformed::yes))
    };
    bound.transform_down_with_subqueries(expand_node).data()
}

fn fields(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::ScalarFunction(call) if [LIST, ROW].contains(&call.func.name()) => Some(&call.args),
        _ => None,
    }
}

fn is_row(expr: &Expr) -> bool {
    fields(expr).is_some()
}

fn expanded(expr: Expr, wanted: Wanted, schema: &DFSchema) -> Result<Expr> {
    let expr = match without_rows(&expr, wanted, schema)? {
        Some(by_fields) => by_fields,
        // A row within a row, beside something else.
        None if let Some(fields) = fields(&expr) => r#struct().call(fields.to_vec()),
        None => expr,
    };
    let of_operands = match &expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => wanted,
        Expr::Not(_) => wanted.negated_if(true),
        _ => Wanted::Value,
    };
    expr.map_children(|operand| with_stack(|| expanded(operand, of_operands, schema)).map(Transformed::yes)).data()
}

fn without_rows(expr: &Expr, wanted: Wanted, schema: &DFSchema) -> Result<Option<Expr>> {
    let negated_if = |is_negated: bool, test: Expr| if is_negated { not(test) } else { test };
    Ok(Some(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (&**left, &**right) {
            (left, right) if is_row(left) && is_row(right) => compare(left, *op, right)?,
            (row, Expr::ScalarSubquery(query)) if is_row(row) => with_only_row(row, *op, query, schema)?,
            (Expr::ScalarSubquery(query), row) if is_row(row) => {
                with_only_row(row, op.swap().unwrap_or(*op), query, schema)?
            }
            _ => return Ok(None),
        },
        Expr::IsNull(row) if let Some(fields) = fields(row) => all(fields.iter().cloned().map(Expr::is_null)),
        Expr::IsNotNull(row) if let Some(fields) = fields(row) => all(fields.iter().cloned().map(Expr::is_not_null)),
        Expr::Between(test) if is_row(&test.expr) => {
            check_repeatable(&test.expr)?;
            let above = compare(&test.expr, Operator::GtEq, &test.low)?;
            negated_if(test.negated, above.and(compare(&test.expr, Operator::LtEq, &test.high)?))
        }
        Expr::InList(test) if is_row(&test.expr) => {
            negated_if(test.negated, in_list(&test.expr, &test.list, wanted.negated_if(test.negated))?)
        }
        Expr::Case(Case { expr: Some(row), when_then_expr, else_expr }) if is_row(row) => {
            check_repeatable(row)?;
            let branch =
                |(when, then): &(Box<Expr>, Box<Expr>)| Ok((compare(row, Operator::Eq, when)?.into(), then.clone()));
            Expr::Case(Case::new(None, when_then_expr.iter().map(branch).collect::<Result<_>>()?, else_expr.clone()))
        }
        Expr::InSubquery(test) if is_row(&test.expr) => {
            let wanted = wanted.negated_if(test.negated);
            negated_if(test.negated, with_any_row(&test.expr, Operator::Eq, &test.subquery, wanted, schema)?)
        }
        Expr::SetComparison(test) if is_row(&test.expr) => match (test.quantifier, test.op.negate()) {
            (SetQuantifier::Any, _) => with_any_row(&test.expr, test.op, &test.subquery, wanted, schema)?,
            (SetQuantifier::All, Some(opposite)) => {
                not(with_any_row(&test.expr, opposite, &test.subquery, wanted.negated_if(true), schema)?)
            }
            (SetQuantifier::All, None) => return plan_err!("rows cannot be compared by `{}`", test.op),
        },
        _ => return Ok(None),
    }))
}

fn check_repeatable(expr: &Expr) -> Result<()> {
    match expr.is_volatile() {
        true => not_impl_err!("a volatile call in a row that is compared more than once; compute it in a subquery"),
        false => Ok(()),
    }
}

/// A tree that stays shallow however many `terms` there are.
fn balanced(op: Operator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() < 2 {
        return terms.pop().unwrap_or(lit(op == Operator::And));
    }
    let right = terms.split_off(terms.len() / 2);
    binary_expr(balanced(op, terms), op, balanced(op, right))
}

fn all(terms: impl Iterator<Item = Expr>) -> Expr {
    balanced(Operator::And, terms.collect())
}

/// The fields of two rows side by side. Rows that stand opposite each other within them are opened too.
fn pairs<'a>(left: &'a Expr, right: &'a Expr) -> Result<Vec<(&'a Expr, &'a Expr)>> {
    let Some((left, right)) = fields(left).zip(fields(right)) else { return Ok(vec![(left, right)]) };
    if left.len() != right.len() {
        return plan_err!("a row of {} values cannot be compared with one of {}", left.len(), right.len());
    }
    Ok(left.iter().zip(right).map(|(left, right)| pairs(left, right)).collect::<Result<Vec<_>>>()?.concat())
}

fn compare(left: &Expr, op: Operator, right: &Expr) -> Result<Expr> {
    let pairs = pairs(left, right)?;
    let test = |(left, right): (&Expr, &Expr), op| binary_expr(left.clone(), op, right.clone());
    let each = || pairs.iter().map(|&pair| test(pair, op)).collect();
    let strict = match op {
        Operator::Eq | Operator::IsNotDistinctFrom => return Ok(balanced(Operator::And, each())),
        Operator::NotEq | Operator::IsDistinctFrom => return Ok(balanced(Operator::Or, each())),
        Operator::Lt | Operator::LtEq => Operator::Lt,
        Operator::Gt | Operator::GtEq => Operator::Gt,
        _ => return plan_err!("rows cannot be compared by `{op}`"),
    };
    let Some((&last, leading)) = pairs.split_last() else { return plan_err!("a row needs a value") };
    leading.iter().rev().try_fold(test(last, op), |rest, &pair| {
        check_repeatable(pair.0).and(check_repeatable(pair.1))?;
        Ok(test(pair, strict).or(test(pair, Operator::Eq).and(rest)))
    })
}

fn in_list(row: &Expr, list: &[Expr], wanted: Wanted) -> Result<Expr> {
    if list.len() > 1 {
        check_repeatable(row)?;
    }
    let tests = list.iter().map(|item| compare(row, Operator::Eq, item)).collect::<Result<Vec<_>>>()?;
    // Structs are equal where the rows are, if one side has no NULL. Fractions are left to what keeps their digits.
    let is_plain = |field: &Expr| field.as_literal().is_some_and(|it| !it.is_null() && !it.data_type().is_floating());
    let is_constant = |item: &Expr| fields(item).is_some_and(|fields| fields.iter().all(is_plain));
    if wanted == Wanted::Truth && list.len() > LONGEST_SPELLED_OUT && list.iter().all(is_constant) {
        let as_struct = |row: &Expr| r#struct().call(fields(row).unwrap_or_default().to_vec());
        return Ok(as_struct(row).in_list(list.iter().map(as_struct).collect(), false));
    }
    Ok(balanced(Operator::Or, tests))
}

/// The row that a marked subquery selects, and the plan that it is selected from.
fn opened(query: &Subquery) -> Result<(&Expr, Arc<LogicalPlan>)> {
    if let LogicalPlan::Projection(select) = &*query.subquery
        && let [item] = &select.expr[..]
    {
        let row = if let Expr::Alias(alias) = item { &*alias.expr } else { item };
        if is_row(row) {
            return Ok((row, select.input.clone()));
        }
    }
    plan_err!("a row cannot be compared with a subquery of one column")
}

/// `row` as a subquery sees it.
fn seen_from_within(row: &Expr, schema: &DFSchema) -> Result<Expr> {
    check_repeatable(row)?;
    let refer = |part: Expr| {
        let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
        let (table, field) = schema.qualified_field_from_column(column)?;
        Ok(Transformed::yes(Expr::OuterReferenceColumn(field.clone(), (table, field).into())))
    };
    row.clone().transform_up(refer).data()
}

fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Spans::new() }
}

fn selecting(test: Expr, rows: Arc<LogicalPlan>) -> Result<Subquery> {
    // The test has no type until the rows that are left in it are structs.
    let test = expanded(test, Wanted::Value, rows.schema())?;
    Ok(subquery(LogicalPlan::Projection(Projection::try_new(vec![test.alias("#test")], rows)?)))
}

fn with_only_row(row: &Expr, op: Operator, query: &Subquery, schema: &DFSchema) -> Result<Expr> {
    let (other, rows) = opened(query)?;
    Ok(Expr::ScalarSubquery(selecting(compare(&seen_from_within(row, schema)?, op, other)?, rows)?))
}

/// `row op ANY (query)`. Where NULL need not be told from one of the other values, that is a semi or an anti join.
fn with_any_row(row: &Expr, op: Operator, query: &Subquery, wanted: Wanted, schema: &DFSchema) -> Result<Expr> {
    let (other, rows) = opened(query)?;
    let row = seen_from_within(row, schema)?;
    let test = compare(&row, op, other)?;
    let may_be_equal = |(left, right): (&Expr, &Expr)| {
        left.clone().eq(right.clone()).or(left.clone().is_null()).or(right.clone().is_null())
    };
    let test = match wanted {
        Wanted::Value => return Ok(Expr::InSubquery(InSubquery::new(lit(true).into(), selecting(test, rows)?, false))),
        Wanted::Truth => test,
        Wanted::Falsity if op == Operator::Eq => all(pairs(&row, other)?.into_iter().map(may_be_equal)),
        Wanted::Falsity => test.is_not_false(),
    };
    let test = expanded(test, Wanted::Truth, rows.schema())?;
    Ok(Expr::Exists(Exists::new(subquery(LogicalPlan::Filter(Filter::try_new(test, rows)?)), false)))
}
