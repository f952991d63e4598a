//! A filter on the difference of two dates is an internal error where the columns have bounds, as in Parquet. The
//! analysis of ranges takes it for a duration, though it is a number of days. So it is hidden from that.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::unary::OPAQUE;

pub(super) fn guard(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    let is_date = |operand: &Expr| matches!(operand.get_type(schema), Ok(DataType::Date32 | DataType::Date64));
    match expr {
        // A long difference leans to the left, so the type on the right is the quicker to find.
        Expr::BinaryExpr(binary) if binary.op == Operator::Minus && is_date(&binary.right) => OPAQUE.wrap(expr),
        _ => Ok(()),
    }
}
