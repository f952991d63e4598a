//! DataFusion evaluates the operand of `BETWEEN` once for each bound, and so draws a volatile one twice.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::and_kleene;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::utils::take_function_args;
use datafusion::logical_expr::{
    ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply_cmp;

pub(super) const NAME: &str = "vaterite_between";

/// `BETWEEN` as a function of the operand and the two bounds, which are of one type.
pub(crate) fn function() -> ScalarUDF {
    Between(Signature::any(3, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Between(Signature);

impl ScalarUDFImpl for Between {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [operand, low, high] = take_function_args(self.name(), &call.args)?;
        let is_above = apply_cmp(Operator::GtEq, operand, low)?.into_array(call.number_rows)?;
        let is_below = apply_cmp(Operator::LtEq, operand, high)?.into_array(call.number_rows)?;
        Ok(ColumnarValue::Array(std::sync::Arc::new(and_kleene(is_above.as_boolean(), is_below.as_boolean())?)))
    }
}
