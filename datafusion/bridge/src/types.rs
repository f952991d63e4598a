//! Types and constants, between Arrow and the algebra. Both directions lose nothing.

use datafusion::arrow::datatypes::{DataType as ArrowType, Schema, SchemaRef};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use vaterite_algebra::{DataType, Handle, TimeUnit, Value};
pub use vaterite_statistics::types::{fixed_width, from_arrow, value_bytes};

use crate::{Error, Result};

/// Arrow's form of a type of the algebra.
pub fn to_arrow(data_type: &DataType) -> Result<ArrowType> {
    vaterite_statistics::types::to_arrow(data_type).ok_or_else(|| Error::unsupported(format!("the type {data_type}")))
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
