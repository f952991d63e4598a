//! Marks that pass through the binder.
//!
//! An expression is marked by an operator of our own. A query is marked by a text in its `LIMIT`, which also keeps the
//! binder from dropping the sort of a derived table.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, LimitClause, Query, SetExpr};
use vaterite_bridge::repair::{Sealed, long_double};

use super::{tree, unions};

const NAMED: &str = "#named";
const TAGGED: &str = "#tagged";
const DIGITS: &str = "#digits";

/// `expr`, which the binder is to know by `name`.
pub(super) fn named(expr: ast::Expr, name: String) -> ast::Expr {
    tree::binary(expr, BinaryOperator::Custom(NAMED.to_owned()), tree::text(name))
}

/// The double `literal`, which keeps its `digits`.
pub(super) fn with_digits(literal: ast::Expr, digits: String) -> ast::Expr {
    tree::binary(literal, BinaryOperator::Custom(DIGITS.to_owned()), tree::text(digits))
}

/// The literal of [`with_digits`], or else `expr` itself.
pub(super) fn without_digits(expr: &ast::Expr) -> &ast::Expr {
    match expr {
        ast::Expr::BinaryOp { left, op: BinaryOperator::Custom(op), .. } if op == DIGITS => left,
        _ => expr,
    }
}

/// `expr`, which the binder is to know by its full text, casts included, and by `tag`.
pub(super) fn tagged(expr: ast::Expr, tag: String) -> ast::Expr {
    tree::binary(expr, BinaryOperator::Custom(TAGGED.to_owned()), tree::text(tag))
}

/// Binds our operators.
#[derive(Debug)]
pub(super) struct Namer;

impl ExprPlanner for Namer {
    fn plan_binary_op(&self, raw: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let name = match (&raw.op, raw.right.as_literal().and_then(|text| text.try_as_str()?)) {
            (BinaryOperator::Custom(op), Some(name)) if op == NAMED => name.to_owned(),
            (BinaryOperator::Custom(op), Some(tag)) if op == TAGGED => format!("{}{tag}", raw.left),
            (BinaryOperator::Custom(op), Some(digits)) if op == DIGITS => {
                return Ok(PlannerResult::Planned(long_double(digits, raw.left.schema_name().to_string())));
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(raw.left.alias(name)))
    }
}

/// What a marked query is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    /// One that the binder must not look into.
    Fence,
    /// A `UNION ALL` that was regrouped.
    Regrouped,
}

impl Mark {
    fn text(self) -> &'static str {
        match self {
            Self::Fence => "#fence",
            Self::Regrouped => "#regrouped",
        }
    }

    pub(super) fn on(self, body: SetExpr) -> Query {
        let limit = Some(tree::text(self.text()));
        let limit_clause = Some(LimitClause::LimitOffset { limit, offset: None, limit_by: Vec::new() });
        Query { limit_clause, ..tree::parenthesized(body) }
    }

    pub(super) fn put_around(self, body: &mut SetExpr) {
        *body = SetExpr::Query(self.on(tree::take_body(body)).into());
    }

    /// What is below `plan`, if that is this mark.
    fn input(self, plan: &LogicalPlan) -> Option<&Arc<LogicalPlan>> {
        let LogicalPlan::Limit(limit) = plan else { return None };
        (limit.fetch.as_ref()?.as_literal()?.try_as_str()?? == self.text()).then_some(&limit.input)
    }
}

/// Takes the marks out of a bound plan.
pub(super) fn resolve(bound: LogicalPlan) -> Result<LogicalPlan> {
    let unmark = |mut node: LogicalPlan| {
        let mut has_changed = false;
        while let Some(inner) = unmarked(&node)? {
            node = inner;
            has_changed = true;
        }
        Ok(Transformed::new_transformed(node, has_changed))
    };
    bound.transform_down_with_subqueries(unmark).data()
}

fn unmarked(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    if let Some(definition) = Sealed::contents(node) {
        return Ok(Some(definition.clone()));
    }
    if let Some(union) = Mark::Regrouped.input(node) {
        return unions::as_written(union, resolve).map(Some);
    }
    let fence = match node {
        // The `SELECT *` around a marked block.
        LogicalPlan::Projection(all)
            if Mark::Fence.input(&all.input).is_some()
                && all.expr.iter().cloned().eq(all.input.schema().iter().map(Expr::from)) =>
        {
            &all.input
        }
        other => other,
    };
    Ok(Mark::Fence.input(fence).map(|input| LogicalPlan::clone(input)))
}
