//! Puts the guards that are functions into coerced expressions and plans. Functions of a user's own are left alone.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, WindowFunctionDefinition};

use super::float_keys::guard_floats;
use super::keys::{guard_comparison, guard_key};
use super::wrapping_arithmetic::checked;
use super::{
    casts, constant_call, date_difference, double_digits, file_functions, filter_bounds, float_extremes, float_keys,
    intervals, merged_lists, null_structs, range_frames, sliding_frames, sum_overflow,
};
use crate::rewrite::rewrite_exprs;

/// `expr`, in a form that DataFusion evaluates rightly over rows of `schema`. It keeps its type.
pub fn guarded_expr(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    expr.transform_up(|mut part| guard(&mut part, schema).map(|()| Transformed::yes(part))).data()
}

/// `plan`, with its expressions and keys guarded, for another planner to make the operators.
pub(crate) fn guarded_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| guarded_node(node).map(Transformed::yes)).data()
}

/// `query`, with the guards that add columns or nodes, and so must come ahead of planning.
pub(crate) fn guarded_sources(query: &LogicalPlan) -> Result<Cow<'_, LogicalPlan>> {
    // Looking is much quicker than rebuilding, and few queries need any.
    let search = |node: &LogicalPlan| match matches!(node, LogicalPlan::Unnest(_)) || file_functions::has_call(node)? {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    if query.apply_with_subqueries(search)? != TreeNodeRecursion::Stop {
        return Ok(Cow::Borrowed(query));
    }
    let guard = |node| file_functions::with_file_columns(node)?.transform_data(null_structs::guard_unnest);
    query.clone().transform_up_with_subqueries(guard).data().map(Cow::Owned)
}

/// `plan`, whose expressions Vaterite has not planned, with all its arithmetic on integers checked, and its lists kept apart.
pub(crate) fn with_unplanned_guards(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_binary = |part: &Expr| matches!(part, Expr::BinaryExpr(_));
    let check = |expr: Expr, schema: &DFSchema| {
        expr.transform_up(|part| checked(part, schema).transform_data(merged_lists::kept_apart))
    };
    plan.transform_up_with_subqueries(|node| rewrite_exprs(node, is_binary, check)).data()
}

fn guarded_node(node: LogicalPlan) -> Result<LogicalPlan> {
    // The filters of a scan are its provider's business, and the expressions of an extension its owner's.
    if matches!(node, LogicalPlan::TableScan(_) | LogicalPlan::Extension(_) | LogicalPlan::Unnest(_)) {
        return Ok(node);
    }
    let schema = merge_schema(&node.inputs());
    let names = NamePreserver::new(&node);
    let has_names = !matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Values(_));
    let guarded = |expr: Expr| match expr {
        // Its keys are told apart by their names.
        Expr::GroupingSet(_) => Ok(Transformed::no(expr)),
        _ if has_names => {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(guarded_expr(expr, &schema)?)))
        }
        _ => guarded_expr(expr, &schema).map(Transformed::yes),
    };
    let mut node = node.map_expressions(guarded)?.data;
    match &mut node {
        LogicalPlan::Filter(filter) => {
            filter.predicate = filter_bounds::guarded_logical(std::mem::take(&mut filter.predicate), &schema)?;
        }
        LogicalPlan::Sort(sort) => sort.expr.iter_mut().try_for_each(|key| guard_key(&mut key.expr, &schema))?,
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                guard_key(left, join.left.schema())?;
                guard_key(right, join.right.schema())?;
            }
        }
        LogicalPlan::Aggregate(aggregate) => {
            for key in aggregate.group_expr.iter_mut().filter(|key| float_keys::yields_floats(key, &schema)) {
                let name = NamePreserver::new_for_projection().save(key);
                let mut value = std::mem::take(key).unalias();
                guard_floats(&mut value, &schema)?;
                *key = name.restore(value);
            }
        }
        _ => {}
    }
    Ok(node)
}

/// Guards the root of `expr`.
fn guard(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expr {
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            params.order_by.iter_mut().try_for_each(|key| guard_key(&mut key.expr, schema))?;
            if params.distinct {
                guard_distinct(call.func.name(), &mut params.args, schema)?;
            }
            guard_aggregate(&mut call.func, &mut params.args, schema)
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            range_frames::widen_key(params, schema)?;
            let mut keys = params.order_by.iter_mut().map(|key| &mut key.expr).chain(&mut params.partition_by);
            keys.try_for_each(|key| guard_key(key, schema))?;
            if params.distinct {
                guard_distinct(call.fun.name(), &mut params.args, schema)?;
            }
            if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun {
                sliding_frames::guard(function, &params.args, &params.window_frame, schema);
                guard_aggregate(function, &mut params.args, schema)?;
            }
            Ok(())
        }
        _ => {
            if let Expr::ScalarFunction(call) = expr {
                float_keys::guard_arguments(call, schema)?;
            }
            guard_comparison(expr, schema)?;
            constant_call::guard(expr);
            casts::guard(expr, schema)?;
            double_digits::guard(expr, schema)?;
            date_difference::guard(expr, schema)?;
            null_structs::guard_access(expr)
        }
    }
}

fn guard_distinct(function: &str, args: &mut [Expr], schema: &DFSchema) -> Result<()> {
    let guard = if function == "count" { guard_key } else { guard_floats };
    args.iter_mut().try_for_each(|argument| guard(argument, schema))
}

fn guard_aggregate(function: &mut Arc<AggregateUDF>, args: &mut [Expr], schema: &DFSchema) -> Result<()> {
    sum_overflow::guard(function, args, schema)?;
    intervals::guard(function, args, schema);
    float_extremes::guard(function, args, schema)
}
