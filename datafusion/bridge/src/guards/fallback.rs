//! Why a query cannot be left to stock planning.
//!
//! Most guards go into such a query too. This is about the faults that need our own planning.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, Join, LogicalPlan, Operator, TableScan};
use hashbrown::HashSet;

use super::footers::parquet_scans;
use super::intervals::is_interval;
use super::range_frames::ends_before_its_row;
use super::stock_errors::exposed_part;
use super::stock_subqueries::fault_in_subqueries;
use super::{int96, parquet_bounds};
use crate::VolatileCte;
use crate::functions::is_regex;

/// What stock planning is known to get wrong in an analyzed statement, if anything.
pub(crate) async fn why_stock_is_wrong(
    analyzed: &LogicalPlan,
    is_parquet: fn(&TableScan) -> bool,
    state: &SessionState,
) -> Result<Option<String>> {
    let mut reason = None;
    let mut tables = Vec::new();
    analyzed.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(table) if is_parquet(table) => tables.push(table.clone()),
            _ => reason = reason.or(fault_of(node)?).or(fault_in_subqueries(node)?),
        }
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                reason = reason.or_else(|| fault_in_expression(part));
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(if reason.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    for table in &tables {
        if reason.is_none() {
            reason = fault_in_files(table, analyzed, state).await?;
        }
    }
    Ok(match reason {
        Some(reason) => Some(reason.to_owned()),
        None => exposed_part(analyzed)?
            .map(|part| format!("`{}` may fail there on rows which the query keeps from it", part.human_display())),
    })
}

fn fault_of(node: &LogicalPlan) -> Result<Option<&'static str>> {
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
        _ if groups_by_an_interval(node)? => "it puts equal intervals, such as a day and 24 hours, in different groups",
        _ => return Ok(None),
    }))
}

fn groups_by_an_interval(node: &LogicalPlan) -> Result<bool> {
    let keys = match node {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr_len()?,
        LogicalPlan::Distinct(Distinct::All(_)) => node.schema().fields().len(),
        _ => 0,
    };
    Ok(node.schema().fields().iter().take(keys).any(|field| is_interval(field.data_type())))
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
        Expr::BinaryExpr(BinaryExpr { op, right, .. }) if is_regex(*op) && is_misread(right) => {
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

async fn fault_in_files(
    table: &TableScan,
    statement: &LogicalPlan,
    state: &SessionState,
) -> Result<Option<&'static str>> {
    let schema = table.source.schema();
    let read = columns_read(table, statement)?;
    if read.iter().any(|&position| schema.field(position).data_type().is_floating()) {
        return Ok(Some("it trusts the bounds of floats in Parquet files, which leave out NaN"));
    }
    let operators = source_as_provider(&table.source)?.scan(state, Some(&read), &[], None).await?;
    let scans = parquet_scans(&operators, state).await?;
    Ok(if scans.iter().any(parquet_bounds::misleads) {
        Some("it trusts statistics that a row group of a Parquet file lacks")
    } else if scans.iter().any(|scan| !int96::columns_in_nanoseconds(scan).is_empty()) {
        Some("it lets INT96 timestamps wrap around")
    } else {
        None
    })
}

/// The scan has all its columns still, so these are the ones that the statement names or returns.
fn columns_read(table: &TableScan, statement: &LogicalPlan) -> Result<Vec<usize>> {
    let mut names: HashSet<String> = statement.schema().fields().iter().map(|field| field.name().clone()).collect();
    statement.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            names.extend(expr.column_refs().iter().map(|column| column.name.clone()));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    let schema = table.source.schema();
    Ok((0..schema.fields().len()).filter(|&position| names.contains(schema.field(position).name())).collect())
}
