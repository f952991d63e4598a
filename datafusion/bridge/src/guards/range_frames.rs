//! `RANGE` frames with an offset.
//!
//! Where the key plus the offset is beyond its type, DataFusion takes the frame to the end of the partition, NULLs
//! included. And it takes a frame that ends before its row for complete once that row has come, though the frame of a
//! NULL, a NaN or an infinity is all its peers.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{
    ExprSchemable, LimitEffect, PartitionEvaluator, WindowFrame, WindowFrameBound, WindowFrameUnits, cast,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{StandardWindowExpr, StandardWindowFunctionExpr, WindowExpr};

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

/// A timestamp or a date has no wider type. So where an offset leads towards the NULLs, the other rows do not see those.
pub(crate) fn guard_instants(call: Arc<dyn WindowExpr>, input: &SchemaRef) -> Result<Arc<dyn WindowExpr>> {
    let frame = call.get_window_frame();
    let ([key], WindowFrameUnits::Range) = (call.order_by(), frame.units) else { return Ok(call) };
    let leads_to_nulls = match (key.options.nulls_first, &frame.start_bound, &frame.end_bound) {
        (true, WindowFrameBound::Preceding(offset), _) | (false, _, WindowFrameBound::Following(offset)) => {
            !offset.is_null()
        }
        _ => false,
    };
    if !leads_to_nulls || !key.expr.data_type(input)?.is_temporal() || !key.expr.nullable(input)? {
        return Ok(call);
    }
    let function = Arc::new(NullsApart { call: call.clone(), input: input.clone() });
    Ok(Arc::new(StandardWindowExpr::new(function, call.partition_by(), call.order_by(), frame.clone())))
}

/// A function of all input columns, which hands them to `call`.
#[derive(Clone, Debug)]
struct NullsApart {
    call: Arc<dyn WindowExpr>,
    input: SchemaRef,
}

impl PartitionEvaluator for NullsApart {
    fn evaluate_all(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let partition = RecordBatch::try_new(self.input.clone(), columns.to_vec())?;
        let key = &self.call.order_by()[0];
        let nulls = key.evaluate_to_sort_column(&partition)?.values.logical_null_count();
        let others = rows - nulls;
        let with_nulls = self.call.evaluate(&partition)?;
        if nulls == 0 || others == 0 {
            return Ok(with_nulls);
        }
        let without_nulls = |first| self.call.evaluate(&partition.slice(first, others));
        Ok(match key.options.nulls_first {
            true => concat(&[&with_nulls.slice(0, nulls), &without_nulls(nulls)?])?,
            false => concat(&[&without_nulls(0)?, &with_nulls.slice(others, nulls)])?,
        })
    }
}

impl StandardWindowFunctionExpr for NullsApart {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn field(&self) -> Result<FieldRef> {
        self.call.field()
    }

    fn name(&self) -> &str {
        self.call.name()
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        let fields = self.input.fields().iter().enumerate();
        fields.map(|(position, field)| Arc::new(Column::new(field.name(), position)) as _).collect()
    }

    fn create_evaluator(&self) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }

    fn limit_effect(&self) -> LimitEffect {
        LimitEffect::Unknown
    }
}
