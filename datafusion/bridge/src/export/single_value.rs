//! The check that a decorrelated scalar subquery has at most one row.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::max;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use vaterite_planner::SINGLE_VALUE;

/// See [`SINGLE_VALUE`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SingleValue(Signature);

impl SingleValue {
    pub(crate) fn new() -> Self {
        Self(Signature::any(2, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for SingleValue {
    fn name(&self) -> &str {
        SINGLE_VALUE
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [_, value] = take_function_args(SINGLE_VALUE, arguments)?;
        Ok(value.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [rows, value] = take_function_args(SINGLE_VALUE, call.args)?;
        let rows = rows.cast_to(&DataType::Int64, None)?.into_array(call.number_rows)?;
        match max(rows.as_primitive::<Int64Type>()) {
            Some(2..) => exec_err!("Scalar subquery returned more than one row"),
            _ => Ok(value),
        }
    }
}
