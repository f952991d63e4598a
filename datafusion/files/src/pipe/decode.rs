//! From bytes of JSON lines, which may end anywhere, to rows.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Decoder {
    schema: SchemaRef,
    /// What has not become rows yet.
    text: Vec<u8>,
    /// Where each complete row of that ends.
    ends: Vec<usize>,
    /// The line breaks ahead of it.
    lines: usize,
    has_ended: bool,
}

fn is_blank(text: &[u8]) -> bool {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).iter().all(u8::is_ascii_whitespace)
}

fn line_breaks(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b'\n').count()
}

impl Decoder {
    pub(super) fn new(schema: SchemaRef) -> Self {
        Self { schema, text: Vec::new(), ends: Vec::new(), lines: 0, has_ended: false }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(bytes);
        for end in (start..self.text.len()).filter(|&position| self.text[position] == b'\n') {
            if !is_blank(&self.text[self.ends.last().map_or(0, |&it| it)..end]) {
                self.ends.push(end + 1);
            }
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
        if self.ends.is_empty() {
            return Ok(None);
        }
        let rows = self.decode(self.ends.len()).or_else(|_| {
            let counts: Vec<usize> = (1..=self.ends.len()).collect();
            self.decode(counts.partition_point(|&count| self.decode(count).is_ok()).max(1))
        });
        let rows = rows.map_err(|cause| self.blame(&cause.to_string()))?;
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
        let text = &self.text[..self.ends[rows - 1]];
        let schema = self.schema.clone();
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let batches: Vec<_> =
            json::ReaderBuilder::new(schema).with_batch_size(rows).build(text)?.collect::<Result<_, _>>()?;
        let batch = concat_batches(&self.schema, &batches)?;
        if batch.num_rows() == rows {
            Ok(batch)
        } else {
            Err(ArrowError::ParseError("expected one row on each line".to_owned()))
        }
    }
}
