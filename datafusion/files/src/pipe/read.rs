//! Reads the pipe only when a batch is asked for, so that a job which ends takes no rows with it.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc;
use std::task::{Context, Poll, ready};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use tokio::sync::mpsc::{Receiver, channel};

use super::decode::Decoder;
use super::{Encoding, Pipe};
use crate::Error;
use crate::csv::Batches;

const BYTES_PER_READ: usize = 256 << 10;

/// The thread that has the pipe open.
#[derive(Debug)]
pub(super) struct Connection {
    requests: mpsc::Sender<()>,
    answers: Receiver<Result<RecordBatch, String>>,
    is_waiting: bool,
}

/// One query's use of a connection.
struct Reader {
    pipe: Pipe,
    connection: Option<Connection>,
}

impl PartitionStream for Pipe {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut reader = Reader { pipe: self.clone(), connection: self.idle.lock().take() };
        let batches = futures::stream::poll_fn(move |context| {
            let failure = |cause, pipe: &Pipe| DataFusionError::External(Error::file(&pipe.path, cause).into());
            reader.poll(context).map_err(|cause| failure(cause, &reader.pipe))
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::StreamExt::fuse(batches)))
    }
}

impl Reader {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<RecordBatch, String>>> {
        let connection = match &mut self.connection {
            Some(open) => open,
            none => none.insert(Connection::open(&self.pipe).map_err(|cause| cause.to_string())?),
        };
        if !std::mem::replace(&mut connection.is_waiting, true) {
            // If the thread has ended, so do its answers.
            let _ = connection.requests.send(());
        }
        let answer = ready!(connection.answers.poll_recv(context));
        connection.is_waiting = false;
        self.connection.take_if(|_| !matches!(answer, Some(Ok(_))));
        Poll::Ready(answer)
    }
}

/// A read of a pipe cannot be called off, so the next query takes it over. A file is read anew.
impl Drop for Reader {
    fn drop(&mut self) {
        if self.pipe.path.metadata().is_ok_and(|found| !found.is_file()) {
            *self.pipe.idle.lock() = self.connection.take();
        }
    }
}

impl Connection {
    fn open(pipe: &Pipe) -> io::Result<Self> {
        let ((requests, requested), (sender, answers)) = (mpsc::channel(), channel(1));
        let path = pipe.path.clone();
        let schema = pipe.schema.clone();
        let encoding = pipe.encoding.clone();
        // Not one of Tokio's blocking tasks: a runtime waits for those, and a read of a pipe may never return.
        std::thread::Builder::new().name("pipe".to_owned()).spawn(move || {
            let mut source = File::open(path).map_err(|it| it.to_string()).and_then(|it| source(it, schema, &encoding));
            for () in requested {
                let next = source.as_mut().map_err(|cause| cause.clone()).and_then(|next| next());
                if next.transpose().is_none_or(|answer| sender.blocking_send(answer).is_err()) {
                    return;
                }
            }
        })?;
        Ok(Self { requests, answers, is_waiting: false })
    }
}

type Source = Box<dyn FnMut() -> Result<Option<RecordBatch>, String>>;

fn source(mut file: File, schema: SchemaRef, encoding: &Encoding) -> Result<Source, String> {
    Ok(match encoding {
        Encoding::Csv(options) => {
            let mut batches = Batches::of_pipe(file, schema, options)?;
            Box::new(move || batches.next())
        }
        Encoding::JsonLines => {
            let mut decoder = Decoder::new(schema);
            let mut buffer = vec![0; BYTES_PER_READ];
            Box::new(move || next_batch(&mut file, &mut buffer, &mut decoder))
        }
    })
}

/// All rows that are complete after the first read that completes one.
fn next_batch(file: &mut File, buffer: &mut [u8], decoder: &mut Decoder) -> Result<Option<RecordBatch>, String> {
    loop {
        match decoder.take_rows()? {
            None if !decoder.has_ended() => {}
            rows => return Ok(rows),
        }
        match file.read(buffer) {
            Ok(0) => decoder.end(),
            Ok(bytes) => decoder.push(&buffer[..bytes]),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause.to_string()),
        }
    }
}
