//! DataFusion's analyzer refuses a `RANGE` frame over a time, a duration, an interval, bytes or a struct. That is the
//! frame of any window with an `ORDER BY` that names none. And it makes an offset that is too large for an integer
//! key unbounded, which takes in the NULLs.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits, cast,
};

use super::range_frames::{WIDEST_INTEGER, has_offset};

/// Before coercion: such frames in a form that DataFusion takes.
pub(crate) fn with_accepted_frames(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite_node = |node: LogicalPlan| {
        let LogicalPlan::Window(window) = &node else { return Ok(Transformed::no(node)) };
        let schema = window.input.schema().clone();
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let rewritten = expr.transform_up(|mut part| {
                let is_changed = match &mut part {
                    Expr::WindowFunction(call) => rewrite(&mut call.params, &schema),
                    _ => false,
                };
                Ok(Transformed::new_transformed(part, is_changed))
            })?;
            Ok(rewritten.update_data(|expr| name.restore(expr)))
        })
    };
    plan.transform_up_with_subqueries(rewrite_node).data()
}

/// Says whether it has changed `call`.
fn rewrite(call: &mut WindowFunctionParams, schema: &DFSchema) -> bool {
    let frame = &call.window_frame;
    let (WindowFrameUnits::Range, [key, ..]) = (frame.units, &mut call.order_by[..]) else { return false };
    let Ok(key_type) = key.expr.get_type(schema) else { return false };
    if key_type.is_integer() && [&frame.start_bound, &frame.end_bound].iter().any(|it| is_beyond(it, &key_type)) {
        key.expr = cast(key.expr.clone(), WIDEST_INTEGER);
        return true;
    }
    if !is_refused(&key_type) {
        return false;
    }
    // Without offsets, both kinds of frame end at the peers of the row.
    if !has_offset(frame) {
        let groups = WindowFrameUnits::Groups;
        call.window_frame = WindowFrame::new_bounds(groups, frame.start_bound.clone(), frame.end_bound.clone());
        return true;
    }
    // As timestamps they take an interval for the offset, and a time does not wrap at midnight.
    let (counted, unit) = match key_type {
        DataType::Time32(_) | DataType::Time64(_) => (DataType::Time64(TimeUnit::Nanosecond), TimeUnit::Nanosecond),
        DataType::Duration(unit) => (key_type, unit),
        _ => return false,
    };
    key.expr = [counted, DataType::Int64, DataType::Timestamp(unit, None)].into_iter().fold(key.expr.clone(), cast);
    true
}

fn is_beyond(bound: &WindowFrameBound, key: &DataType) -> bool {
    let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound else { return false };
    offset.to_string().parse::<u128>().is_ok() && offset.cast_to(key).is_err()
}

fn is_refused(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_refused(values),
        DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) | DataType::Interval(_) => true,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => true,
        other => matches!(other, DataType::Struct(_)),
    }
}
