//! Until coercion, a union has the types of its first branch. An outer reference keeps the type that it was bound
//! with, and would cut the 2.5 of `SELECT 1 UNION ALL SELECT 2.5` to 2.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use super::{any_expr, outer_columns, rewrite_exprs};

/// The columns that `plan` will have after coercion. If that fails, it is reported when its turn comes.
pub fn coerced_schema(plan: &LogicalPlan) -> DFSchemaRef {
    let is_mixed = |node: &LogicalPlan| {
        let LogicalPlan::Union(union) = node else { return Ok(false) };
        let differs = |input: &Arc<LogicalPlan>| {
            input.schema().fields().iter().zip(union.schema.fields()).any(|(a, b)| a.data_type() != b.data_type())
        };
        Ok(union.inputs.iter().any(differs))
    };
    let coerce = || TypeCoercion::new().analyze(plan.clone(), &ConfigOptions::new()).ok();
    let coerced = plan.exists(is_mixed).is_ok_and(|it| it).then(coerce).flatten();
    coerced.as_ref().unwrap_or(plan).schema().clone()
}

/// Gives the references to the inputs of `node` their coerced types.
pub(super) fn retype(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut retyped = Transformed::no(node);
    if let LogicalPlan::Join(join) = &mut retyped.data
        && is_lateral(&join.right)
    {
        let right = with_types(LogicalPlan::clone(&join.right), &coerced_schema(&join.left))?;
        retyped.transformed = right.transformed;
        join.right = Arc::new(right.data);
    }
    if !any_expr(&retyped.data, |expr| Ok(!outer_columns(expr)?.is_empty()))? {
        return Ok(retyped);
    }
    let mut changed = DFSchema::empty();
    for input in retyped.data.inputs() {
        let coerced = coerced_schema(input);
        if coerced != *input.schema() {
            changed.merge(&coerced);
        }
    }
    if changed.fields().is_empty() {
        return Ok(retyped);
    }
    retyped.transform_data(|node| node.map_subqueries(|subquery| with_types(subquery, &changed)))
}

fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

fn with_types(subquery: LogicalPlan, outer: &DFSchema) -> Result<Transformed<LogicalPlan>> {
    let retyped = |part: &Expr| {
        let Expr::OuterReferenceColumn(bound, column) = part else { return None };
        let (_, field) =
            outer.iter().find(|(table, it)| *it.name() == column.name && *table == column.relation.as_ref())?;
        (field.data_type() != bound.data_type()).then(|| Expr::OuterReferenceColumn(field.clone(), column.clone()))
    };
    let rewrite = |part: Expr| Ok(retyped(&part).map_or_else(|| Transformed::no(part), Transformed::yes));
    subquery.transform_up_with_subqueries(|node| {
        rewrite_exprs(node, |part| retyped(part).is_some(), |expr, _| expr.transform_up(rewrite))
    })
}
