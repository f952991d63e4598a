//! A cast of a double to a decimal makes up digits: 261.66 becomes 261.660000000000032. Coercion adds such a cast to
//! each comparison of the two. Here a double that is the nearest to a decimal of 15 digits becomes that decimal.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Decimal128Array};
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, Float64Type};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};

/// The greatest power of ten that a double holds exactly.
const MOST_EXACT_PLACES: i32 = 22;

pub(super) fn function() -> ScalarUDF {
    DecimalOf(Signature::any(2, Volatility::Immutable)).into()
}

pub(super) fn guard(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    if let Expr::Cast(cast) = expr
        && let target @ DataType::Decimal128(_, 1..) = cast.field.data_type()
        && cast.expr.get_type(schema).is_ok_and(|source| source == DataType::Float64)
    {
        let of_target = lit(ScalarValue::try_new_null(target)?);
        *expr = function().call(vec![std::mem::take(&mut *cast.expr), of_target]);
    }
    Ok(())
}

/// The digits of `value` at `scale`, if 15 of them give it back.
fn short_digits(value: f64, scale: i32) -> Option<i128> {
    let whole_digits = (value.abs().log10().floor() as i32).saturating_add(1);
    let places = (f64::DIGITS as i32).saturating_sub(whole_digits).clamp(0, scale.min(MOST_EXACT_PLACES));
    let power = 10f64.powi(places);
    let digits = (value * power).round();
    (digits / power == value).then(|| (digits as i128).checked_mul(10i128.pow(scale.abs_diff(places))))?
}

/// Of a double, and of a NULL that has the type to cast to.
#[derive(Debug, PartialEq, Eq, Hash)]
struct DecimalOf(Signature);

impl ScalarUDFImpl for DecimalOf {
    fn name(&self) -> &str {
        "decimal_of"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [_, target] = take_function_args(self.name(), arguments)?;
        Ok(target.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let [value, target] = take_function_args(self.name(), call.arg_fields)?;
        Ok(Arc::new(value.as_ref().clone().with_data_type(target.data_type().clone())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let target = call.return_field.data_type();
        let (&DataType::Decimal128(_, scale), [doubles, _]) = (target, &call.args[..]) else {
            return internal_err!("{} casts to a decimal", self.name());
        };
        let is_scalar = matches!(doubles, ColumnarValue::Scalar(_));
        let doubles = doubles.to_array(1)?;
        let rounded = cast_with_options(&doubles, target, &DEFAULT_CAST_OPTIONS)?;
        let (_, digits, nulls) = rounded.as_primitive::<Decimal128Type>().clone().into_parts();
        let pairs = doubles.as_primitive::<Float64Type>().values().iter().zip(&digits);
        let digits = pairs.map(|(&value, &rounded)| short_digits(value, scale.into()).unwrap_or(rounded));
        let decimals = Decimal128Array::new(digits.collect(), nulls).with_data_type(target.clone());
        Ok(match is_scalar {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&decimals, 0)?),
            false => ColumnarValue::Array(Arc::new(decimals)),
        })
    }
}
