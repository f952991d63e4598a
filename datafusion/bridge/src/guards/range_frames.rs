//! `RANGE` frames with an offset.
//!
//! Where the key plus the offset is beyond its type, DataFusion takes the frame to the end of the partition, NULLs
//! included. And it takes a frame that ends before its row for complete once that row has come, though the frame of a
//! NULL, a NaN or an infinity is all its peers.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{ExprSchemable, WindowFrame, WindowFrameBound, WindowFrameUnits, cast};
use datafusion::physical_expr::window::WindowExpr;

pub(super) const WIDEST_INTEGER: DataType = DataType::Decimal128(38, 0);

pub(super) fn has_offset(frame: &WindowFrame) -> bool {
    let is_offset = |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    frame.units == WindowFrameUnits::Range && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound))
}

/// Gives an integer key a type that holds its sum with any offset.
pub(super) fn widen_key(call: &mut WindowFunctionParams, schema: &DFSchema) -> Result<()> {
    let frame = &call.window_frame;
    let ([key], true) = (&mut call.order_by[..], has_offset(frame)) else { return Ok(()) };
    let wide = match key.expr.get_type(schema)? {
        DataType::Int64 | DataType::UInt64 => WIDEST_INTEGER,
        other if other.is_integer() => DataType::Int64,
        _ => return Ok(()),
    };
    let widened = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(offset) => offset.cast_to(&wide).map(WindowFrameBound::Preceding),
        WindowFrameBound::CurrentRow => Ok(WindowFrameBound::CurrentRow),
        WindowFrameBound::Following(offset) => offset.cast_to(&wide).map(WindowFrameBound::Following),
    };
    call.window_frame = WindowFrame::new_bounds(frame.units, widened(&frame.start_bound)?, widened(&frame.end_bound)?);
    key.expr = cast(std::mem::take(&mut key.expr), wide);
    Ok(())
}

pub(crate) fn ends_before_its_row(frame: &WindowFrame) -> bool {
    frame.units == WindowFrameUnits::Range && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
}

/// Whether `call` is right in the operator that yields rows before it has seen their whole partition.
pub(crate) fn can_stream(call: &dyn WindowExpr) -> bool {
    call.uses_bounded_memory() && !ends_before_its_row(call.get_window_frame())
}
