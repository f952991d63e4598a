//! A decimal result with more digits than its type has is accepted while it fits 128 bits, and printed without the last.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal128Type};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::Expr;

use super::unary::Unary;

pub(super) const WITHIN_PRECISION: Unary = Unary { name: "within_precision", kernel: checked };

/// Guards arithmetic that may overflow. Only the widest type can be too narrow, since a result's type grows up to that.
pub(crate) fn guard(arithmetic: &mut Expr, result: &DataType) -> Result<()> {
    match result {
        DataType::Decimal128(DECIMAL128_MAX_PRECISION, _) => WITHIN_PRECISION.wrap(arithmetic),
        _ => Ok(()),
    }
}

fn checked(values: &ArrayRef) -> Result<ArrayRef> {
    const TOO_LARGE: u128 = 10u128.pow(DECIMAL128_MAX_PRECISION as u32);
    let decimals = values.as_primitive::<Decimal128Type>();
    if decimals.iter().flatten().any(|digits| digits.unsigned_abs() >= TOO_LARGE) {
        return exec_err!("Arithmetic overflow: a result does not fit {}", values.data_type());
    }
    Ok(values.clone())
}
