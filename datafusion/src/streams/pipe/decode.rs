//! From bytes, which may end anywhere, to rows.

use csv_core::ReadRecordResult;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::{csv, json};

use super::Encoding;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Decoder {
    schema: SchemaRef,
    encoding: Encoding,
    /// It only finds where the rows of CSV end.
    framer: csv_core::Reader,
    /// What has not become rows yet.
    text: Vec<u8>,
    /// Where each complete row of that ends.
    ends: Vec<usize>,
    /// The line breaks ahead of it.
    lines: usize,
    is_at_start: bool,
    has_ended: bool,
}

fn is_blank(text: &[u8]) -> bool {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).iter().all(u8::is_ascii_whitespace)
}

fn line_breaks(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b'\n').count()
}

impl Decoder {
    pub(super) fn new(schema: SchemaRef, encoding: Encoding) -> Self {
        let mut framer = csv_core::ReaderBuilder::new();
        if let Encoding::Csv(dialect) = encoding {
            framer.delimiter(dialect.delimiter).quote(dialect.quote).escape(dialect.escape);
        }
        let (text, ends) = Default::default();
        Self { schema, encoding, framer: framer.build(), text, ends, lines: 0, is_at_start: true, has_ended: false }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let mut position = self.text.len();
        self.text.extend_from_slice(bytes);
        let (mut fields, mut bounds) = ([0; 1024], [0; 64]);
        while let rest @ [_, ..] = &self.text[position..] {
            let (is_complete, read) = match self.encoding {
                Encoding::Csv(_) => {
                    let (outcome, read, ..) = self.framer.read_record(rest, &mut fields, &mut bounds);
                    (outcome == ReadRecordResult::Record, read)
                }
                Encoding::JsonLines => match rest.iter().position(|&byte| byte == b'\n') {
                    Some(end) => (!is_blank(&self.text[self.ends.last().map_or(0, |&it| it)..position + end]), end + 1),
                    None => (false, rest.len()),
                },
            };
            position += read;
            self.ends.extend(is_complete.then_some(position));
        }
    }

    /// The last line needs no line break.
    pub(super) fn end(&mut self) {
        self.push(b"\n");
        self.has_ended = true;
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The complete rows up to the first faulty one, which fails the call after.
    pub(super) fn take_rows(&mut self) -> Result<Option<RecordBatch>, String> {
        if !self.ends.is_empty() && std::mem::take(&mut self.is_at_start) {
            self.discard(usize::from(matches!(self.encoding, Encoding::Csv(dialect) if dialect.has_header)));
        }
        if self.ends.is_empty() {
            let is_cut_off = self.has_ended && !is_blank(&self.text);
            return if is_cut_off { Err(self.blame("the input ends inside quotes")) } else { Ok(None) };
        }
        let rows = self.decode(self.ends.len()).or_else(|_| {
            let counts: Vec<usize> = (1..=self.ends.len()).collect();
            self.decode(counts.partition_point(|&count| self.decode(count).is_ok()).max(1))
        });
        // Arrow counts lines from the start of what it was given.
        let rows =
            rows.map_err(|cause| self.blame(&cause.to_string().replace(" at line 0", "").replace(" for line 1", "")))?;
        self.discard(rows.num_rows());
        Ok(Some(rows))
    }

    fn blame(&self, cause: &str) -> String {
        let blank = self.text.len() - self.text.trim_ascii_start().len();
        format!("line {}: {cause}", self.lines + line_breaks(&self.text[..blank]) + 1)
    }

    fn discard(&mut self, rows: usize) {
        let Some(end) = self.ends.drain(..rows).next_back() else { return };
        self.lines += line_breaks(&self.text[..end]);
        self.text.drain(..end);
        self.ends.iter_mut().for_each(|later| *later -= end);
    }

    /// The first so many rows.
    fn decode(&self, rows: usize) -> Result<RecordBatch, ArrowError> {
        let (text, schema) = (&self.text[..self.ends[rows - 1]], self.schema.clone());
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let batches: Vec<RecordBatch> = match self.encoding {
            Encoding::JsonLines => {
                json::ReaderBuilder::new(schema).with_batch_size(rows).build(text)?.collect::<Result<_, _>>()
            }
            Encoding::Csv(dialect) => {
                let builder =
                    csv::ReaderBuilder::new(schema).with_delimiter(dialect.delimiter).with_quote(dialect.quote);
                let builder = dialect.escape.into_iter().fold(builder, csv::ReaderBuilder::with_escape);
                builder.with_batch_size(rows).build_buffered(text)?.collect()
            }
        }?;
        let batch = concat_batches(&self.schema, &batches)?;
        if batch.num_rows() == rows {
            Ok(batch)
        } else {
            Err(ArrowError::ParseError("expected one row on each line".to_owned()))
        }
    }
}
