//! The types that Arrow's JSON writer refuses, or writes as something that is not JSON.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, AsArray, MapArray, UnionArray};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

const OPTIONS: FormatOptions<'static> = FormatOptions::new();

/// Encodes those, also within lists and structs.
#[derive(Debug, Default)]
pub(super) struct OwnEncoders {
    /// An encoder cannot return an error.
    failure: Arc<OnceLock<String>>,
}

impl OwnEncoders {
    /// Fails if a value could not be encoded.
    pub(super) fn check(&self) -> Result<(), ArrowError> {
        self.failure.get().map_or(Ok(()), |cause| Err(ArrowError::JsonError(cause.clone())))
    }
}

impl EncoderFactory for OwnEncoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        let encoder: Box<dyn Encoder> = match array.data_type() {
            Decimal32(_, ..0) | Decimal64(_, ..0) | Decimal128(_, ..0) | Decimal256(_, ..0) => {
                Box::new(WholeNumbers(ArrayFormatter::try_new(array, &OPTIONS)?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let keys = ArrayFormatter::try_new(map.keys(), &OPTIONS)?;
                Box::new(Objects { map, keys, values: make_encoder(field, map.values(), options)? })
            }
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let member = |(id, field)| Ok((id, make_encoder(field, union.child(id), options)?));
                Box::new(Members { union, members: fields.iter().map(member).collect::<Result<_, ArrowError>>()? })
            }
            other if other.is_temporal() => {
                Box::new(Times { texts: ArrayFormatter::try_new(array, &OPTIONS)?, failure: self.failure.clone() })
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

fn string(text: &str, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

fn value(encoder: &mut NullableEncoder<'_>, row: usize, out: &mut Vec<u8>) {
    if encoder.is_null(row) { out.extend_from_slice(b"null") } else { encoder.encode(row, out) }
}

/// Arrow prints a decimal zero of negative scale as `000`.
struct WholeNumbers<'a>(ArrayFormatter<'a>);

impl Encoder for WholeNumbers<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row).to_string();
        out.extend_from_slice(if text.starts_with('0') { b"0" } else { text.as_bytes() });
    }
}

/// For a time that is out of range, Arrow would print its error as the value.
struct Times<'a> {
    texts: ArrayFormatter<'a>,
    failure: Arc<OnceLock<String>>,
}

impl Encoder for Times<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.texts.value(row).try_to_string() {
            Ok(text) => string(&text, out),
            Err(cause) => drop(self.failure.set(cause.to_string())),
        }
    }
}

/// A map is an object, with its keys as text.
struct Objects<'a> {
    map: &'a MapArray,
    keys: ArrayFormatter<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for Objects<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let [start, end] = [row, row + 1].map(|at| self.map.value_offsets()[at] as usize);
        out.push(b'{');
        for entry in start..end {
            out.extend((entry > start).then_some(b','));
            string(&self.keys.value(entry).to_string(), out);
            out.push(b':');
            value(&mut self.values, entry, out);
        }
        out.push(b'}');
    }
}

/// A union is the value of its member.
struct Members<'a> {
    union: &'a UnionArray,
    members: Vec<(i8, NullableEncoder<'a>)>,
}

impl Encoder for Members<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.members.iter_mut().find(|(id, _)| *id == self.union.type_id(row)) {
            Some((_, member)) => value(member, self.union.value_offset(row), out),
            None => out.extend_from_slice(b"null"),
        }
    }
}
