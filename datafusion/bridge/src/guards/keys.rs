//! Values that are only compared: each gets one spelling, by `float_keys` or `intervals`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::float_keys::{FLOAT_KEY, holds_floats};
use super::intervals::{INTERVAL_KEY, is_interval};
use super::unary::Unary;
use super::volatile_between;
use crate::rewrite::compared;

fn guard_of_type(data_type: &DataType) -> Option<Unary> {
    match data_type {
        it if holds_floats(it) => Some(FLOAT_KEY),
        it if is_interval(it) => Some(INTERVAL_KEY),
        _ => None,
    }
}

pub(crate) fn needs_guard(data_type: &DataType) -> bool {
    guard_of_type(data_type).is_some()
}

/// Makes `key` fit to be sorted, grouped or joined by.
pub(crate) fn guard_key(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    guard_all(vec![key], schema)
}

/// Guards the operands of `expr`, if it is a comparison.
pub(super) fn guard_comparison(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    let operands = match expr {
        Expr::ScalarFunction(call) => (call.name() == volatile_between::NAME).then(|| call.args.iter_mut().collect()),
        other => compared(other),
    };
    guard_all(operands.unwrap_or_default(), schema)
}

fn guard_all(operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
    // All have one type, and that of a literal is the quickest to find.
    let sample = operands.iter().find(|it| it.as_literal().is_some()).or(operands.first());
    let data_type = sample.and_then(|operand| operand.get_type(schema).ok());
    let Some(guard) = data_type.as_ref().and_then(guard_of_type) else { return Ok(()) };
    operands.into_iter().try_for_each(|operand| guard.wrap(operand))
}
