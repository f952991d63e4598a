//! The batches of one partition, from the slowest reader's next one to the producer's last.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::store::Kept;

/// How many batches the producer makes before the fastest reader asks for them.
const LEAD: usize = 2;

#[derive(Default)]
pub(super) struct Log {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    batches: VecDeque<Arc<Kept>>,
    /// The number of the first of them.
    first: usize,
    /// The number of the batch that each reader gets next, or `None` once it has gone.
    readers: Vec<Option<usize>>,
    end: Option<Result<(), Arc<DataFusionError>>>,
}

impl State {
    fn produced(&self) -> usize {
        self.first + self.batches.len()
    }

    fn drop_what_all_have_read(&mut self) {
        let slowest = self.readers.iter().flatten().copied().min().unwrap_or(self.produced());
        let done = slowest.saturating_sub(self.first).min(self.batches.len());
        self.batches.drain(..done);
        self.first += done;
    }
}

impl Log {
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.drop_what_all_have_read();
        drop(state);
        self.changed.notify_waiters();
    }

    async fn wait_for<T>(&self, look: impl Fn(&State) -> Option<T>) -> T {
        loop {
            // Made before looking, so that no change in between is missed.
            let changed = self.changed.notified();
            if let Some(found) = look(&self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }

    /// Waits until a reader is about to need another batch, or none ever will.
    pub(super) async fn is_wanted(&self) -> bool {
        self.wait_for(|state| match state.readers.iter().flatten().max() {
            Some(fastest) if state.end.is_none() => (state.produced() < fastest + LEAD).then_some(true),
            _ => Some(false),
        })
        .await
    }

    pub(super) fn append(&self, batch: Kept) {
        self.change(|state| state.batches.extend(state.end.is_none().then(|| Arc::new(batch))));
    }

    pub(super) fn finish(&self) {
        self.change(|state| _ = state.end.get_or_insert(Ok(())));
    }

    /// Gives every reader the error next, and lets go of all batches.
    pub(super) fn fail(&self, error: Arc<DataFusionError>) {
        self.change(|state| {
            state.batches.clear();
            state.end.take_if(|end| end.is_ok());
            state.end.get_or_insert(Err(error));
        });
    }
}

/// One reader's place in a log. All are made before the log is first read.
pub(super) struct Cursor {
    log: Arc<Log>,
    reader: usize,
}

impl Cursor {
    pub(super) fn new(log: Arc<Log>) -> Self {
        let mut reader = 0;
        log.change(|state| {
            reader = state.readers.len();
            state.readers.push(Some(0));
        });
        Self { log, reader }
    }

    pub(super) async fn next(&self) -> Result<Option<RecordBatch>> {
        let found = self.log.wait_for(|state| {
            let next =
                state.readers[self.reader].and_then(|number| state.batches.get(number.checked_sub(state.first)?));
            next.map(|batch| Ok(Some(batch.clone()))).or_else(|| Some(state.end.clone()?.map(|()| None)))
        });
        let Some(kept) = found.await.map_err(DataFusionError::Shared)? else { return Ok(None) };
        self.log.change(|state| state.readers[self.reader].iter_mut().for_each(|number| *number += 1));
        kept.batch().map(Some)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.log.change(|state| state.readers[self.reader] = None);
    }
}
