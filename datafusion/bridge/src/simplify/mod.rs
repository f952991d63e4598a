//! DataFusion's expression simplifier, on every expression of a plan.
//!
//! It is told that anything may be NULL. DataFusion takes a scalar subquery over a `NOT NULL` column, or an `IN`
//! subquery, for never NULL, and would fold tests of them wrongly. Our rules fold such tests from proven facts.

mod lists;

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

/// Stands for a subquery or an outer column while the simplifier runs. No qualifier in SQL text has a space.
const MASK: &str = "masked expression";

pub(crate) fn simplify(analyzed: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    analyzed.transform_up_with_subqueries(|node| simplify_node(node, state)).data()
}

fn is_masked(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_)
            | Expr::OuterReferenceColumn(..)
    )
}

fn simplify_node(node: LogicalPlan, state: &SessionState) -> Result<Transformed<LogicalPlan>> {
    let mut is_plain = true;
    node.apply_expressions(|expr| {
        is_plain &= matches!(expr, Expr::Column(_) | Expr::Literal(..));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if is_plain || matches!(node, LogicalPlan::TableScan(_) | LogicalPlan::Extension(_)) {
        return Ok(Transformed::no(node));
    }
    let inputs = merge_schema(&node.inputs());
    let names = NamePreserver::new(&node);
    let simplify_named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(simplify_expr(expr, &inputs, state)?)))
    };
    node.map_expressions(|expr| match expr {
        Expr::Column(_) | Expr::Literal(..) => Ok(Transformed::no(expr)),
        Expr::GroupingSet(_) => expr.map_children(simplify_named),
        _ => simplify_named(expr),
    })
}

fn simplify_expr(expr: Expr, inputs: &DFSchema, state: &SessionState) -> Result<Expr> {
    let mut fields = Vec::new();
    let mut hidden = Vec::new();
    let without_lists = expr.transform_up(lists::with_flat_coalesce)?.data.transform_down(|part| {
        match lists::connective_of(&part) {
            Some(connective) => {
                let list = lists::simplify(part, connective, |operand| simplify_expr(operand, inputs, state))?;
                mask(list, inputs, &mut fields, &mut hidden)
            }
            None => Ok(Transformed::no(part)),
        }
    })?;
    let masked = without_lists.data.transform_up(|part| {
        if let Expr::InSubquery(_) | Expr::SetComparison(_) = part {
            // Their operand is hidden along with them, so it is simplified first.
            let restored = unmask(part, &hidden)?;
            let simplified =
                restored.map_children(|operand| simplify_expr(operand, inputs, state).map(Transformed::yes))?;
            return mask(simplified.data, inputs, &mut fields, &mut hidden);
        }
        if let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = &part
            && may_become_list(right)?
            && may_become_list(left)?
            && !left.column_refs().is_disjoint(&right.column_refs())
        {
            let alone = simplify_expr(unmask(Expr::clone(right), &hidden)?, inputs, state)?;
            let apart = mask(alone, inputs, &mut fields, &mut hidden)?.data;
            return Ok(Transformed::yes(Expr::BinaryExpr(BinaryExpr::new(left.clone(), *op, Box::new(apart)))));
        }
        if is_masked(&part) { mask(part, inputs, &mut fields, &mut hidden) } else { Ok(Transformed::no(part)) }
    })?;
    for column in masked.data.column_refs() {
        if let Ok((qualifier, field)) = inputs.qualified_field_from_column(column) {
            let nullable = (qualifier.cloned(), Arc::new(Field::clone(field).with_nullable(true)));
            if !fields.contains(&nullable) {
                fields.push(nullable);
            }
        }
    }
    let context = SimplifyContext::builder()
        .with_schema(Arc::new(DFSchema::new_with_metadata(fields, Default::default())?))
        .with_config_options(state.config().options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time)
        .build();
    // Canonical order would swap the sides of a comparison by name, which says nothing about a join's sides.
    unmask(ExprSimplifier::new(context).with_canonicalize(false).simplify(masked.data)?, &hidden)
}

/// Two such expressions are kept apart: the simplifier intersects `IN` lists as if they held neither NULLs nor columns.
fn may_become_list(expr: &Expr) -> Result<bool> {
    expr.exists(|part| {
        Ok(matches!(part, Expr::InList(_) | Expr::Not(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. })))
    })
}

type QualifiedField = (Option<datafusion::common::TableReference>, Arc<Field>);

fn mask(
    expr: Expr,
    inputs: &DFSchema,
    fields: &mut Vec<QualifiedField>,
    hidden: &mut Vec<Expr>,
) -> Result<Transformed<Expr>> {
    let column = Column::new(Some(datafusion::common::TableReference::bare(MASK)), hidden.len().to_string());
    fields.push((column.relation.clone(), Arc::new(Field::new(&column.name, expr.get_type(inputs)?, true))));
    hidden.push(expr);
    Ok(Transformed::yes(Expr::Column(column)))
}

fn unmask(expr: Expr, hidden: &[Expr]) -> Result<Expr> {
    if hidden.is_empty() {
        return Ok(expr);
    }
    let original = |part: &Expr| match part {
        Expr::Column(Column { relation: Some(relation), name, .. }) if relation.table() == MASK => {
            hidden.get(name.parse::<usize>().ok()?).cloned()
        }
        _ => None,
    };
    expr.transform_up(|part| Ok(original(&part).map_or(Transformed::no(part), Transformed::yes))).data()
}
