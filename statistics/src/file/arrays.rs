//! Schemas and single columns as compressed bytes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::record_batch::{RecordBatch, RecordBatchReader};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::stream_sizes;
use crate::types;

type Result<T> = std::result::Result<T, ArrowError>;

const PARQUET_MAGIC: &[u8] = b"PAR1";
/// Higher levels take much longer for a few percent.
const ZSTD_LEVEL: i32 = 6;
/// A column with more distinct values than fit in this is smaller without a dictionary.
const DICTIONARY_BYTES: usize = 32 << 10;
const ROWS_PER_READ: usize = 1 << 20;
/// The least that the format allows. Most arrays here are tiny.
const IPC_ALIGNMENT: usize = 8;

pub(super) fn encode_schema(schema: &Schema) -> Result<Bytes> {
    Ok(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?.into())
}

pub(super) fn decode_schema(bytes: &[u8]) -> Result<SchemaRef> {
    guarded(|| Ok(open_stream(bytes)?.schema()))
}

/// As an Arrow stream, which holds every type and costs little to open.
pub(super) fn encode_values(array: &ArrayRef) -> Result<Bytes> {
    let batch = batch_of(array)?;
    let options = IpcWriteOptions::try_new(IPC_ALIGNMENT, false, arrow::ipc::MetadataVersion::V5)?;
    let options = options.try_with_compression(Some(CompressionType::ZSTD))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options)?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?.into())
}

/// As Parquet, which is smaller, for the types that it is sure to give back unchanged.
pub(crate) fn encode_rows(array: &ArrayRef) -> Result<Bytes> {
    use vaterite_algebra::DataType::{Decimal, Null, Other};
    if let Null | Other(_) | Decimal { scale: ..0, .. } = types::from_arrow(array.data_type()) {
        return encode_values(array);
    }
    let batch = batch_of(array)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::None);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?.into())
}

/// A column in either encoding.
pub(crate) fn decode(bytes: &Bytes) -> Result<ArrayRef> {
    if !bytes.starts_with(PARQUET_MAGIC) {
        return decode_values(bytes);
    }
    guarded(|| {
        only_column(ParquetRecordBatchReaderBuilder::try_new(bytes.clone())?.with_batch_size(ROWS_PER_READ).build()?)
    })
}

pub(super) fn decode_values(bytes: &[u8]) -> Result<ArrayRef> {
    guarded(|| only_column(open_stream(bytes)?))
}

fn open_stream(bytes: &[u8]) -> Result<StreamReader<&[u8]>> {
    if !stream_sizes::are_possible(bytes) {
        return Err(ArrowError::IpcError("a stream states sizes that it cannot have".into()));
    }
    StreamReader::try_new(bytes, None)
}

/// The readers of Arrow and Parquet panic at much that is malformed, such as a type that does not exist.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(ArrowError::ParseError("a malformed array".into())))
}

fn batch_of(array: &ArrayRef) -> Result<RecordBatch> {
    let schema = Schema::new(vec![Field::new("value", array.data_type().clone(), true)]);
    RecordBatch::try_new(Arc::new(schema), vec![array.clone()])
}

fn only_column(reader: impl RecordBatchReader) -> Result<ArrayRef> {
    let data_type: DataType = match &reader.schema().fields()[..] {
        [field] => field.data_type().clone(),
        _ => return Err(ArrowError::SchemaError("expected one column".into())),
    };
    let parts = reader.map(|batch| Ok(batch?.column(0).clone())).collect::<Result<Vec<_>>>()?;
    match &parts[..] {
        [] => Ok(new_empty_array(&data_type)),
        [only] => Ok(only.clone()),
        _ => concat(&parts.iter().map(|part| &**part).collect::<Vec<&dyn Array>>()),
    }
}
