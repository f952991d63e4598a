//! Types and constants, between Arrow and the algebra. Both directions lose nothing.

use datafusion::arrow::datatypes::{DataType as ArrowType, Schema, SchemaRef, TimeUnit as ArrowUnit};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use vaterite_algebra::{DataType, Handle, TextLayout, TimeUnit, Value};

use crate::{Error, Result};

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
pub fn to_arrow(data_type: &DataType) -> Result<ArrowType> {
    let unsupported = || Error::unsupported(format!("the type {data_type}"));
    Ok(match data_type {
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
        DataType::Other(handle) => handle.get::<ArrowType>().ok_or_else(unsupported)?.clone(),
        _ => return Err(unsupported()),
    })
}

/// The bytes of each value of this type, if all have the same.
pub fn fixed_width(data_type: &ArrowType) -> Option<usize> {
    data_type.primitive_width().or(from_arrow(data_type).fixed_width().map(|width| width as usize))
}

/// `schema`, with every column nullable and without its metadata.
pub fn nullable(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Schema::new(fields.collect::<Vec<_>>()).into()
}

/// The algebra's form of a constant.
pub fn from_scalar(scalar: &ScalarValue) -> Value {
    use ScalarValue as S;
    match *scalar {
        _ if scalar.is_null() => Value::Null,
        S::Boolean(Some(value)) => Value::Boolean(value),
        S::Int8(Some(value)) => Value::Integer(value.into()),
        S::Int16(Some(value)) => Value::Integer(value.into()),
        S::Int32(Some(value)) => Value::Integer(value.into()),
        S::Int64(Some(value)) => Value::Integer(value.into()),
        S::UInt8(Some(value)) => Value::Integer(value.into()),
        S::UInt16(Some(value)) => Value::Integer(value.into()),
        S::UInt32(Some(value)) => Value::Integer(value.into()),
        S::UInt64(Some(value)) => Value::Integer(value.into()),
        S::Float32(Some(value)) => Value::Float(value.into()),
        S::Float64(Some(value)) => Value::Float(value),
        S::Decimal128(Some(unscaled), _, scale) => Value::Decimal { unscaled, scale },
        S::Utf8(Some(ref text)) | S::LargeUtf8(Some(ref text)) | S::Utf8View(Some(ref text)) => text.as_str().into(),
        S::Date32(Some(days)) => Value::Date(days),
        S::TimestampSecond(Some(count), _) => Value::Timestamp(count, TimeUnit::Second),
        S::TimestampMillisecond(Some(count), _) => Value::Timestamp(count, TimeUnit::Millisecond),
        S::TimestampMicrosecond(Some(count), _) => Value::Timestamp(count, TimeUnit::Microsecond),
        S::TimestampNanosecond(Some(count), _) => Value::Timestamp(count, TimeUnit::Nanosecond),
        _ => Value::Other(Handle::new(Constant(scalar.clone()))),
    }
}

/// A value that the algebra has no form for. Plans show its `Debug` text.
#[derive(PartialEq, Eq, Hash)]
struct Constant(ScalarValue);

impl std::fmt::Debug for Constant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = || array_value_to_string(&self.0.to_array().ok()?, 0).ok();
        match matches!(self.0.data_type(), ArrowType::Interval(_)).then(shown).flatten() {
            Some(length) => write!(f, "INTERVAL '{}'", length.replace(".000000000", "")),
            None => self.0.fmt(f),
        }
    }
}

/// DataFusion's form of a constant of this type.
pub fn to_scalar(value: &Value, data_type: &DataType) -> Result<ScalarValue> {
    use ScalarValue as S;
    let target = to_arrow(data_type)?;
    let unsupported = || Error::unsupported(format!("the constant {value}"));
    let precision = if let DataType::Decimal { precision, .. } = data_type { *precision } else { 38 };
    let zone = || if let DataType::Timestamp(_, zone) = data_type { zone.clone() } else { None };
    let scalar = match *value {
        Value::Null => S::try_new_null(&target)?,
        Value::Boolean(value) => S::Boolean(Some(value)),
        Value::Integer(value) => i64::try_from(value).map_or(S::Decimal128(Some(value), 38, 0), S::from),
        Value::Float(value) => S::Float64(Some(value)),
        Value::Decimal { unscaled, scale } => S::Decimal128(Some(unscaled), precision, scale),
        Value::Text(ref text) if target == ArrowType::Utf8View => S::Utf8View(Some(text.to_string())),
        Value::Text(ref text) => S::Utf8(Some(text.to_string())),
        Value::Date(days) => S::Date32(Some(days)),
        Value::Timestamp(count, TimeUnit::Second) => S::TimestampSecond(Some(count), zone()),
        Value::Timestamp(count, TimeUnit::Millisecond) => S::TimestampMillisecond(Some(count), zone()),
        Value::Timestamp(count, TimeUnit::Microsecond) => S::TimestampMicrosecond(Some(count), zone()),
        Value::Timestamp(count, TimeUnit::Nanosecond) => S::TimestampNanosecond(Some(count), zone()),
        Value::Other(ref handle) => handle.get::<Constant>().ok_or_else(unsupported)?.0.clone(),
        _ => return Err(unsupported()),
    };
    Ok(if scalar.data_type() == target { scalar } else { scalar.cast_to(&target)? })
}
