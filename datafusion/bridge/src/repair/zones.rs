//! A date or a timestamp without a zone, beside a timestamp with one, is in the zone of the session.
//!
//! Coercion would read it in the zone of the other. But while the session has no zone, `now()` and every `TIMESTAMPTZ`
//! are instants in UTC that have none in their type. A cast that was written, as by `AT TIME ZONE`, keeps its meaning.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::Cast;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, cast};

use super::{alternatives, compared, rewrite_exprs};

/// The name of the field of a cast that coercion has not added.
const WRITTEN: &str = "#written";

fn casts_to_zone(expr: &Expr) -> bool {
    matches!(expr, Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Timestamp(_, Some(_))))
}

fn rename(cast: &mut Cast, name: &str) {
    cast.field = Arc::new(Field::clone(&cast.field).with_name(name));
}

pub(super) fn before_coercion(node: LogicalPlan, config: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let mark = |mut part: Expr| {
        if casts_to_zone(&part)
            && let Expr::Cast(written) = &mut part
        {
            rename(written, WRITTEN);
        }
        Ok(Transformed::yes(part))
    };
    let marked = rewrite_exprs(node, casts_to_zone, |expr, _| expr.transform_up(mark))?;
    let Some(zone) = &config.execution.time_zone else { return Ok(marked) };
    let has_operands = |part: &Expr| !matches!(part, Expr::Column(_) | Expr::Literal(..));
    let place = |expr: Expr, schema: &DFSchema| expr.transform_up(|part| Ok(with_local_operands(part, zone, schema)));
    marked.transform_data(|node| rewrite_exprs(node, has_operands, place))
}

/// Beside a date, coercion would drop the zone of a timestamp. In a difference it adds no cast at all.
fn with_local_operands(mut expr: Expr, zone: &str, schema: &DFSchema) -> Transformed<Expr> {
    let mut is_changed = false;
    let mut place = |operands: Vec<&mut Expr>| {
        let types: Vec<_> = operands.iter().map(|operand| operand.get_type(schema).ok()).collect();
        let zoned = types.iter().flatten().find(|it| matches!(it, DataType::Timestamp(_, Some(_))));
        let Some(&DataType::Timestamp(zoned_unit, _)) = zoned else { return };
        for (operand, data_type) in operands.into_iter().zip(&types) {
            let unit = match *data_type {
                Some(DataType::Date32 | DataType::Date64) => zoned_unit,
                Some(DataType::Timestamp(unit, None)) => unit,
                _ => continue,
            };
            *operand = cast(std::mem::take(operand), DataType::Timestamp(unit, Some(zone.into())));
            is_changed = true;
        }
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) => place(vec![left, right]),
        other => place(compared(other).unwrap_or_default()),
    }
    place(alternatives(&mut expr));
    Transformed::new_transformed(expr, is_changed)
}

pub(super) fn after_coercion(node: LogicalPlan, config: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let zone = config.execution.time_zone.as_deref().unwrap_or("+00:00");
    rewrite_exprs(node, casts_to_zone, |expr, schema| {
        expr.transform_down(keep_origin)?.data.transform_up(|part| Ok(Transformed::yes(in_zone(part, zone, schema))))
    })
}

/// DataFusion means the origin of `date_bin` to be in the zone of the values.
fn keep_origin(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.name() == "date_bin"
        && let [_, _, Expr::Cast(origin)] = &mut call.args[..]
    {
        rename(origin, WRITTEN);
    }
    Ok(Transformed::yes(expr))
}

fn in_zone(expr: Expr, zone: &str, schema: &DFSchema) -> Expr {
    let Expr::Cast(mut outer) = expr else { return expr };
    if outer.field.name() == WRITTEN {
        rename(&mut outer, "");
    } else if let DataType::Timestamp(_, Some(other)) = outer.field.data_type()
        && **other != *zone
        && let Ok(DataType::Timestamp(unit, None)) = outer.expr.get_type(schema)
    {
        outer.expr = Box::new(cast(*outer.expr, DataType::Timestamp(unit, Some(zone.into()))));
    }
    Expr::Cast(outer)
}
