//! The statistics file: a header, then sections that each start with their length. `docs/statistics.md` has the layout.

pub(super) mod arrays;
mod stream_sizes;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use arrow::error::ArrowError;
use bytes::{Buf, Bytes};

use super::record::{Entry, Frequent, Record};
use crate::{Error, Result, atomic};

/// As in PNG, the first byte is no text, and the line ends show a transfer that rewrote them.
const MAGIC: &[u8; 12] = b"\x89VATSTAT\r\n\x1a\n";
/// A file of version 1 is one of version 2 that has no skewed columns.
const VERSION: u32 = 2;
/// The magic, the version, and the length and the checksum of the body.
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>() + size_of::<u64>() + size_of::<u32>();

/// Why a file is refused.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it is not a statistics file; `vaterite analyze` writes one")]
    Foreign,
    #[error("the statistics file is cut short")]
    Cut,
    #[error("the statistics file has format version {0}, which is newer than this Vaterite's {VERSION}")]
    Newer(u32),
    #[error("the statistics file is corrupt: {0}")]
    Corrupt(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Fault {
    fn corrupt(cause: impl ToString) -> Self {
        Self::Corrupt(cause.to_string())
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Arc<Record>>> {
    let records = read_body(path).and_then(decode).map_err(|fault| Error::file(path, fault))?;
    Ok(records.into_iter().map(Arc::new).collect())
}

fn read_body(path: &Path) -> Result<Bytes, Fault> {
    let mut file = File::open(path)?;
    let mut header = Vec::new();
    (&mut file).take(HEADER_BYTES as u64).read_to_end(&mut header)?;
    let Some(mut fields) = header.strip_prefix(MAGIC) else {
        return Err(if MAGIC.starts_with(&header) { Fault::Cut } else { Fault::Foreign });
    };
    match fields.try_get_u32_le().map_err(|_| Fault::Cut)? {
        0 => return Err(Fault::corrupt("there is no format version 0")),
        1..=VERSION => {}
        newer => return Err(Fault::Newer(newer)),
    }
    let length = fields.try_get_u64_le().map_err(|_| Fault::Cut)?;
    let checksum = fields.try_get_u32_le().map_err(|_| Fault::Cut)?;
    // The stated length is not trusted with an allocation.
    let mut body = Vec::new();
    file.read_to_end(&mut body)?;
    match (body.len() as u64).cmp(&length) {
        std::cmp::Ordering::Less => Err(Fault::Cut),
        std::cmp::Ordering::Greater => Err(Fault::corrupt("it is longer than its header says")),
        _ if crc32fast::hash(&body) != checksum => Err(Fault::corrupt("its checksum does not match")),
        _ => Ok(body.into()),
    }
}

fn decode(mut body: Bytes) -> Result<Vec<Record>, Fault> {
    let mut records = Vec::new();
    while !body.is_empty() {
        let entry: Entry = serde_json::from_slice(&section(&mut body)?).map_err(Fault::corrupt)?;
        let schema = arrays::decode_schema(&section(&mut body)?).map_err(Fault::corrupt)?;
        let values = entry.columns.iter().map(|_| arrays::decode_values(&section(&mut body)?).map_err(Fault::corrupt));
        let values = values.collect::<Result<_, _>>()?;
        let stored_columns = if entry.sample.is_some() { schema.fields().len() } else { 0 };
        let rows = (0..stored_columns).map(|_| section(&mut body)).collect::<Result<_, _>>()?;
        let mut frequent = Vec::new();
        for _ in &entry.frequent_columns {
            frequent.push(Frequent { values: section(&mut body)?, rows: section(&mut body)? });
        }
        records.push(Record { entry, schema, values, rows, frequent });
    }
    if !records.is_sorted_by(|a, b| a.entry.name < b.entry.name) {
        return Err(Fault::corrupt("its tables are out of order"));
    }
    match records.iter().find(|record| !record.is_consistent(&records)) {
        Some(record) => Err(Fault::corrupt(format!("the parts of table `{}` do not fit together", record.entry.name))),
        None => Ok(records),
    }
}

fn section(body: &mut Bytes) -> Result<Bytes, Fault> {
    let length = body.try_get_u64_le().ok().and_then(|length| usize::try_from(length).ok());
    let length = length.filter(|&length| length <= body.len());
    Ok(body.split_to(length.ok_or_else(|| Fault::corrupt("a section runs past the end"))?))
}

pub(super) fn write(path: &Path, records: &[Arc<Record>]) -> Result<()> {
    let fault = |cause: String| Error::Write { path: path.to_owned(), cause };
    let body = encode(records).map_err(|cause| fault(cause.to_string()))?;
    let length = body.len() as u64;
    let checksum = crc32fast::hash(&body);
    let header = [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
    atomic::replace(path, &[&header, &body]).map_err(|cause| fault(cause.to_string()))
}

fn encode(records: &[Arc<Record>]) -> Result<Vec<u8>, ArrowError> {
    let mut body = Vec::new();
    let mut append = |section: &[u8]| {
        body.extend((section.len() as u64).to_le_bytes());
        body.extend_from_slice(section);
    };
    for record in records {
        append(&serde_json::to_vec(&record.entry).map_err(|cause| ArrowError::JsonError(cause.to_string()))?);
        append(&arrays::encode_schema(&record.schema)?);
        for values in &record.values {
            append(&arrays::encode_values(values)?);
        }
        record.rows.iter().for_each(|rows| append(rows));
        record.frequent.iter().flat_map(|it| [&it.values, &it.rows]).for_each(|array| append(array));
    }
    Ok(body)
}
