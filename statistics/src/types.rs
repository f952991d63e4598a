//! Types and values, between Arrow and the algebra.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float64Type, Int64Type, Schema, TimeUnit as ArrowUnit,
    UInt64Type,
};
use vaterite_algebra::{DataType, Handle, Nullability, Table, TextLayout, TimeUnit, Value};

/// The algebra's form of an Arrow type.
pub fn from_arrow(data_type: &ArrowType) -> DataType {
    match data_type {
        ArrowType::Null => DataType::Null,
        ArrowType::Boolean => DataType::Boolean,
        ArrowType::Int8 => DataType::Int8,
        ArrowType::Int16 => DataType::Int16,
        ArrowType::Int32 => DataType::Int32,
        ArrowType::Int64 => DataType::Int64,
        ArrowType::UInt8 => DataType::UInt8,
        ArrowType::UInt16 => DataType::UInt16,
        ArrowType::UInt32 => DataType::UInt32,
        ArrowType::UInt64 => DataType::UInt64,
        ArrowType::Float32 => DataType::Float32,
        ArrowType::Float64 => DataType::Float64,
        &ArrowType::Decimal128(precision, scale) => DataType::Decimal { precision, scale },
        ArrowType::Utf8 => DataType::Text(TextLayout::Plain),
        ArrowType::LargeUtf8 => DataType::Text(TextLayout::Large),
        ArrowType::Utf8View => DataType::Text(TextLayout::View),
        ArrowType::Date32 => DataType::Date,
        ArrowType::Timestamp(unit, zone) => {
            let unit = match unit {
                ArrowUnit::Second => TimeUnit::Second,
                ArrowUnit::Millisecond => TimeUnit::Millisecond,
                ArrowUnit::Microsecond => TimeUnit::Microsecond,
                ArrowUnit::Nanosecond => TimeUnit::Nanosecond,
            };
            DataType::Timestamp(unit, zone.clone())
        }
        other => DataType::Other(Handle::new(other.clone())),
    }
}

/// Arrow's form of a type of the algebra.
pub fn to_arrow(data_type: &DataType) -> Option<ArrowType> {
    Some(match data_type {
        DataType::Null => ArrowType::Null,
        DataType::Boolean => ArrowType::Boolean,
        DataType::Int8 => ArrowType::Int8,
        DataType::Int16 => ArrowType::Int16,
        DataType::Int32 => ArrowType::Int32,
        DataType::Int64 => ArrowType::Int64,
        DataType::UInt8 => ArrowType::UInt8,
        DataType::UInt16 => ArrowType::UInt16,
        DataType::UInt32 => ArrowType::UInt32,
        DataType::UInt64 => ArrowType::UInt64,
        DataType::Float32 => ArrowType::Float32,
        DataType::Float64 => ArrowType::Float64,
        &DataType::Decimal { precision, scale } => ArrowType::Decimal128(precision, scale),
        DataType::Text(TextLayout::Plain) => ArrowType::Utf8,
        DataType::Text(TextLayout::Large) => ArrowType::LargeUtf8,
        DataType::Text(TextLayout::View) => ArrowType::Utf8View,
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp(TimeUnit::Second, zone) => ArrowType::Timestamp(ArrowUnit::Second, zone.clone()),
        DataType::Timestamp(TimeUnit::Millisecond, zone) => ArrowType::Timestamp(ArrowUnit::Millisecond, zone.clone()),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => ArrowType::Timestamp(ArrowUnit::Microsecond, zone.clone()),
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => ArrowType::Timestamp(ArrowUnit::Nanosecond, zone.clone()),
        DataType::Other(handle) => handle.get::<ArrowType>()?.clone(),
        _ => return None,
    })
}

/// The bytes of each value of this type, if all have the same.
pub fn fixed_width(data_type: &ArrowType) -> Option<usize> {
    data_type.primitive_width().or(from_arrow(data_type).fixed_width().map(|width| width as usize))
}

/// The bytes of the values in `array`, without those of its offsets and of unused buffers.
pub fn value_bytes(array: &dyn Array) -> usize {
    match array.data_type() {
        ArrowType::Utf8 => array.as_string::<i32>().iter().flatten().map(str::len).sum(),
        ArrowType::LargeUtf8 => array.as_string::<i64>().iter().flatten().map(str::len).sum(),
        ArrowType::Utf8View => array.as_string_view().iter().flatten().map(str::len).sum(),
        other => match fixed_width(other) {
            Some(width) => width * array.len(),
            None => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
        },
    }
}

/// A table with the columns of `schema`, and neither constraints nor statistics.
pub fn table_of(name: &str, schema: &Schema) -> Table {
    schema.fields().iter().fold(Table::new(name), |table, field| {
        let nullability = if field.is_nullable() { Nullability::Nullable } else { Nullability::NotNull };
        table.with_column(field.name(), from_arrow(field.data_type()), nullability)
    })
}

/// The values of `array`, if the algebra has a form for its type.
pub(crate) fn values_of(array: &ArrayRef) -> Option<Vec<Value>> {
    fn all<T>(values: impl IntoIterator<Item = Option<T>>, convert: impl Fn(T) -> Value) -> Vec<Value> {
        values.into_iter().map(|value| value.map_or(Value::Null, &convert)).collect()
    }
    let as_type = |target| cast(array, &target).ok();
    Some(match from_arrow(array.data_type()) {
        DataType::Boolean => all(array.as_boolean(), Value::Boolean),
        DataType::UInt64 => all(array.as_primitive::<UInt64Type>(), |it| Value::Integer(it.into())),
        integer if integer.integer_range().is_some() => {
            all(as_type(ArrowType::Int64)?.as_primitive::<Int64Type>(), |it| Value::Integer(it.into()))
        }
        float if float.is_float() => all(as_type(ArrowType::Float64)?.as_primitive::<Float64Type>(), Value::Float),
        DataType::Decimal { scale, .. } => {
            all(array.as_primitive::<Decimal128Type>(), |unscaled| Value::Decimal { unscaled, scale })
        }
        DataType::Text(_) => all(as_type(ArrowType::Utf8View)?.as_string_view(), Value::from),
        DataType::Date => all(array.as_primitive::<Date32Type>(), Value::Date),
        DataType::Timestamp(unit, _) => {
            all(as_type(ArrowType::Int64)?.as_primitive::<Int64Type>(), |count| Value::Timestamp(count, unit))
        }
        _ => return None,
    })
}

/// An array of one `value`, unless only an engine understands it.
pub(crate) fn array_of(value: &Value, data_type: &DataType) -> Option<ArrayRef> {
    let target = to_arrow(data_type)?;
    let array: ArrayRef = match *value {
        Value::Null => new_null_array(&target, 1),
        Value::Boolean(value) => Arc::new(BooleanArray::from(vec![value])),
        Value::Integer(value) => Arc::new(Int64Array::from_value(value.try_into().ok()?, 1)),
        Value::Float(value) => Arc::new(Float64Array::from_value(value, 1)),
        Value::Decimal { unscaled, scale } => {
            Arc::new(Decimal128Array::from_value(unscaled, 1).with_precision_and_scale(38, scale).ok()?)
        }
        Value::Text(ref text) => Arc::new(StringArray::from(vec![&**text])),
        Value::Date(days) => Arc::new(Date32Array::from_value(days, 1)),
        Value::Timestamp(count, unit) if matches!(data_type, DataType::Timestamp(own, _) if *own == unit) => {
            Arc::new(Int64Array::from_value(count, 1))
        }
        _ => return None,
    };
    cast(&array, &target).ok()
}
