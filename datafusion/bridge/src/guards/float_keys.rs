//! In SQL, -0 equals 0, and all NaNs are one value, above every number.
//!
//! DataFusion's sorts, windows and `IN` lists tell -0 from 0. All its operators tell NaNs apart by their bits, and put
//! one with the sign bit, such as `inf - inf` yields on x86, below every number. So whatever is compared gets one
//! spelling for each value first.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type,
};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::core::{greatest, least, nullif};
use datafusion::functions_nested::array_has::array_has_udf;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};

use super::intervals::{INTERVAL_KEY, is_interval};
use super::unary::Unary;
use super::volatile_between;
use crate::functions::{COMPARISONS, is_built_in};

/// For a value that is only compared.
pub(super) const FLOAT_KEY: Unary = Unary { name: "float_key", kernel: |values| normalized(values, Zeros::Merged) };

/// For a value that may also be the result, where the sign of a zero shows.
pub(super) const POSITIVE_NAN: Unary = Unary { name: "positive_nan", kernel: |values| normalized(values, Zeros::Kept) };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Zeros {
    Merged,
    Kept,
}

pub(crate) fn holds_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => holds_floats(values),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _)
        | DataType::RunEndEncoded(_, item) => holds_floats(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| holds_floats(field.data_type())),
        other => other.is_floating(),
    }
}

pub(super) fn yields_floats(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| holds_floats(&data_type))
}

/// Makes `key` fit to be sorted, grouped or joined by.
pub(crate) fn guard_key(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    if yields_floats(key, schema) { FLOAT_KEY.wrap(key) } else { Ok(()) }
}

/// Guards the operands that `expr` itself compares.
pub(super) fn guard_operands(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    let mut guard = FLOAT_KEY;
    let is_only_compared = !matches!(expr, Expr::ScalarFunction(_));
    let mut operands: Vec<&mut Expr> = match expr {
        Expr::BinaryExpr(binary) if COMPARISONS.iter().any(|(op, _)| *op == binary.op) => {
            vec![&mut binary.left, &mut binary.right]
        }
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => std::iter::once(&mut *list.expr).chain(&mut list.list).collect(),
        Expr::Case(case) => match &mut case.expr {
            Some(tested) => {
                std::iter::once(&mut **tested).chain(case.when_then_expr.iter_mut().map(|it| &mut *it.0)).collect()
            }
            None => return Ok(()),
        },
        Expr::ScalarFunction(call) if call.func == array_has_udf() || call.name() == volatile_between::NAME => {
            call.args.iter_mut().collect()
        }
        Expr::ScalarFunction(call) if call.func == nullif() => {
            if call.args.last().is_some_and(is_nonzero_literal) {
                guard = POSITIVE_NAN;
            }
            call.args.iter_mut().collect()
        }
        Expr::ScalarFunction(call) if call.func == greatest() || call.func == least() => {
            guard = POSITIVE_NAN;
            call.args.iter_mut().collect()
        }
        Expr::ScalarFunction(call) if let Some(guard) = guard_of_list_function(&call.func) => {
            let mut with_floats = call.args.iter_mut().filter(|argument| yields_floats(argument, schema));
            return with_floats.try_for_each(|argument| guard.wrap(argument));
        }
        _ => return Ok(()),
    };
    // All have one type, and that of a literal is the quickest to find.
    let sample = operands.iter().find(|it| it.as_literal().is_some()).or(operands.first());
    match sample.and_then(|operand| operand.get_type(schema).ok()) {
        Some(data_type) if holds_floats(&data_type) => {}
        Some(data_type) if is_interval(&data_type) && is_only_compared => guard = INTERVAL_KEY,
        _ => return Ok(()),
    }
    operands.iter_mut().try_for_each(|operand| guard.wrap(operand))
}

fn guard_of_list_function(function: &ScalarUDF) -> Option<Unary> {
    let guard = match function.name() {
        "array_max" | "array_min" | "array_sort" => POSITIVE_NAN,
        "array_has_any" | "array_has_all" | "array_position" | "array_positions" | "array_distinct" | "array_union"
        | "array_intersect" | "array_except" | "array_remove" | "array_remove_n" | "array_remove_all" => FLOAT_KEY,
        _ => return None,
    };
    is_built_in(function).then_some(guard)
}

fn is_nonzero_literal(expr: &Expr) -> bool {
    let as_double = expr.as_literal().and_then(|value| value.cast_to(&DataType::Float64).ok());
    as_double.and_then(|value| f64::try_from(value).ok()).is_some_and(|value| value != 0.0)
}

fn normalized(values: &ArrayRef, zeros: Zeros) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float16 => primitive::<Float16Type>(values, <Float16Type as ArrowPrimitiveType>::Native::NAN, zeros),
        DataType::Float32 => primitive::<Float32Type>(values, f32::NAN, zeros),
        DataType::Float64 => primitive::<Float64Type>(values, f64::NAN, zeros),
        nested if holds_floats(nested) => {
            let data = values.to_data();
            let children = data.child_data().iter().map(|it| Ok(normalized(&make_array(it.clone()), zeros)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => values.clone(),
    })
}

fn primitive<T: ArrowPrimitiveType>(values: &ArrayRef, nan: T::Native, zeros: Zeros) -> ArrayRef {
    // Adding 0 turns -0 into 0, and adding -0 changes nothing.
    let zero = if zeros == Zeros::Merged { T::Native::ZERO } else { T::Native::ZERO.neg_wrapping() };
    let normal = |value: T::Native| if value.partial_cmp(&zero).is_none() { nan } else { value.add_wrapping(zero) };
    Arc::new(values.as_primitive::<T>().unary::<_, T>(normal))
}
