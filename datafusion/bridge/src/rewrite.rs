//! Rewriting the expressions of a logical node.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};

use crate::functions::COMPARISONS;

/// Rewrites each expression of `node` that has a part that `matters`, and keeps the names of its columns.
///
/// `rewrite` also gets the columns of the node's inputs.
pub fn rewrite_exprs(
    node: LogicalPlan,
    matters: impl Fn(&Expr) -> bool,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let has_part = |expr: &Expr| expr.exists(|part| Ok(matters(part)));
    if !any_expr(&node, has_part)? {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| match has_part(&expr)? {
        true => keeping_name(expr, &names, &|expr| rewrite(expr, &schema)),
        false => Ok(Transformed::no(expr)),
    })
}

/// Whether one of the expressions of `node` itself passes `test`.
pub fn any_expr(node: &LogicalPlan, test: impl Fn(&Expr) -> Result<bool>) -> Result<bool> {
    let look = |expr: &Expr| Ok(if test(expr)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(node.apply_expressions(look)? == TreeNodeRecursion::Stop)
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true)
}

/// The subquery that `expr` itself reads.
pub(crate) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(it) => Some(&it.subquery),
        Expr::InSubquery(it) => Some(&it.subquery),
        Expr::SetComparison(it) => Some(&it.subquery),
        _ => None,
    }
}

/// The keys in grouping sets are columns too, and the arguments of `GROUPING` must stay equal to them.
fn keeping_name(
    expr: Expr,
    names: &NamePreserver,
    rewrite: &dyn Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    let each_key = |expr: Expr| expr.map_children(|key| keeping_name(key, names, rewrite));
    if let Expr::GroupingSet(_) = expr {
        return each_key(expr);
    }
    let name = names.save(&expr);
    let is_grouping = matches!(&expr, Expr::AggregateFunction(call) if call.func.name() == "grouping");
    let rewritten = if is_grouping { each_key(expr)? } else { rewrite(expr)? };
    Ok(Transformed::new_transformed(name.restore(rewritten.data), rewritten.transformed))
}

/// The values that `expr` compares, if it is a comparison. The first is compared with each of the others.
pub(crate) fn compared(expr: &mut Expr) -> Option<Vec<&mut Expr>> {
    match expr {
        Expr::BinaryExpr(binary) if COMPARISONS.iter().any(|(op, _)| *op == binary.op) => {
            Some(vec![&mut *binary.left, &mut *binary.right])
        }
        Expr::Between(between) => Some(vec![&mut *between.expr, &mut *between.low, &mut *between.high]),
        Expr::InList(list) => Some(std::iter::once(&mut *list.expr).chain(&mut list.list).collect()),
        Expr::Case(case) => {
            let tests = case.when_then_expr.iter_mut().map(|(test, _)| &mut **test);
            Some(std::iter::once(case.expr.as_deref_mut()?).chain(tests).collect())
        }
        _ => None,
    }
}
