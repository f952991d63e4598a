//! Running a planned query.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use vaterite_algebra::ChangeKind;
use vaterite_stream::{Changes, StreamExec};

use crate::{Error, Result};

/// A query that is planned, and runs when its rows are asked for.
///
/// One that reads a large CSV file has run already until it was sure of the types of the columns.
pub struct Run {
    pub(crate) plan: Arc<dyn ExecutionPlan>,
    pub(crate) task: Arc<TaskContext>,
    pub(crate) planning: Duration,
    /// How long it has run already. A job has, and its rows only report on that.
    pub(crate) spent: Duration,
    pub(crate) fallback: Option<String>,
    /// The files and folders that it reads.
    pub(crate) paths: Vec<PathBuf>,
    /// What to add to an error about text.
    pub(crate) remark: Option<String>,
    /// Its rows, if it has been started. The lock only lets it be shared.
    pub(crate) started: Mutex<Option<BoxStream<'static, Result<RecordBatch>>>>,
}

/// The rows of a query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueryResult {
    /// The columns.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
    /// The time from SQL text to DataFusion's executable plan.
    pub planning: Duration,
    /// The time from there to the last row.
    pub execution: Duration,
    /// Why the query was left to stock planning, if it was.
    pub fallback: Option<String>,
}

/// Rows, each with what it does to the result so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangeBatch {
    /// One for each row.
    pub kinds: Vec<ChangeKind>,
    /// The rows.
    pub rows: RecordBatch,
}

impl QueryResult {
    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

impl Run {
    pub(crate) fn new(plan: Arc<dyn ExecutionPlan>, task: Arc<TaskContext>, planning: Duration) -> Self {
        let started = Mutex::new(None);
        Self { plan, task, planning, spent: Duration::ZERO, fallback: None, paths: Vec::new(), remark: None, started }
    }

    /// The columns of the result.
    pub fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    /// The operators that DataFusion runs.
    pub fn physical_plan(&self) -> &Arc<dyn ExecutionPlan> {
        &self.plan
    }

    /// Why the query was left to stock planning, if it was.
    pub fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    /// Whether it was planned as a stream, so that its [`changes`](Self::changes) are what there is to see.
    pub fn is_stream(&self) -> bool {
        self.plan.is::<StreamExec>()
    }

    /// Runs the query, and yields its changes as they happen. A batch query only inserts.
    ///
    /// After each item, the changes of a stream add up to the answer over the input that it has read.
    pub fn changes(self) -> Result<impl Stream<Item = Result<ChangeBatch>> + Send + Unpin> {
        let schema = self.schema();
        let changes = match self.plan.downcast_ref::<StreamExec>() {
            Some(sink) => sink.changes(&self.task)?.map_err(self.blame()).boxed(),
            None => self.start()?.map_ok(|rows| Changes::inserts(&rows)).boxed(),
        };
        let batch = move |changes: Changes| Ok(ChangeBatch { rows: changes.rows(&schema)?, kinds: changes.kinds });
        Ok(changes.map(move |changes| changes.and_then(&batch)))
    }

    /// Runs the query, and yields its rows as they come.
    ///
    /// A stream that may take rows back yields what its changes add up to, in no order, once its input has ended.
    pub fn stream(self) -> Result<impl Stream<Item = Result<RecordBatch>> + Send + Unpin> {
        self.start()
    }

    pub(crate) fn start(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let anew = || Ok(execute_stream(self.plan.clone(), self.task.clone())?.map_err(self.blame()).boxed());
        self.started.lock().take().map_or_else(anew, Ok)
    }

    fn blame(&self) -> impl Fn(DataFusionError) -> Error + use<> {
        let paths = self.paths.clone();
        let remark = self.remark.clone();
        move |error| blame_files(error, &paths).about_text(|| remark.clone())
    }

    /// Runs the query to its end.
    pub async fn collect(self) -> Result<QueryResult> {
        let start = Instant::now();
        let spent = self.spent;
        let schema = self.schema();
        let planning = self.planning;
        let fallback = self.fallback.clone();
        let batches = self.stream()?.try_collect().await?;
        Ok(QueryResult { schema, batches, planning, execution: spent + start.elapsed(), fallback })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("plan", &self.plan).field("fallback", &self.fallback).finish_non_exhaustive()
    }
}

/// DataFusion's readers do not say which file they failed on.
pub(crate) fn blame_files(error: DataFusionError, paths: &[PathBuf]) -> Error {
    let is_from_a_reader = match error.find_root() {
        DataFusionError::ParquetError(_) => true,
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::CsvError(_) | ArrowError::ParquetError(_) => true,
            ArrowError::ParseError(message) => message.contains(" at line "),
            _ => false,
        },
        _ => false,
    };
    match paths {
        [only] if is_from_a_reader => Error::file(only, Error::from(error)),
        [_, ..] if is_from_a_reader => {
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            let message = format!("cannot read one of {}: {}", paths.join(", "), Error::from(error));
            DataFusionError::Execution(message).into()
        }
        _ => error.into(),
    }
}
