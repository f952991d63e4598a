//! Streams that a test feeds batch by batch. A job is through when its runtime is idle.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::BoxStream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use vaterite_algebra::ChangeKind;
use vaterite_datafusion::{ChangeBatch, Error, Explanation, Options, Statement, TableEnvironment};

use crate::{rows_of, succeed};

/// An environment on one thread, some of whose tables are streams.
pub struct Live {
    /// What is tested.
    pub environment: TableEnvironment,
    runtime: Runtime,
    idle: Arc<Notify>,
    taps: HashMap<String, Arc<Tap>>,
}

/// A source, with the way into the job that reads it.
#[derive(Debug)]
struct Tap {
    schema: SchemaRef,
    sender: Mutex<Option<UnboundedSender<RecordBatch>>>,
}

impl Tap {
    fn sender(&self) -> std::sync::MutexGuard<'_, Option<UnboundedSender<RecordBatch>>> {
        self.sender.lock().expect("no holder panics")
    }

    fn batch(&self, rows: &[impl AsRef<str>]) -> RecordBatch {
        let column = |(position, field): (usize, &Arc<datafusion::arrow::datatypes::Field>)| {
            let literals = rows.iter().map(|row| row.as_ref().split(", ").nth(position).expect("the row is whole"));
            let text: StringArray = literals.map(|it| (it != "NULL").then(|| it.trim_matches('\''))).collect();
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(&text, field.data_type(), &strict).expect("the literals fit")
        };
        let columns = self.schema.fields().iter().enumerate().map(column).collect();
        RecordBatch::try_new(self.schema.clone(), columns).expect("the rows fit")
    }
}

impl PartitionStream for Tap {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (sender, batches) = unbounded();
        assert!(self.sender().replace(sender).is_none(), "a job has opened one source twice");
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.map(Ok)))
    }
}

impl Live {
    /// An environment after `setup`.
    #[track_caller]
    pub fn new(options: Options, setup: &str) -> Self {
        let idle = Arc::new(Notify::new());
        let notified = idle.clone();
        let runtime =
            Builder::new_current_thread().enable_time().on_thread_park(move || notified.notify_waiters()).build();
        let runtime = runtime.expect("a runtime can be made");
        let live = Self { environment: TableEnvironment::new(options), runtime, idle, taps: HashMap::new() };
        succeed(live.wait(live.environment.run_script(setup)), setup);
        live
    }

    /// Waits for `future`.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Lets timers and dropped tasks run.
    pub fn pause(&self) {
        self.wait(async { tokio::time::sleep(std::time::Duration::from_millis(5)).await });
    }

    /// Replaces a table by an unbounded provider with its columns. `addition` is what `ALTER TABLE` then adds, if anything.
    #[track_caller]
    pub fn make_stream(&mut self, name: &str, addition: &str) {
        let schema = succeed(self.wait(self.environment.table(name)), name).schema();
        succeed(self.wait(self.environment.run_script(&format!("DROP TABLE {name}"))), name);
        let tap = Arc::new(Tap { schema: schema.clone(), sender: Mutex::default() });
        let provider = StreamingTable::try_new(schema, vec![tap.clone()]).expect("it has that schema");
        succeed(self.environment.register_provider(name, Arc::new(provider.with_infinite_table(true))), name);
        self.taps.insert(name.to_owned(), tap);
        if !addition.is_empty() {
            succeed(self.wait(self.environment.run_script(&format!("ALTER TABLE {name} ADD {addition}"))), addition);
        }
    }

    /// The plan of a query or a job, or why there is none.
    pub fn explain(&self, sql: &str) -> Result<Explanation, Error> {
        Ok(self.wait(self.environment.explain_script(sql))?.remove(0))
    }

