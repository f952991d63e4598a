//! Each read of the pipe becomes a batch of the rows that it has completed.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::{csv, json};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use tokio::sync::mpsc::channel;

use super::{Encoding, Pipe};
use crate::Error;

const BYTES_PER_READ: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl PartitionStream for Pipe {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let ((sender, mut receiver), pipe) = (channel(2), self.clone());
        let (failures, most_rows) = (sender.clone(), context.session_config().batch_size());
        // Not one of Tokio's blocking tasks: a runtime waits for those, and a read of a pipe may never return.
        let started = std::thread::Builder::new().name("pipe".to_owned()).spawn(move || {
            if let Err(cause) = pipe.read(most_rows, |batch| sender.blocking_send(Ok(batch)).is_ok()) {
                let cause = match cause {
                    ArrowError::IoError(_, cause) => cause.to_string(),
                    other => other.to_string(),
                };
                let _ = sender.blocking_send(Err(DataFusionError::External(Error::file(&pipe.path, cause).into())));
            }
        });
        if let Err(cause) = started {
            let _ = failures.try_send(Err(cause.into()));
        }
        let batches = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

impl Pipe {
    /// Reads until the input ends, or `deliver` returns false.
    fn read(&self, most_rows: usize, deliver: impl Fn(RecordBatch) -> bool) -> Result<(), ArrowError> {
        let mut input = BufReader::with_capacity(BYTES_PER_READ, File::open(&self.path)?);
        let (mut decoder, mut line, mut is_first) = (Decoder::new(self, most_rows)?, Vec::new(), true);
        while input.read_until(b'\n', &mut line)? > 0 {
            if line.last() != Some(&b'\n') {
                line.push(b'\n');
            }
            let mut rest = &line[..];
            if std::mem::take(&mut is_first) {
                rest = rest.strip_prefix(BYTE_ORDER_MARK).unwrap_or(rest);
            }
            while !rest.is_empty() {
                rest = &rest[decoder.decode(rest)?..];
                let could_wait = !input.buffer().contains(&b'\n');
                if (could_wait || !rest.is_empty()) && decoder.flush()?.is_some_and(|batch| !deliver(batch)) {
                    return Ok(());
                }
            }
            line.clear();
        }
        if decoder.is_within_a_row() {
            return Err(ArrowError::ParseError("the input ends in the middle of a row".to_owned()));
        }
        Ok(())
    }
}

enum Decoder {
    Csv { decoder: Box<csv::reader::Decoder>, has_header: bool, is_within_a_row: bool },
    JsonLines(Box<json::reader::Decoder>),
}

impl Decoder {
    fn new(pipe: &Pipe, most_rows: usize) -> Result<Self, ArrowError> {
        let Encoding::Csv(dialect) = pipe.encoding else {
            let builder = json::ReaderBuilder::new(pipe.schema.clone()).with_batch_size(most_rows);
            return Ok(Self::JsonLines(builder.build_decoder()?.into()));
        };
        let builder = csv::ReaderBuilder::new(pipe.schema.clone()).with_batch_size(most_rows);
        let builder =
            builder.with_header(dialect.has_header).with_delimiter(dialect.delimiter).with_quote(dialect.quote);
        let decoder = dialect.escape.into_iter().fold(builder, csv::ReaderBuilder::with_escape).build_decoder().into();
        Ok(Self::Csv { decoder, has_header: dialect.has_header, is_within_a_row: false })
    }

    /// Takes all of a line, unless the batch is full before, and says how many bytes that was.
    fn decode(&mut self, line: &[u8]) -> Result<usize, ArrowError> {
        match self {
            Self::JsonLines(decoder) => decoder.decode(line),
            Self::Csv { decoder, has_header, is_within_a_row } => {
                let room = decoder.capacity();
                let read = decoder.decode(line)?;
                // A line that adds no row is empty, or the header, or ends inside quotes.
                let has_text = line[..read].iter().any(|byte| !b"\r\n".contains(byte)) && !std::mem::take(has_header);
                *is_within_a_row = decoder.capacity() == room && (*is_within_a_row || has_text);
                Ok(read)
            }
        }
    }

    fn is_within_a_row(&self) -> bool {
        match self {
            Self::Csv { is_within_a_row, .. } => *is_within_a_row,
            Self::JsonLines(decoder) => decoder.has_partial_record(),
        }
    }

    /// The rows so far, unless one is half read.
    fn flush(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        match self {
            _ if self.is_within_a_row() => Ok(None),
            Self::Csv { decoder, .. } => decoder.flush(),
            Self::JsonLines(decoder) => decoder.flush(),
        }
    }
}
