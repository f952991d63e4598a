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
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};

use super::unary::Unary;
use crate::functions::is_built_in;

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

/// Makes `key` fit to be told from others. Unlike an interval, it can still stand for its value.
pub(crate) fn guard_floats(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    if yields_floats(key, schema) { FLOAT_KEY.wrap(key) } else { Ok(()) }
}

/// Guards the arguments that a built-in function compares.
pub(super) fn guard_arguments(call: &mut ScalarFunction, schema: &DFSchema) -> Result<()> {
    let guard = match &call.func {
        it if *it == array_has_udf() => FLOAT_KEY,
        it if *it == nullif() && call.args.last().is_some_and(is_nonzero_literal) => POSITIVE_NAN,
        it if *it == nullif() => FLOAT_KEY,
        it if *it == greatest() || *it == least() => POSITIVE_NAN,
        it if let Some(guard) = guard_of_list_function(it) => guard,
        _ => return Ok(()),
    };
    let mut with_floats = call.args.iter_mut().filter(|argument| yields_floats(argument, schema));
    with_floats.try_for_each(|argument| guard.wrap(argument))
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
