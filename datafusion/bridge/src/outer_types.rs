//! The types of correlated references.
//!
//! The binder gives one the type that its column has at that time, and a `UNION`'s column has that of the first branch
//! until it is coerced. Coercion then leaves the reference behind.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

/// `bound`, with each correlated reference of the type that its column will have after coercion.
pub(crate) fn with_coerced_outer_types(bound: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let is_union = |node: &LogicalPlan| matches!(node, LogicalPlan::Union(_));
    if !any_node(&bound, is_union)? || !any_node(&bound, LogicalPlan::contains_outer_reference)? {
        return Ok(bound);
    }
    // From the outside in, so that the nearest column of a name has the last word.
    let retype_readers = |node: LogicalPlan| {
        let is_correlated = |part: &LogicalPlan| any_node(part, LogicalPlan::contains_outer_reference);
        let mut has_reader = matches!(&node, LogicalPlan::Join(join) if is_correlated(&join.right)?);
        node.apply_subqueries(|subquery| {
            has_reader |= is_correlated(subquery)?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !has_reader {
            return Ok(Transformed::no(node));
        }
        let coerced = |input: &LogicalPlan| Ok(TypeCoercion::new().analyze(input.clone(), config)?.schema().clone());
        let mut node = node;
        if let LogicalPlan::Join(join) = &mut node {
            let left: Result<_> = coerced(&join.left);
            join.right = Arc::new(retyped(LogicalPlan::clone(&join.right), &*left?)?.data);
        }
        let mut inputs = DFSchema::empty();
        for input in node.inputs() {
            inputs.merge(&*coerced(input)?);
        }
        Ok(Transformed::yes(node.map_subqueries(|subquery| retyped(subquery, &inputs))?.data))
    };
    bound.transform_down_with_subqueries(retype_readers).data()
}

fn any_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Result<bool> {
    let look = |node: &LogicalPlan| Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(plan.apply_with_subqueries(look)? == TreeNodeRecursion::Stop)
}

/// `plan`, whose references to columns of `outer` have their types.
fn retyped(plan: LogicalPlan, outer: &DFSchema) -> Result<Transformed<LogicalPlan>> {
    let retype = |expr: Expr| match &expr {
        Expr::OuterReferenceColumn(field, column)
            if let Ok((_, actual)) = outer.qualified_field_from_column(column)
                && actual.data_type() != field.data_type() =>
        {
            let field = Field::clone(field).with_data_type(actual.data_type().clone());
            Ok(Transformed::yes(Expr::OuterReferenceColumn(Arc::new(field), column.clone())))
        }
        _ => Ok(Transformed::no(expr)),
    };
    plan.transform_up_with_subqueries(|node| node.map_expressions(|expr| expr.transform_up(retype)))
}
