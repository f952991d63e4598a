//! Arrow prints a decimal zero of negative scale as `000`, which is not JSON.

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

const OPTIONS: FormatOptions<'static> = FormatOptions::new();

/// Encodes such decimals, also within lists and structs.
#[derive(Debug)]
pub(super) struct PlainZeros;

impl EncoderFactory for PlainZeros {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        let (Decimal32(_, ..0) | Decimal64(_, ..0) | Decimal128(_, ..0) | Decimal256(_, ..0)) = array.data_type()
        else {
            return Ok(None);
        };
        let encoder = WholeNumbers(ArrayFormatter::try_new(array, &OPTIONS)?);
        Ok(Some(NullableEncoder::new(Box::new(encoder), array.nulls().cloned())))
    }
}

struct WholeNumbers<'a>(ArrayFormatter<'a>);

impl Encoder for WholeNumbers<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row).to_string();
        out.extend_from_slice(if text.starts_with('0') { b"0" } else { text.as_bytes() });
    }
}
