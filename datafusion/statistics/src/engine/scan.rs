//! One pass over a table, on all cores.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::record_batch::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::TryStreamExt;
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinError;
use vaterite_bridge::CatalogTable;

use crate::options::{AnalyzeStage, Observer, Progress};
use crate::{Error, Result};

/// Rows are numbered within their partition, so the same files must be cut in the same way on every machine.
const PARTITIONS: usize = 64;
/// The bits of a row's number that count within its partition.
const ROW_BITS: u32 = 44;

/// Reads tables, and reports progress.
pub(crate) struct Scanner {
    state: SessionState,
    /// Bounds the partitions that are open, and so their memory.
    readers: Arc<Semaphore>,
    meter: Arc<Mutex<Meter>>,
}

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
    positions: &'a [usize],
}

/// What a pass gathers. Chunks arrive from several threads in any order, on which the result must not depend.
pub(crate) trait Visitor: Send + Sync + 'static {
    /// The positions of the columns that it reads, in any order and with repeats.
    fn columns(&self) -> Vec<usize>;

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()>;
}

impl Chunk<'_> {
    /// One of the columns that the visitor asked for.
    pub(crate) fn column(&self, position: usize) -> &ArrayRef {
        self.batch.column(self.positions.partition_point(|&other| other < position))
    }
}

impl Scanner {
    pub(crate) fn new(mut state: SessionState, observer: Option<Observer>) -> Self {
        let readers = Arc::new(Semaphore::new(state.config().target_partitions().max(1)));
        let execution = &mut state.config_mut().options_mut().execution;
        execution.target_partitions = PARTITIONS;
        execution.enable_file_stream_work_stealing = false;
        let meter = Meter { observer, stage: AnalyzeStage::Columns, rows_read: 0, rows_expected: 0 };
        Self { state, readers, meter: Arc::new(Mutex::new(meter)) }
    }

    pub(crate) fn begin(&self, stage: AnalyzeStage, rows_expected: u64) {
        let mut meter = self.meter.lock();
        (meter.stage, meter.rows_read, meter.rows_expected) = (stage, 0, rows_expected);
    }

    /// Shows every row of `table` to `visitor`, and hands it back.
    pub(crate) async fn scan<V: Visitor>(&self, table: &CatalogTable, visitor: V) -> Result<V> {
        let blame = |cause: DataFusionError| match table.path() {
            Some(path) => Error::file(path, Error::from(cause)),
            None => cause.into(),
        };
        let name = table.description().name.clone();
        let mut positions = visitor.columns();
        positions.sort_unstable();
        positions.dedup();
        let plan = table.scan(&self.state, Some(&positions), &[], None).await.map_err(blame)?;
        if plan.boundedness().is_unbounded() {
            return Err(Error::unsupported(format!("analyzing `{name}`, which has no end")));
        }
        let plan = plan.repartitioned(PARTITIONS, self.state.config_options()).map_err(blame)?.unwrap_or(plan);
        let visitor = Arc::new(visitor);
        let task = self.state.task_ctx();
        let mut tasks = Vec::new();
        for partition in 0..plan.output_partitioning().partition_count() {
            let plan = plan.clone();
            let task = task.clone();
            let visitor = visitor.clone();
            let positions = positions.clone();
            let readers = self.readers.clone();
            let meter = self.meter.clone();
            let name = name.clone();
            let read = SpawnedTask::spawn(async move {
                let _turn = readers.acquire().await;
                let mut batches = plan.execute(partition, task)?;
                let mut first = (partition as u64) << ROW_BITS;
                while let Some(batch) = batches.try_next().await? {
                    let rows = batch.num_rows() as u64;
                    let chunk = Chunk { first, batch, positions: &positions };
                    visitor.visit(&chunk).map_err(|cause| DataFusionError::External(cause.into()))?;
                    meter.lock().advance(&name, rows);
                    first += rows;
                }
                Ok(())
            });
            tasks.push(async move { read.join_unwind().await.map_err(interrupted)?.map_err(blame) });
        }
        try_join_all(tasks).await?;
        Ok(Arc::into_inner(visitor).expect("the tasks that shared it have ended"))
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

/// Does `work` on one of the runtime's threads, beside the passes.
pub(crate) async fn spawn<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn(async { work() }).join_unwind().await.map_err(interrupted)?
}

fn interrupted(cause: JoinError) -> Error {
    DataFusionError::ExecutionJoin(Box::new(cause)).into()
}
