//! Runs [`HoldError`](vaterite_algebra::HoldError) and [`RaiseError`](vaterite_algebra::RaiseError).

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::watch;
use vaterite_algebra::NodeId;

use super::Operator;
use super::relay::Relay;

/// The error of a subquery, and whether a row needs the subquery. Whichever comes second raises it.
#[derive(Clone, Debug, Default)]
pub struct PendingError(Arc<watch::Sender<State>>);

#[derive(Debug, Default)]
struct State {
    error: Option<Arc<DataFusionError>>,
    is_needed: bool,
}

impl PendingError {
    /// Notes that the subquery has failed.
    pub fn hold(&self, error: DataFusionError) -> Result<()> {
        self.0.send_modify(|state| _ = state.error.get_or_insert_with(|| Arc::new(error)));
        self.outcome()
    }

    /// Notes that the subquery is needed, if one of `flags` is true.
    pub fn need_if(&self, flags: &dyn Array) -> Result<()> {
        if flags.as_boolean_opt().is_some_and(|flags| flags.true_count() > 0) { self.need() } else { Ok(()) }
    }

    pub(crate) fn need(&self) -> Result<()> {
        self.0.send_if_modified(|state| !std::mem::replace(&mut state.is_needed, true));
        self.outcome()
    }

    fn outcome(&self) -> Result<()> {
        match &*self.0.borrow() {
            State { error: Some(error), is_needed: true } => Err(DataFusionError::Shared(error.clone())),
            _ => Ok(()),
        }
    }

    async fn failure(self) {
        // It cannot be closed while this sender lives.
        _ = self.0.subscribe().wait_for(|state| state.error.is_some()).await;
    }
}

impl PartialEq for PendingError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for PendingError {}

impl Hash for PendingError {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// Plans and runs queries while another one runs.
pub(crate) trait Prober: Debug + Send + Sync {
    /// Whether the logical plan at `root` has a row.
    fn has_rows(self: Arc<Self>, root: NodeId, task: Arc<TaskContext>) -> BoxFuture<'static, Result<bool>>;
}

/// Ends the rows of its input at an error that nothing needs.
#[derive(Clone, Debug)]
pub(crate) struct HoldError {
    pub(crate) pending: PendingError,
    /// The outer rows to look for, unless they tell `pending` themselves.
    pub(crate) outer_rows: Option<(Arc<dyn Prober>, NodeId)>,
}

impl HoldError {
    async fn fail_if_needed(self, error: DataFusionError, task: Arc<TaskContext>) -> Result<()> {
        match self.outer_rows {
            Some((prober, rows)) if prober.clone().has_rows(rows, task).await.unwrap_or(true) => Err(error),
            _ => self.pending.hold(error),
        }
    }
}

impl Relay for HoldError {
    const NAME: &'static str = "HoldErrorExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // One partition may wait for another that has failed, so all of them end.
        let batches = futures::stream::iter([input.execute(partition, task.clone())]).try_flatten();
        let batches = batches.take_until(self.pending.clone().failure()).boxed();
        let held = futures::stream::try_unfold((batches, self.clone(), task), async |(mut batches, own, task)| {
            match batches.try_next().await {
                Ok(Some(batch)) => return Ok(Some((batch, (batches, own, task)))),
                Ok(None) => own.pending.outcome()?,
                Err(error) => {
                    drop(batches);
                    own.fail_if_needed(error, task).await?;
                }
            }
            Ok(None)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), held)))
    }
}

/// Looks for a row that needs a subquery.
#[derive(Clone, Debug)]
pub(crate) struct RaiseError {
    pub(crate) pending: PendingError,
    /// The position of the column that tells.
    pub(crate) flag: usize,
}

impl Relay for RaiseError {
    const NAME: &'static str = "RaiseErrorExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self { pending, flag } = self.clone();
        let checked = input.execute(partition, task)?.map(move |batch| {
            let batch = batch?;
            pending.need_if(batch.column(flag))?;
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), checked)))
    }
}
