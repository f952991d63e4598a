//! Why a query cannot be left to stock planning.
//!
//! The guards that are functions go into such a query as they are. This is about the faults that need our operators.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, Join, LogicalPlan, Operator, TableScan};

use super::range_frames::ends_before_its_row;
use crate::VolatileCte;

const REGEX_MATCHES: [Operator; 4] =
    [Operator::RegexMatch, Operator::RegexIMatch, Operator::RegexNotMatch, Operator::RegexNotIMatch];

/// What stock planning is known to get wrong in an analyzed statement, if anything.
pub(crate) fn why_stock_is_wrong(
    analyzed: &LogicalPlan,
    is_parquet: fn(&TableScan) -> bool,
) -> Result<Option<&'static str>> {
    let mut reason = None;
    analyzed.apply_with_subqueries(|node| {
        reason = reason.or(fault_of(node, analyzed, is_parquet)?);
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                reason = reason.or_else(|| fault_in_expression(part));
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(if reason.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(reason)
}

fn fault_of(
    node: &LogicalPlan,
    statement: &LogicalPlan,
    is_parquet: fn(&TableScan) -> bool,
) -> Result<Option<&'static str>> {
    Ok(Some(match node {
        LogicalPlan::Join(join) if counts_copies(join) => {
            "its `EXCEPT ALL` and `INTERSECT ALL` ignore how many copies a row has"
        }
        LogicalPlan::Extension(_) if VolatileCte::of(node).is_some() => {
            "it computes a volatile common table expression once for each reader"
        }
        LogicalPlan::Window(window) if window.window_expr.iter().any(has_frame_before_its_row) => {
            "a `RANGE` frame that ends before its row misses some peers of a NULL"
        }
        LogicalPlan::RecursiveQuery(query) if query.recursive_term.exists(|it| Ok(has_runtime_bound(it)))? => {
            "the bound of a `min`, a `max` or a top-N stays from one round of a recursive query to the next"
        }
        LogicalPlan::TableScan(scan) if is_parquet(scan) && reads_floats(scan, statement)? => {
            "it trusts the bounds of floats in Parquet files, which leave out NaN"
        }
        _ => return Ok(None),
    }))
}

fn fault_in_expression(expr: &Expr) -> Option<&'static str> {
    let repeats_operands = match expr {
        Expr::InList(_) | Expr::Between(_) => true,
        Expr::ScalarFunction(call) => matches!(call.name(), "coalesce" | "nvl" | "nvl2"),
        _ => false,
    };
    let is_misread = |pattern: &Expr| {
        let uncast = if let Expr::Cast(cast) = pattern { &*cast.expr } else { pattern };
        let text = uncast.as_literal().and_then(|value| value.try_as_str().flatten());
        text.is_some_and(|text| text == ".*" || text.contains("\\\\"))
    };
    Some(match expr {
        _ if repeats_operands && expr.is_volatile() => "it draws a volatile operand more than once",
        Expr::AggregateFunction(call) if call.params.distinct && ignores_distinct(call.func.name()) => {
            "this aggregate ignores `DISTINCT` there"
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::BitwiseXor, right }) if left == right => {
            "it takes `x ^ x` for 0, even if `x` is NULL"
        }
        Expr::BinaryExpr(BinaryExpr { op, right, .. }) if REGEX_MATCHES.contains(op) && is_misread(right) => {
            "it rewrites this regular expression wrongly"
        }
        _ => return None,
    })
}

fn ignores_distinct(name: &str) -> bool {
    name.starts_with("regr_")
        || name.starts_with("approx_percentile")
        || matches!(name, "corr" | "covar_pop" | "covar_samp" | "nth_value")
}

/// The binder writes those as a semi or anti join on whole rows, and puts a `DISTINCT` below it if there is no `ALL`.
fn counts_copies(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.on.len() == join.left.schema().fields().len()
        && !matches!(&*join.left, LogicalPlan::Distinct(Distinct::All(_)))
}

fn has_frame_before_its_row(call: &Expr) -> bool {
    let is_such =
        |part: &Expr| matches!(part, Expr::WindowFunction(it) if ends_before_its_row(&it.params.window_frame));
    call.exists(|part| Ok(is_such(part))).unwrap_or(true)
}

fn has_runtime_bound(node: &LogicalPlan) -> bool {
    let is_extreme = |call: &Expr| matches!(call.clone().unalias(), Expr::AggregateFunction(it) if matches!(it.func.name(), "min" | "max"));
    match node {
        LogicalPlan::Aggregate(it) => it.group_expr.is_empty() && it.aggr_expr.iter().any(is_extreme),
        LogicalPlan::Limit(limit) => matches!(&*limit.input, LogicalPlan::Sort(_)),
        _ => false,
    }
}

/// The scan has all its columns still, so this asks whether the statement names or returns one that is a float.
fn reads_floats(scan: &TableScan, statement: &LogicalPlan) -> Result<bool> {
    let is_float = |name: &str| {
        let fields = scan.projected_schema.fields();
        fields.find(name).is_some_and(|(_, field)| field.data_type().is_floating())
    };
    let mut is_read = statement.schema().fields().iter().any(|field| is_float(field.name()));
    statement.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            is_read |= expr.column_refs().iter().any(|column| is_float(&column.name));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(is_read)
}
