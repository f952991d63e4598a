//! A scalar function of one argument, whose type it keeps. DataFusion infers nothing through it.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

#[derive(Clone, Copy, Debug)]
pub(super) struct Unary {
    pub(super) name: &'static str,
    pub(super) kernel: fn(&ArrayRef) -> Result<ArrayRef>,
}

/// Its argument, as it is.
pub(super) const OPAQUE: Unary = Unary { name: "opaque", kernel: |values| Ok(values.clone()) };

impl Unary {
    pub(super) fn function(self) -> ScalarUDF {
        self.into()
    }

    /// Puts a call around `operand`. A literal stays one, as `IN` lists and `CASE` have fast paths for those.
    pub(super) fn wrap(self, operand: &mut Expr) -> Result<()> {
        match operand {
            Expr::Literal(value, _) => *value = self.of_scalar(value)?,
            _ => *operand = self.function().call(vec![std::mem::take(operand)]),
        }
        Ok(())
    }

    /// A call of it on a physical `operand` over rows of `schema`.
    pub(super) fn around(self, operand: Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(ScalarFunctionExpr::try_new(Arc::new(self.function()), vec![operand], schema, Arc::default())?))
    }

    fn of_scalar(self, value: &ScalarValue) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&(self.kernel)(&value.to_array()?)?, 0)
    }
}

impl PartialEq for Unary {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Unary {}

impl Hash for Unary {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Unary {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [only] = take_function_args(self.name, arguments)?;
        Ok(only.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let [only] = take_function_args(self.name, call.arg_fields)?;
        Ok(Arc::new(only.as_ref().clone().with_name(self.name)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(match take_function_args(self.name, call.args)? {
            [ColumnarValue::Array(values)] => ColumnarValue::Array((self.kernel)(&values)?),
            [ColumnarValue::Scalar(value)] => ColumnarValue::Scalar(self.of_scalar(&value)?),
        })
    }
}
