//! The subqueries that DataFusion's rules turn into joins with other rows.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::utils::{merge_schema, split_conjunction};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Subquery};

use crate::rewrite::subquery_of;

/// What stock planning would get wrong about a subquery in the expressions of `node`.
pub(super) fn fault_in_subqueries(node: &LogicalPlan) -> Result<Option<&'static str>> {
    let conjuncts = if let LogicalPlan::Filter(it) = node { split_conjunction(&it.predicate) } else { Vec::new() };
    let mut fault = None;
    let mut look = |part: &Expr| {
        let Some(subquery) = subquery_of(part).filter(|_| !matches!(part, Expr::ScalarSubquery(_))) else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let is_conjunct = conjuncts.iter().any(|&conjunct| std::ptr::eq(conjunct, part));
        if counts_correlated_rows(subquery)? {
            fault = Some("it moves the condition of a correlated subquery past an aggregate, a window or a limit");
        } else if let Expr::InSubquery(test) = part
            && !(is_conjunct && is_right_as_a_join(test))
            && may_be_null(test, &merge_schema(&node.inputs()))?
        {
            fault = Some("it mistakes an `IN` subquery that is NULL for true or false");
        }
        Ok(TreeNodeRecursion::Continue)
    };
    node.apply_expressions(|expr| expr.apply(&mut look))?;
    Ok(fault)
}

fn counts_correlated_rows(subquery: &Subquery) -> Result<bool> {
    subquery.subquery.exists(|node| {
        let counts = matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Limit(_));
        Ok(counts && !node.all_out_ref_exprs().is_empty())
    })
}

/// An anti join knows about NULLs only on one key.
fn is_right_as_a_join(test: &InSubquery) -> bool {
    !test.negated || test.subquery.outer_ref_columns.is_empty()
}

fn may_be_null(test: &InSubquery, schema: &DFSchema) -> Result<bool> {
    Ok(test.expr.nullable(schema)? || test.subquery.subquery.schema().fields().iter().any(|it| it.is_nullable()))
}
