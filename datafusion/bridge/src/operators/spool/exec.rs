//! The operator that reads a spool, and the tasks that fill it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use vaterite_algebra::NodeId;

use super::log::{Cursor, Log};
use super::store::{Allowance, Store};

pub(super) struct Spool {
    id: NodeId,
    properties: Arc<PlanProperties>,
    /// One for each partition.
    logs: Vec<Arc<Log>>,
    allowance: Arc<Allowance>,
    state: Mutex<State>,
}

enum State {
    Waiting(Arc<dyn ExecutionPlan>),
    /// The tasks end when the spool is dropped, with the last of its readers.
    Started(#[expect(dead_code, reason = "they are only held")] Vec<SpawnedTask<()>>),
}

impl Spool {
    pub(super) fn new(id: NodeId, producer: Arc<dyn ExecutionPlan>, allowance: Arc<Allowance>) -> Self {
        let logs = (0..producer.output_partitioning().partition_count()).map(|_| Arc::default()).collect();
        Self {
            id,
            properties: producer.properties().clone(),
            logs,
            allowance,
            state: Mutex::new(State::Waiting(producer)),
        }
    }

    /// Starts every partition, since those of a partitioned join wait for each other.
    fn start(&self, context: &Arc<TaskContext>) {
        let mut state = self.state.lock();
        let State::Waiting(producer) = &*state else { return };
        let task = |(partition, log): (usize, &Arc<Log>)| {
            let store = Store::new(context, self.allowance.clone());
            let producing =
                SpawnedTask::spawn(produce(producer.clone(), partition, context.clone(), store, log.clone()));
            let all = self.logs.clone();
            // A second task, so that a panic of the producer reaches the readers as an error.
            SpawnedTask::spawn(async move {
                match producing.join().await.unwrap_or_else(|cause| Err(DataFusionError::ExecutionJoin(cause.into()))) {
                    Ok(()) => all[partition].finish(),
                    Err(error) => {
                        let error = Arc::new(error);
                        all.iter().for_each(|log| log.fail(error.clone()));
                    }
                }
            })
        };
        *state = State::Started(self.logs.iter().enumerate().map(task).collect());
    }
}

async fn produce(
    producer: Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
    mut store: Store,
    log: Arc<Log>,
) -> Result<()> {
    let mut batches = producer.execute(partition, context)?;
    while log.is_wanted().await
        && let Some(batch) = batches.try_next().await?
    {
        log.append(store.keep(batch)?);
    }
    Ok(())
}

/// One reader of a spool. Each partition can be read once.
pub(super) struct SpoolExec {
    spool: Arc<Spool>,
    cursors: Vec<Mutex<Option<Cursor>>>,
}

impl SpoolExec {
    pub(super) fn new(spool: Arc<Spool>) -> Self {
        Self { cursors: spool.logs.iter().map(|log| Mutex::new(Some(Cursor::new(log.clone())))).collect(), spool }
    }
}

impl fmt::Debug for SpoolExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SpoolExec: block={}", self.spool.id)
    }
}

impl DisplayAs for SpoolExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for SpoolExec {
    fn name(&self) -> &str {
        "SpoolExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.spool.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let cursor = self.cursors.get(partition).and_then(|cursor| cursor.lock().take());
        let cursor = cursor
            .ok_or_else(|| exec_datafusion_err!("a plan with a shared block can run only once; plan it again"))?;
        // Operators open streams that they never read, so the block starts with the first poll.
        let batches = futures::stream::try_unfold(
            (cursor, self.spool.clone(), Some(context)),
            async |(cursor, spool, context)| {
                context.inspect(|context| spool.start(context));
                Ok(cursor.next().await?.map(|batch| (batch, (cursor, spool, None))))
            },
        );
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.fuse()))))
    }
}
