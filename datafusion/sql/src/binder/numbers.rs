//! A literal that a double cannot hold stays a double, but keeps its digits for a cast to a decimal.

use datafusion::logical_expr::lit;
use datafusion::sql::sqlparser::ast::{CastKind, DataType, ExactNumberInfo, Expr, UnaryOperator, Value};

use super::{marks, tree};

/// Every decimal number of so many digits survives the way through a double.
const DIGITS_OF_A_DOUBLE: usize = 15;

/// Rewrites `expr` if it is such a literal, and says so. Its operands must have had their turn.
pub(super) fn keep_digits(expr: &mut Expr) -> bool {
    let text = match &*expr {
        Expr::Value(value) if let Value::Number(text, _) = &value.value => {
            (text.len() > DIGITS_OF_A_DOUBLE && text.parse::<u64>().is_err()).then(|| text.replace('_', ""))
        }
        // The binder reads the sign as part of the literal.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => digits_of(expr).map(|text| format!("-{text}")),
        _ => None,
    };
    let Some((text, double)) = text.and_then(|text| lossy_double(&text).map(|double| (text, double))) else {
        return false;
    };
    let data_type = DataType::Double(ExactNumberInfo::None);
    let cast =
        Expr::Cast { kind: CastKind::Cast, expr: tree::text(text).into(), data_type, array: false, format: None };
    *expr = marks::named(cast, lit(double).to_string());
    true
}

/// The text of an unsigned literal, whether or not it has been rewritten.
fn digits_of(expr: &Expr) -> Option<&str> {
    let literal = match marks::unnamed(expr) {
        Some(Expr::Cast { expr, .. }) => expr,
        _ => expr,
    };
    let Expr::Value(value) = literal else { return None };
    match &value.value {
        Value::Number(text, _) => Some(text),
        Value::SingleQuotedString(text) if marks::unnamed(expr).is_some() && !text.starts_with('-') => Some(text),
        _ => None,
    }
}

/// The double that the binder would make of `text`, if the digits cannot be told from it.
fn lossy_double(text: &str) -> Option<f64> {
    if text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok() {
        return None;
    }
    let double = text.parse::<f64>().ok().filter(|double| double.is_finite())?;
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let digits = significant(text);
    let is_shortest = double.fract() != 0.0 && digits == significant(&double.to_string());
    (digits.len() > DIGITS_OF_A_DOUBLE && !is_shortest).then_some(double)
}
