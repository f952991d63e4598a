//! Values as 64-bit numbers that are equal where the values are, whatever their width or layout.
//!
//! No hash is ever stored, so these functions may change without a new file format.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, TimeUnit};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use foldhash::quality::FixedState;

use crate::Result;

/// Stands for NULL, and for a combination that holds one. No value has it.
pub(super) const NULL: u64 = 0;

const STATE: FixedState = FixedState::with_seed(0);
/// The golden ratio, which keeps the common value 0 away from [`NULL`].
const OFFSET: u64 = 0x9e37_79b9_7f4a_7c15;

/// Types whose hashes can be compared with each other.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Family {
    Integer,
    Text,
    Date,
    Timestamp,
    Only(DataType),
}

impl Family {
    pub(super) fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Dictionary(_, values) => Self::of(values),
            DataType::Decimal128(_, 0) => Self::Integer,
            integer if integer.is_integer() => Self::Integer,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            other => Self::Only(other.clone()),
        }
    }
}

/// The finalizer of SplitMix64. It is a bijection, so integers never collide.
pub(super) fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(OFFSET);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

pub(super) fn of_text(text: &str) -> u64 {
    STATE.hash_one(text).max(1)
}

fn of_integer(value: i128) -> u64 {
    let hash = match i64::try_from(value) {
        Ok(narrow) => mix(narrow as u64),
        Err(_) => mix(value as u64 ^ mix((value >> 64) as u64)),
    };
    hash.max(1)
}

fn of_integers<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, factor: i128) -> Vec<u64> {
    array.as_primitive::<T>().values().iter().map(|&value| of_integer(value.into() * factor)).collect()
}

fn of_texts<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Vec<u64> {
    texts.map(|text| text.map_or(NULL, of_text)).collect()
}

fn of_floats(array: &ArrayRef) -> Vec<u64> {
    // Adding 0 turns -0 into 0.
    let spelling = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
    let values = array.as_primitive::<types::Float64Type>().values();
    values.iter().map(|&value| mix(spelling(value).to_bits()).max(1)).collect()
}

fn of_any_type(array: &ArrayRef) -> Result<Vec<u64>> {
    let fields = vec![SortField::new(array.data_type().clone())];
    if !RowConverter::supports_fields(&fields) {
        let shown = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        return (0..array.len()).map(|row| Ok(of_text(&shown.value(row).try_to_string()?))).collect();
    }
    let rows = RowConverter::new(fields)?.convert_columns(std::slice::from_ref(array))?;
    Ok(rows.iter().map(|row| STATE.hash_one(row.data()).max(1)).collect())
}

/// The values of a dictionary in the place of their codes, and any other array as it is.
pub(super) fn unpacked(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Dictionary(_, values) => Ok(cast(array, values)?),
        _ => Ok(array.clone()),
    }
}

/// A hash for each row.
pub(super) fn of_column(array: &ArrayRef) -> Result<Vec<u64>> {
    let array = &unpacked(array)?;
    let mut hashes = match array.data_type() {
        DataType::Null => vec![NULL; array.len()],
        DataType::Int8 => of_integers::<types::Int8Type>(array, 1),
        DataType::Int16 => of_integers::<types::Int16Type>(array, 1),
        DataType::Int32 => of_integers::<types::Int32Type>(array, 1),
        DataType::Int64 => of_integers::<types::Int64Type>(array, 1),
        DataType::UInt8 => of_integers::<types::UInt8Type>(array, 1),
        DataType::UInt16 => of_integers::<types::UInt16Type>(array, 1),
        DataType::UInt32 => of_integers::<types::UInt32Type>(array, 1),
        DataType::UInt64 => of_integers::<types::UInt64Type>(array, 1),
        DataType::Decimal128(..) => of_integers::<types::Decimal128Type>(array, 1),
        DataType::Date32 => of_integers::<types::Date32Type>(array, 1),
        DataType::Timestamp(TimeUnit::Second, _) => of_integers::<types::TimestampSecondType>(array, 1_000_000_000),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            of_integers::<types::TimestampMillisecondType>(array, 1_000_000)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => of_integers::<types::TimestampMicrosecondType>(array, 1_000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => of_integers::<types::TimestampNanosecondType>(array, 1),
        DataType::Utf8 => of_texts(array.as_string::<i32>().iter()),
        DataType::LargeUtf8 => of_texts(array.as_string::<i64>().iter()),
        DataType::Utf8View => of_texts(array.as_string_view().iter()),
        DataType::Boolean => array.as_boolean().values().iter().map(|value| of_integer(value.into())).collect(),
        float if float.is_floating() => of_floats(&cast(array, &DataType::Float64)?),
        _ => of_any_type(array)?,
    };
    if let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| hashes[row] = NULL);
    }
    Ok(hashes)
}

/// A hash for each row of several columns, from those of each. Their order matters.
pub(super) fn combined<H: AsRef<[u64]>>(columns: impl IntoIterator<Item = H>) -> Vec<u64> {
    let mut columns = columns.into_iter();
    let mut hashes = columns.next().map_or_else(Vec::new, |first| first.as_ref().to_vec());
    for column in columns {
        for (hash, &next) in hashes.iter_mut().zip(column.as_ref()) {
            *hash = if *hash == NULL || next == NULL { NULL } else { (mix(*hash) ^ next).max(1) };
        }
    }
    hashes
}

/// A hash for each row of several columns.
pub(super) fn of_columns<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<u64>> {
    Ok(combined(arrays.into_iter().map(of_column).collect::<Result<Vec<_>>>()?))
}
