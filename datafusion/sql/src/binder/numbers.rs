//! A literal that a double cannot hold stays a double, but keeps its digits for a cast to a decimal.

use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator, Value};

use super::marks;

/// Every decimal number of so many digits survives the way through a double.
const DIGITS_OF_A_DOUBLE: usize = 15;

/// Marks `expr` if it is such a literal, and says so. Its operands must have had their turn.
pub(super) fn keep_digits(expr: &mut Expr) -> bool {
    // The binder reads a minus as part of the literal.
    let (sign, unsigned) = match &*expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", marks::without_digits(expr)),
        other => ("", other),
    };
    let digits = match unsigned {
        Expr::Value(value)
            if let Value::Number(text, _) = &value.value
                && text.len() > DIGITS_OF_A_DOUBLE =>
        {
            format!("{sign}{}", text.replace('_', ""))
        }
        _ => return false,
    };
    if !is_lost_in_double(&digits) {
        return false;
    }
    let literal = match sign {
        "" => unsigned.clone(),
        _ => Expr::UnaryOp { op: UnaryOperator::Minus, expr: unsigned.clone().into() },
    };
    *expr = marks::with_digits(literal, digits);
    true
}

/// Whether the binder makes a double of `text`, from which the digits cannot be told.
fn is_lost_in_double(text: &str) -> bool {
    let is_integer = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    let Some(double) = text.parse::<f64>().ok().filter(|double| double.is_finite() && !is_integer) else {
        return false;
    };
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let digits = significant(text);
    let is_shortest = double.fract() != 0.0 && digits == significant(&double.to_string());
    digits.len() > DIGITS_OF_A_DOUBLE && !is_shortest
}
