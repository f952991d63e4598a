//! Repairs of a bound plan around DataFusion's type coercion. They serve every entry point.
//!
//! | File | Job |
//! |---|---|
//! | `dates` | dates and timestamps that nanoseconds cannot hold |
//! | `exact` | the value of a constant, from its digits |
//! | `literals` | a literal beside a decimal or a 32-bit float |
//! | `order_by` | what a subquery in `ORDER BY` reads from outside |
//! | `outer_types` | the type of an outer reference to a union |
//! | `similar` | `SIMILAR TO` |
//! | `zones` | a timestamp without a zone beside one with a zone |

mod dates;
mod exact;
mod literals;
mod order_by;
mod outer_types;
mod similar;
mod zones;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub use self::exact::long_double;
pub use self::order_by::outer_columns;
pub use self::outer_types::coerced_schema;
pub(crate) use self::similar::similar_to_regex;
use crate::functions::COMPARISONS;
use crate::guards::range_types;

pub(crate) fn before_coercion(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let repair = |node| {
        order_by::supply_outer_columns(node)?
            .transform_data(outer_types::retype)?
            .transform_data(similar::translate)?
            .transform_data(|node| zones::compare(node, config))?
            .transform_data(literals::before_coercion)
    };
    range_types::with_accepted_frames(plan.transform_up_with_subqueries(repair).data()?)
}

pub(crate) fn after_coercion(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| literals::after_coercion(node)?.transform_data(dates::compare)).data()
}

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
fn compared(expr: &mut Expr) -> Option<Vec<&mut Expr>> {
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

/// The operands of which `expr` returns one, if it is a `CASE` or the like.
fn alternatives(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Alias(alias) => vec![&mut *alias.expr],
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, result)| &mut **result);
            results.chain(case.else_expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call) if matches!(call.func.name(), "coalesce" | "nvl" | "greatest" | "least") => {
            call.args.iter_mut().collect()
        }
        _ => Vec::new(),
    }
}
