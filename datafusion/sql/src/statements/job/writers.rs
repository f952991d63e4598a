//! The threads that write the files of a job.
//!
//! After a failure, DataFusion gives no means to wait for a write that is under way, and that would make the hidden
//! folder again. So its sinks run on threads of their own, whose end can be awaited.

use std::io;

use datafusion::error::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use vaterite_files::FileWriter;

use super::staging::Staged;
use crate::{Error, Result, Run};

/// Each holds one file open, however many partitions there are.
const MOST_BLOCKING_THREADS: usize = 16;

/// Dropping it ends all writing, and waits for that.
pub(super) struct Writers(Option<Runtime>);

/// What a sink has written.
pub(super) struct Written {
    pub(super) rows: u64,
    /// Why its input ended early, if it did.
    pub(super) fault: Option<Error>,
}

/// What becomes of a file whose input fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnFault {
    Abandon,
    /// The rows of a pipe cannot be read again, so those that came are kept.
    Finish,
}

impl Writers {
    pub(super) fn new(threads: usize) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).max_blocking_threads(MOST_BLOCKING_THREADS).enable_all();
        Ok(Self(Some(builder.build()?)))
    }

    /// Writes the rows of `run`, until they end or `stop` is set.
    pub(super) fn write(
        &self,
        run: Run,
        writer: FileWriter,
        staged: &Staged,
        on_fault: OnFault,
        stop: watch::Sender<bool>,
    ) -> impl Future<Output = Result<Written>> + use<> {
        let (sender, mut receiver) = mpsc::channel(2);
        let received = stream::poll_fn(move |context| receiver.poll_recv(context));
        let runtime = self.0.as_ref().expect("it is there until it is dropped");
        let writing = runtime.spawn(writer.write(received, staged.written.clone(), staged.destination.shape));
        async move {
            let feed = async {
                let mut stopped = stop.subscribe();
                let ends = async {
                    tokio::select! {
                        _ = stopped.wait_for(|&is_stopped| is_stopped) => {}
                        () = sender.closed() => {}
                    }
                };
                let mut batches = std::pin::pin!(run.stream()?.take_until(ends));
                while let Some(batch) = batches.try_next().await? {
                    // A writer that has ended says why.
                    let _ = sender.send(batch).await;
                }
                Ok(())
            };
            let fault = match feed.await {
                Err(fault) if on_fault == OnFault::Abandon => return Err(fault),
                outcome => outcome.err(),
            };
            fault.iter().for_each(|fault| stop_others(fault, &stop));
            drop(sender);
            let (rows, refusal) = writing.await.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))??;
            match refusal {
                Some(refusal) if on_fault == OnFault::Abandon => Err(refusal),
                refusal => Ok(Written { rows, fault: refusal.inspect(|it| stop_others(it, &stop)).or(fault) }),
            }
        }
    }
}

/// The fault of a source reaches each sink by itself, after the rows ahead of it.
pub(super) fn stop_others(fault: &Error, stop: &watch::Sender<bool>) {
    if !matches!(fault, Error::File { .. }) {
        stop.send_replace(true);
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        // A runtime must not be dropped within another.
        let runtime = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(runtime)).map(std::thread::JoinHandle::join);
    }
}
