//! One pass over a table.

use std::future::Future;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::channel::oneshot;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::options::{AnalyzeStage, Observer, Progress};
use crate::{Error, Input, Result, RowNumber, hashing};

/// Reads tables, and reports progress.
pub(super) struct Scanner(Arc<Mutex<Meter>>);

struct Meter {
    observer: Option<Observer>,
    stage: AnalyzeStage,
    rows_read: u64,
    rows_expected: u64,
}

/// Consecutive rows.
pub(crate) struct Chunk<'a> {
    /// The first row's number, which is the same in every pass.
    pub(crate) first: u64,
    pub(crate) batch: RecordBatch,
    /// The ascending positions in the table of the batch's columns.
    pub(crate) positions: &'a [usize],
}

/// What a pass gathers. Chunks arrive from several threads in any order, on which the result must not depend.
pub(super) trait Visitor: Send + Sync + 'static {
    /// The positions of the columns that it reads, in any order and with repeats.
    fn columns(&self) -> Vec<usize>;

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()>;
}

impl Chunk<'_> {
    /// One of the columns that the visitor asked for.
    pub(super) fn column(&self, position: usize) -> &ArrayRef {
        self.batch.column(self.positions.partition_point(|&other| other < position))
    }

    pub(super) fn hashes(&self, positions: &[usize]) -> Result<Vec<u64>> {
        hashing::of_columns(positions.iter().map(|&position| self.column(position)))
    }
}

impl Scanner {
    pub(super) fn new(observer: Option<Observer>) -> Self {
        Self(Arc::new(Mutex::new(Meter { observer, stage: AnalyzeStage::Columns, rows_read: 0, rows_expected: 0 })))
    }

    pub(super) fn begin(&self, stage: AnalyzeStage, rows_expected: u64) {
        let mut meter = self.0.lock();
        (meter.stage, meter.rows_read, meter.rows_expected) = (stage, 0, rows_expected);
    }

    /// Shows every row of `input` to `visitor`, and hands it back.
    pub(super) async fn scan<V: Visitor>(&self, input: &Input, visitor: V) -> Result<V> {
        let Some(reader) = &input.reader else { return Ok(visitor) };
        let mut positions = visitor.columns();
        positions.sort_unstable();
        positions.dedup();
        let visitor = Arc::new(visitor);
        // A reader that keeps the sink does not keep the visitor.
        let borrowed = Arc::downgrade(&visitor);
        let meter = self.0.clone();
        let table = input.table.clone();
        let schema = input.schema.project(&positions)?;
        let asked = positions.clone();
        let sink = move |RowNumber(first), batch: RecordBatch| {
            let types = batch.columns().iter().map(|column| column.data_type());
            if !types.eq(schema.fields().iter().map(|field| field.data_type())) {
                return Err(Error::table(&table, "a batch has other columns than those that were asked for"));
            }
            let rows = batch.num_rows() as u64;
            borrowed.upgrade().map_or(Ok(()), |visitor| visitor.visit(&Chunk { first, batch, positions: &asked }))?;
            meter.lock().advance(&table.name, rows);
            Ok(())
        };
        reader.read(&positions, Arc::new(sink)).await?;
        Arc::into_inner(visitor).ok_or_else(|| Error::table(&input.table, "the reader ended before its threads did"))
    }
}

impl Meter {
    fn advance(&mut self, table: &str, rows: u64) {
        self.rows_read += rows;
        if let Some(observer) = &self.observer {
            let rows_expected = self.rows_expected.max(self.rows_read);
            observer(Progress { stage: self.stage, table, rows_read: self.rows_read, rows_expected });
        }
    }
}

/// Does `work` on a thread of its own, so that it holds up no executor.
pub(super) async fn spawn<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    std::thread::spawn(move || sender.send(catch_unwind(AssertUnwindSafe(work))).is_ok());
    outcome.await.expect("the thread catches its panic").unwrap_or_else(|panic| resume_unwind(panic))
}

/// The results of `jobs`, of which one runs on each core.
pub(super) async fn on_all_cores<T>(jobs: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    stream::iter(jobs).buffered(cores).try_collect().await
}
