//! One pass over a table, on all cores.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::TryStreamExt;
use futures::future::try_join_all;
use tokio::sync::Semaphore;
use vaterite_statistics::{Reader, RowNumber, Sink};

use crate::{CatalogTable, Error, Result};

/// Rows are numbered within their partition, so the same files must be cut in the same way on every machine.
const PARTITIONS: usize = 64;
/// The bits of a row's number that count within its partition.
const ROW_BITS: u32 = 44;

/// What the readers of several tables share.
#[derive(Clone)]
pub(super) struct Readers {
    state: Arc<SessionState>,
    /// Bounds the partitions that are open, and so their memory.
    turns: Arc<Semaphore>,
    /// The most batches to read from each partition.
    batches: usize,
}

pub(super) struct TableReader {
    readers: Readers,
    table: Arc<CatalogTable>,
}

impl Readers {
    pub(super) fn new(state: &SessionState) -> Self {
        Self::of_blocks(state, PARTITIONS, usize::MAX)
    }

    /// They cut a table into `partitions`, if it can be, and read only the first `batches` of each.
    pub(super) fn of_blocks(state: &SessionState, partitions: usize, batches: usize) -> Self {
        let turns = Arc::new(Semaphore::new(state.config().target_partitions().max(1)));
        let mut state = state.clone();
        let execution = &mut state.config_mut().options_mut().execution;
        execution.target_partitions = partitions;
        execution.enable_file_stream_work_stealing = false;
        Self { state: Arc::new(state), turns, batches }
    }

    pub(super) fn of(&self, table: Arc<CatalogTable>) -> TableReader {
        TableReader { readers: self.clone(), table }
    }
}

#[async_trait]
impl Reader for TableReader {
    async fn read(&self, positions: &[usize], sink: Sink) -> vaterite_statistics::Result<()> {
        self.read_all(positions, sink).await.map_err(|cause| vaterite_statistics::Error::Reader(cause.into()))
    }
}

impl TableReader {
    async fn read_all(&self, positions: &[usize], sink: Sink) -> Result<()> {
        let Self { readers, table } = self;
        let state = &*readers.state;
        let blame = |cause: DataFusionError| match table.path() {
            Some(path) => Error::file(path, Error::from(cause)),
            None => cause.into(),
        };
        let plan = table.scan(state, Some(&positions.to_vec()), &[], None).await.map_err(blame)?;
        if plan.boundedness().is_unbounded() {
            return Err(Error::unsupported(format!("analyzing `{}`, which has no end", table.description().name)));
        }
        let partitions = state.config().target_partitions();
        let plan = plan.repartitioned(partitions, state.config_options()).map_err(blame)?.unwrap_or(plan);
        let task = state.task_ctx();
        let mut tasks = Vec::new();
        for partition in 0..plan.output_partitioning().partition_count() {
            let plan = plan.clone();
            let task = task.clone();
            let sink = sink.clone();
            let readers = readers.clone();
            let read = SpawnedTask::spawn(async move {
                let _turn = readers.turns.acquire().await;
                let mut batches = futures::StreamExt::take(plan.execute(partition, task)?, readers.batches);
                let mut first = (partition as u64) << ROW_BITS;
                while let Some(batch) = batches.try_next().await? {
                    let rows = batch.num_rows() as u64;
                    sink(RowNumber(first), batch).map_err(Error::from)?;
                    first += rows;
                }
                Ok(())
            });
            let interrupted = |cause| DataFusionError::ExecutionJoin(Box::new(cause));
            tasks.push(async move { read.join_unwind().await.map_err(interrupted)?.map_err(blame) });
        }
        try_join_all(tasks).await.map(drop)
    }
}
