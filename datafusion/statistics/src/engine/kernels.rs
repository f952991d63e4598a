//! DataFusion's functions over arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
pub(crate) use datafusion::common::ScalarValue;
pub(crate) use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
pub(crate) use datafusion::common::utils::normalize_float_zero;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
pub(crate) use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
pub(crate) use datafusion::logical_expr::Accumulator;
pub(crate) use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::function::AccumulatorArgs;
use vaterite_algebra::Value;
use vaterite_bridge::types;

use crate::Result;

/// The value at `index`, unless it is NULL or has no form in the algebra.
pub(crate) fn value_at(array: &ArrayRef, index: usize) -> Option<Value> {
    let value = types::from_scalar(&ScalarValue::try_from_array(array, index).ok()?);
    (!value.is_null()).then_some(value)
}

/// A HyperLogLog sketch, whose standard error is 0.8%.
pub(crate) struct Sketch(Box<dyn Accumulator>);

impl Sketch {
    pub(crate) fn new() -> Result<Self> {
        let field = Arc::new(Field::new("hash", DataType::UInt64, false));
        Ok(Self(approx_distinct_udaf().accumulator(AccumulatorArgs {
            return_field: field.clone(),
            schema: &Schema::empty(),
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: "distinct",
            is_distinct: false,
            exprs: &[],
            expr_fields: &[field],
        })?))
    }

    pub(crate) fn add(&mut self, hashes: impl Iterator<Item = u64>) -> Result<()> {
        Ok(self.0.update_batch(&[Arc::new(UInt64Array::from_iter_values(hashes))])?)
    }

    pub(crate) fn count(&mut self) -> Result<u64> {
        Ok(if let ScalarValue::UInt64(Some(count)) = self.0.evaluate()? { count } else { 0 })
    }
}
