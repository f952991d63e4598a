//! Runs SQL through any entry point, and turns a panic or a hang into a failure.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use tokio::runtime::Builder;
use vaterite_datafusion::{AnalyzeOptions, Options, TableEnvironment, VateriteContext, WithVaterite};

/// Enough for any statement on small tables, in a debug build on a busy machine.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// That of a main thread on Linux.
const STACK_SIZE: usize = 8 << 20;

/// A way for SQL to reach Vaterite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryPoint {
    /// A [`TableEnvironment`], as in the command.
    Environment,
    /// A [`SessionContext`] with [`WithVaterite`].
    Session,
    /// The same, through [`VateriteContext::vaterite_sql`].
    VateriteSql,
}

/// Why a statement has no rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// `SessionContext::sql` failed. For a query, that is DataFusion's parser or binder.
    Binder(String),
    /// Any other error, or a fallback to stock planning in an environment.
    Error(String),
    /// A panic, with its message.
    Panic(String),
    /// The statement did not end in time.
    Timeout,
}

impl Failure {
    pub(crate) fn error(cause: impl fmt::Display) -> Self {
        Self::Error(cause.to_string())
    }

    pub(crate) fn panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::Panic(message.unwrap_or_default().to_owned())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Binder(message) | Self::Error(message) => f.write_str(message),
            Self::Panic(message) => write!(f, "a panic: {message}"),
            Self::Timeout => f.write_str("timed out"),
        }
    }
}

impl std::error::Error for Failure {}

/// An entry point with its tables. Clones share them.
#[derive(Clone)]
pub enum Engine {
    /// See [`EntryPoint::Environment`].
    Environment(Arc<TableEnvironment>),
    /// Any session, with Vaterite or without.
    Session(SessionContext),
    /// See [`EntryPoint::VateriteSql`].
    VateriteSql(SessionContext),
}

impl Engine {
    /// An engine without tables. A session also takes DataFusion's settings from `options`.
    pub fn new(entry_point: EntryPoint, options: Options) -> Self {
        let session = |options: Options| {
            let builder = SessionStateBuilder::new_with_default_features().with_config(options.session.clone());
            SessionContext::new_with_state(builder.with_vaterite_options(options).build())
        };
        match entry_point {
            EntryPoint::Environment => Self::Environment(Arc::new(TableEnvironment::new(options))),
            EntryPoint::Session => Self::Session(session(options)),
            EntryPoint::VateriteSql => Self::VateriteSql(session(options)),
        }
    }

    /// Plans further statements with the planner of `options`, which are otherwise those that it was made with.
    ///
    /// # Panics
    ///
    /// If a clone of an environment is alive, as it may be after a time-out.
    pub fn set_planner(&mut self, options: Options) {
        match self {
            Self::Environment(shared) => Arc::get_mut(shared).expect("there is no clone").set_planner(options.planner),
            Self::Session(context) | Self::VateriteSql(context) => {
                let builder = SessionStateBuilder::new_from_existing(context.state());
                *context = SessionContext::new_with_state(builder.with_vaterite_options(options).build());
            }
        }
    }

    /// Runs one statement.
    pub fn run(&self, sql: &str, timeout: Duration) -> Result<Vec<RecordBatch>, Failure> {
        let engine = self.clone();
        let sql = sql.to_owned();
        isolated(timeout, async move || match engine {
            Self::Environment(environment) => {
                let mut results = environment.run_script(&sql).await.map_err(Failure::error)?;
                let Some(result) = results.pop() else { return Ok(Vec::new()) };
                match result.fallback {
                    Some(reason) => Err(Failure::Error(format!("fallback: {reason}"))),
                    None => Ok(result.batches),
                }
            }
            Self::Session(context) => {
                let frame = context.sql(&sql).await.map_err(|error| Failure::Binder(error.to_string()))?;
                frame.collect().await.map_err(Failure::error)
            }
            Self::VateriteSql(context) => {
                context.vaterite_sql(&sql).await.map_err(Failure::error)?.collect().await.map_err(Failure::error)
            }
        })
    }

    /// Analyzes all tables, and plans further statements with their statistics.
    pub fn analyze(&self, options: AnalyzeOptions) -> Result<(), Failure> {
        let engine = self.clone();
        isolated(DEFAULT_TIMEOUT, async move || {
            match engine {
                Self::Environment(environment) => {
                    let statistics = environment.analyze(&options).await.map_err(Failure::error)?;
                    environment.load_statistics(&statistics).await.map_err(Failure::error)?;
                }
                Self::Session(context) | Self::VateriteSql(context) => {
                    let statistics = context.analyze(&options).await.map_err(Failure::error)?;
                    context.load_statistics(&statistics).await.map_err(Failure::error)?;
                }
            }
            Ok(())
        })
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// A thread that runs one job after another, since starting one takes as long as a small query.
struct Worker {
    jobs: Sender<Job>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start() -> Self {
        let (jobs, queue) = channel::<Job>();
        let run = move || queue.into_iter().for_each(|job| job());
        Self {
            jobs,
            thread: thread::Builder::new().stack_size(STACK_SIZE).spawn(run).expect("a thread can be started"),
        }
    }
}

thread_local! {
    static IDLE_WORKER: Cell<Option<Worker>> = const { Cell::new(None) };
}

/// Runs `work` on another thread, in a runtime of its own. A loop that never yields cannot be cancelled, so it is left behind.
fn isolated<T: Send + 'static>(
    timeout: Duration,
    work: impl AsyncFnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let (sender, receiver) = channel();
    let run = move || {
        let runtime = Builder::new_current_thread().enable_time().build().expect("a runtime can be made");
        let outcome = runtime.block_on(async { tokio::time::timeout(timeout, work()).await });
        drop(runtime);
        // Nobody listens after a time-out.
        sender.send(outcome.unwrap_or(Err(Failure::Timeout))).ok();
    };
    let worker = IDLE_WORKER.take().unwrap_or_else(Worker::start);
    worker.jobs.send(Box::new(run)).expect("an idle worker waits for a job");
    match receiver.recv_timeout(timeout) {
        Ok(outcome) => {
            IDLE_WORKER.set(Some(worker));
            outcome
        }
        Err(RecvTimeoutError::Timeout) => Err(Failure::Timeout),
        Err(RecvTimeoutError::Disconnected) => {
            Err(Failure::panic(&*worker.thread.join().expect_err("it sent nothing")))
        }
    }
}
