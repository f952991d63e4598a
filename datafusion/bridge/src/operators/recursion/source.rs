//! Rows that any number of operators can read, in any round of a recursive query.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, reset_plan_states};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use crate::operators::Operator;

pub(super) fn in_one_partition(schema: SchemaRef) -> Arc<PlanProperties> {
    let nothing_known = EquivalenceProperties::new(schema);
    let partitioning = Partitioning::UnknownPartitioning(1);
    Arc::new(PlanProperties::new(nothing_known, partitioning, EmissionType::Incremental, Boundedness::Bounded))
}

/// The rows of the last round of one recursive query.
#[derive(Debug)]
pub(crate) struct WorkTable {
    name: Arc<str>,
    schema: SchemaRef,
    round: Mutex<Round>,
}

#[derive(Debug, Default)]
struct Round {
    number: u64,
    last_rows: Vec<RecordBatch>,
}

impl WorkTable {
    pub(crate) fn new(name: Arc<str>, schema: SchemaRef) -> Arc<Self> {
        Arc::new(Self { name, schema, round: Mutex::default() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(super) fn begin_round(&self, last_rows: Vec<RecordBatch>) {
        let mut round = self.round.lock();
        *round = Round { number: round.number + 1, last_rows };
    }

    pub(crate) fn reader(self: &Arc<Self>) -> Operator {
        Arc::new(ReaderExec { properties: in_one_partition(self.schema()), source: Source::WorkTable(self.clone()) })
    }
}

/// The rows of a block, computed by their first reader and then kept in memory.
pub(crate) struct Replay {
    block: Operator,
    /// The innermost loop whose rows the block reads. It is computed anew in each round of that.
    depends_on: Option<Arc<WorkTable>>,
    /// The rows, with the round that they are of.
    kept: Mutex<Option<(u64, KeptRows)>>,
}

type KeptRows = Shared<BoxFuture<'static, Result<Arc<(Vec<RecordBatch>, MemoryReservation)>, Arc<DataFusionError>>>>;

impl Replay {
    pub(crate) fn new(block: Operator, depends_on: Option<Arc<WorkTable>>) -> Arc<Self> {
        Arc::new(Self { block, depends_on, kept: Mutex::default() })
    }

    pub(crate) fn reader(self: &Arc<Self>) -> Operator {
        Arc::new(ReaderExec { properties: in_one_partition(self.block.schema()), source: Source::Block(self.clone()) })
    }

    fn rows(&self, task: Arc<TaskContext>) -> KeptRows {
        let round = self.depends_on.as_ref().map_or(0, |table| table.round.lock().number);
        let mut kept = self.kept.lock();
        kept.take_if(|(number, _)| *number != round);
        let compute = || (round, collect(self.block.clone(), task).map_ok(Arc::new).map_err(Arc::new).boxed().shared());
        kept.get_or_insert_with(compute).1.clone()
    }
}

async fn collect(block: Operator, task: Arc<TaskContext>) -> Result<(Vec<RecordBatch>, MemoryReservation)> {
    let reservation = MemoryConsumer::new("RecursiveQueryBlock").register(task.memory_pool());
    let mut stream = execute_stream(reset_plan_states(block)?, task)?;
    let mut batches = Vec::new();
    while let Some(batch) = stream.try_next().await? {
        reservation.try_grow(batch.get_array_memory_size())?;
        batches.push(batch);
    }
    Ok((batches, reservation))
}

enum Source {
    WorkTable(Arc<WorkTable>),
    Block(Arc<Replay>),
}

struct ReaderExec {
    source: Source,
    properties: Arc<PlanProperties>,
}

impl fmt::Debug for ReaderExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::WorkTable(table) => write!(f, "{}: name={}", self.name(), table.name),
            Source::Block(_) => f.write_str(self.name()),
        }
    }
}

impl DisplayAs for ReaderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for ReaderExec {
    fn name(&self) -> &str {
        match self.source {
            Source::WorkTable(_) => "WorkTableExec",
            Source::Block(_) => "ReplayExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Operator> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Operator>) -> Result<Operator> {
        Ok(self)
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows: BoxFuture<'static, Result<Vec<RecordBatch>>> = match &self.source {
            Source::WorkTable(table) => std::future::ready(Ok(table.round.lock().last_rows.clone())).boxed(),
            Source::Block(block) => {
                block.rows(task).map_ok(|kept| kept.0.clone()).map_err(DataFusionError::Shared).boxed()
            }
        };
        let batches = rows.map_ok(|batches| futures::stream::iter(batches.into_iter().map(Ok))).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