    /// Starts a query.
    #[track_caller]
    pub fn start(&self, sql: &str) -> Job<'_> {
        succeed(self.try_start(sql), sql)
    }

    /// Starts a query, unless it is refused.
    pub fn try_start(&self, sql: &str) -> Result<Job<'_>, Error> {
        self.close_taps();
        let start = async { self.environment.run(&Statement::split(sql)[0]).await?.expect("it is a query").changes() };
        Ok(Job { live: self, changes: Some(self.wait(start)?.boxed()), rows: Vec::new(), has_begun: false })
    }

    fn close_taps(&self) {
        self.taps.values().for_each(|tap| *tap.sender() = None);
    }
}

/// A running query. It checks that nothing is taken back that is not there, and that `-U` and `+U` come in pairs.
pub struct Job<'a> {
    live: &'a Live,
    /// Until they end.
    changes: Option<BoxStream<'static, Result<ChangeBatch, Error>>>,
    rows: Vec<String>,
    has_begun: bool,
}

impl Job<'_> {
    /// Feeds one batch, and gives the changes that it causes. A row is its literals, with commas between them.
    #[track_caller]
    pub fn feed(&mut self, table: &str, rows: &[&str]) -> Vec<String> {
        self.try_feed(table, rows).expect("the job runs")
    }

    /// Likewise, or why the job has failed.
    pub fn try_feed(&mut self, table: &str, rows: &[impl AsRef<str>]) -> Result<Vec<String>, String> {
        let (mut changes, tap) = (self.settle()?, &self.live.taps[table]);
        self.has_begun |= tap.sender().as_ref().is_some_and(|sender| sender.unbounded_send(tap.batch(rows)).is_ok());
        changes.extend(self.settle()?);
        Ok(changes)
    }

    /// Ends all input, and gives the last changes.
    pub fn try_end(&mut self) -> Result<Vec<String>, String> {
        let mut changes = self.settle()?;
        self.live.close_taps();
        changes.extend(self.settle()?);
        if self.has_ended() { Ok(changes) } else { Err("it did not end".to_owned()) }
    }

    /// Runs until it has ended or has changes, however long that takes.
    pub fn wait(&mut self) -> Vec<String> {
        loop {
            match self.settle().expect("the job runs") {
                changes if changes.is_empty() && !self.has_ended() => self.live.pause(),
                changes => return changes,
            }
        }
    }

    /// Whether it has read a batch.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Whether its changes have ended.
    pub fn has_ended(&self) -> bool {
        self.changes.is_none()
    }

    /// What its changes add up to, sorted as text.
    pub fn rows(&self) -> Vec<String> {
        let mut rows = self.rows.clone();
        rows.sort();
        rows
    }

    /// Runs until nothing is left to do, and gives the changes, as in `+I 1 3`.
    pub fn settle(&mut self) -> Result<Vec<String>, String> {
        let mut shown = Vec::new();
        while let Some(changes) = &mut self.changes {
            let next = self.live.wait(async {
                tokio::select! {
                    biased;
                    next = changes.next() => Some(next),
                    () = self.live.idle.notified() => None,
                }
            });
            match next {
                None => break,
                Some(None) => self.changes = None,
                Some(Some(batch)) => shown.extend(self.apply(&batch.map_err(|error| error.to_string())?)?),
            }
        }
        Ok(shown)
    }

    fn apply(&mut self, batch: &ChangeBatch) -> Result<Vec<String>, String> {
        let rows = rows_of(&batch.rows);
        let shown: Vec<_> = batch.kinds.iter().zip(&rows).map(|(kind, row)| format!("{kind} {row}")).collect();
        let mut previous = ChangeKind::Insert;
        for (&kind, row) in batch.kinds.iter().zip(rows) {
            if (std::mem::replace(&mut previous, kind) == ChangeKind::UpdateBefore) != (kind == ChangeKind::UpdateAfter)
            {
                return Err(format!("half an update in {shown:?}"));
            }
            match self.rows.iter().position(|known| *known == row) {
                _ if !kind.retracts() => self.rows.push(row),
                Some(position) => _ = self.rows.swap_remove(position),
                None => return Err(format!("a row is taken back that is not there in {shown:?}")),
            }
        }
        if previous == ChangeKind::UpdateBefore { Err(format!("half an update in {shown:?}")) } else { Ok(shown) }
    }
}
