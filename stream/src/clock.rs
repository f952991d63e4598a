//! Reads the sources of a job, and starts each round.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use vaterite_algebra::ChangeKinds;

use crate::changes::Changes;
use crate::exchange::{Outlets, received};
use crate::exec::{Behavior, Rounds, StreamExec};
use crate::feed::{EventTime, Feed};
use crate::idle;
use crate::time::Time;

/// While no source has rows, processing time still closes windows this often.
const TICK: Duration = Duration::from_millis(50);

/// What a running job shares with its owner.
#[derive(Clone, Debug)]
pub struct Control {
    /// How long the state of a key outlives its last change, if not for ever. Windows and interval joins ignore it.
    pub time_to_live: Option<Duration>,
    /// How long a source may be silent before it follows the watermark of the others, if not for ever.
    pub idle_time: Option<Duration>,
    /// When this changes, the job stops reading, and ends once the rows that it has read are through.
    pub stop: watch::Receiver<()>,
    /// The rows that have been dropped for coming behind the watermark.
    pub late_rows: Arc<AtomicU64>,
    /// Larger batches of a source are cut.
    pub rows_per_round: usize,
}

impl Control {
    pub(crate) fn count_late(&self, rows: usize) {
        if rows > 0 && self.late_rows.fetch_add(rows as u64, Ordering::Relaxed) == 0 {
            tracing::warn!("a row came behind the watermark, and is dropped");
        }
    }
}

/// The sources of one job. It starts to read them when the first of the job's sinks is executed.
pub struct Clock {
    control: Control,
    phase: Mutex<Phase>,
}

enum Phase {
    Building {
        sources: Vec<Source>,
        ticks: bool,
    },
    /// The partitions of each source, until they are taken.
    Started(Vec<Option<Vec<Rounds>>>),
}

struct Source {
    name: Arc<str>,
    plan: Arc<dyn ExecutionPlan>,
    reading: Reading,
    partitions: usize,
}

#[derive(Clone, Copy)]
enum Reading {
    /// All rows come in the first round.
    Table,
    Stream(Option<EventTime>),
}

/// Where an operator gets the rounds of one source.
pub(crate) struct Port {
    clock: Arc<Clock>,
    source: usize,
    pub(crate) is_unbounded: bool,
}

impl Clock {
    /// A clock without sources.
    pub fn new(control: Control) -> Arc<Self> {
        let ticks = control.time_to_live.is_some();
        Arc::new(Self { control, phase: Mutex::new(Phase::Building { sources: Vec::new(), ticks }) })
    }

    /// What its job shares with its owner.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Reads `plan` batch by batch, and deals the batches out to so many partitions in turn.
    ///
    /// The partitions of a bounded plan are read one after the other. Those of an unbounded one are read side by
    /// side, and the lowest of their watermarks counts.
    pub fn stream(
        self: &Arc<Self>,
        name: Arc<str>,
        plan: Arc<dyn ExecutionPlan>,
        schema: SchemaRef,
        time: Option<EventTime>,
        partitions: usize,
    ) -> Arc<StreamExec> {
        let source = Source { name, plan, reading: Reading::Stream(time), partitions: partitions.max(1) };
        self.add("StreamScan", schema, source)
    }

    /// Reads all of `plan`, before any stream.
    pub fn table(self: &Arc<Self>, plan: Arc<dyn ExecutionPlan>, schema: SchemaRef) -> Arc<StreamExec> {
        self.add("StreamTable", schema, Source { name: Arc::default(), plan, reading: Reading::Table, partitions: 1 })
    }

    /// Starts rounds without rows too, for operators that follow processing time.
    pub(crate) fn keep_ticking(&self) {
        if let Phase::Building { ticks, .. } = &mut *self.phase.lock() {
            *ticks = true;
        }
    }

    fn add(self: &Arc<Self>, name: &'static str, schema: SchemaRef, source: Source) -> Arc<StreamExec> {
        let (shape, is_unbounded) = ((schema, source.partitions), source.plan.boundedness().is_unbounded());
        let source = match &mut *self.phase.lock() {
            Phase::Building { sources, .. } => {
                sources.push(source);
                sources.len() - 1
            }
            Phase::Started(taken) => taken.len(),
        };
        let port = Port { clock: self.clone(), source, is_unbounded };
        StreamExec::new(name, Vec::new(), shape, ChangeKinds::INSERTS, Behavior::Source(port))
    }
}

impl Port {
    pub(crate) fn open(&self, context: &Arc<TaskContext>) -> Result<Vec<Rounds>> {
        let mut phase = self.clock.phase.lock();
        if let Phase::Building { sources, ticks } = &mut *phase {
            let widths: Vec<usize> = sources.iter().map(|source| source.partitions).collect();
            let (outlets, inlets) = Outlets::new(widths.iter().sum());
            let (sources, ticks, control) = (std::mem::take(sources), *ticks, self.clock.control.clone());
            let task = Arc::new(outlets.spawn(|outlets| run(sources, ticks, control, context.clone(), outlets)));
            let mut inlets = inlets.into_iter().map(|inlet| received(inlet, task.clone()));
            *phase =
                Phase::Started(widths.into_iter().map(|width| Some(inlets.by_ref().take(width).collect())).collect());
        }
        let Phase::Started(sources) = &mut *phase else { unreachable!("it was started just above") };
        sources
            .get_mut(self.source)
            .and_then(Option::take)
            .ok_or_else(|| exec_datafusion_err!("the job has started already"))
    }
}

async fn run(
    sources: Vec<Source>,
    ticks: bool,
    Control { mut stop, rows_per_round, idle_time, .. }: Control,
    context: Arc<TaskContext>,
    outlets: Arc<Outlets>,
) -> Result<()> {
    let is_replay = sources.iter().all(|source| !source.plan.boundedness().is_unbounded());
    let (mut feeds, mut pending) = (Vec::new(), Vec::new());
    for (number, source) in sources.iter().enumerate() {
        pending.push(match source.reading {
            Reading::Table => Changes::concatenated(
                collect(source.plan.clone(), context.clone()).await?.iter().map(Changes::inserts),
            )?,
            Reading::Stream(time) => {
                feeds.extend(feeds_of(number, &source.plan, time, rows_per_round, &context)?);
                Changes::default()
            }
        });
    }
    let (mut clock, mut turns, mut is_stopping) = (Time::START, vec![0; sources.len()], false);
    // Only the silence of one feed beside another has to be noticed.
    let may_lag = !is_replay && feeds.iter().filter(|feed| feed.has_event_time()).count() > 1;
    let ticks = ticks || may_lag;
    loop {
        // An owner that is gone has not asked to stop.
        let stopped = async {
            if stop.changed().await.is_err() {
                std::future::pending().await
            }
        };
        let arrived = tokio::select! {
            biased;
            () = stopped, if !is_stopping => {
                is_stopping = true;
                feeds.iter_mut().for_each(Feed::stop);
                continue;
            }
            arrived = poll_fn(|context| next_batch(&mut feeds, is_replay, context)) => arrived?,
            // A batch that has been asked for gets this long to come.
            () = async { tokio::time::sleep(TICK).await }, if ticks || is_stopping => match is_stopping {
                true => return Ok(()),
                false => None,
            },
        };
        if let Some((source, batch)) = arrived {
            (pending[source], turns[source]) = (Changes::inserts(&batch), turns[source] + 1);
        }
        if may_lag {
            idle::catch_up(&mut feeds, idle_time, |source| &sources[source].name);
        }
        clock = Time::now().max(clock.shifted(1));
        let (mut first, mut is_heard) = (0, false);
        for (number, source) in sources.iter().enumerate() {
            let mut parts = vec![Changes::default(); source.partitions];
            parts[turns[number] % source.partitions] = std::mem::take(&mut pending[number]);
            let watermark = feeds.iter().filter(|feed| feed.source == number).map(|feed| feed.watermark).min();
            is_heard |= outlets.send(first, parts, watermark.unwrap_or(Time::END), clock).await;
            first += source.partitions;
        }
        if !is_heard || feeds.iter().all(Feed::has_ended) {
            return Ok(());
        }
    }
}

fn feeds_of(
    source: usize,
    plan: &Arc<dyn ExecutionPlan>,
    time: Option<EventTime>,
    most_rows: usize,
    context: &Arc<TaskContext>,
) -> Result<Vec<Feed>> {
    let partitions = 0..plan.output_partitioning().partition_count();
    let (is_unbounded, plan, context) = (plan.boundedness().is_unbounded(), plan.clone(), context.clone());
    let partitions = partitions.map(move |partition| plan.execute(partition, context.clone()));
    match is_unbounded {
        true => partitions.map(|batches| Ok(Feed::new(source, batches?.boxed(), time, most_rows))).collect(),
        false => Ok(vec![Feed::new(source, futures::stream::iter(partitions).try_flatten().boxed(), time, most_rows)]),
    }
}

/// The next batch with its source, or `None` if a feed has just ended.
///
/// The feed with the lowest watermark goes first, which keeps state small, and equal ones take turns. A replay waits
/// for that feed, so that it comes out the same each time.
fn next_batch(
    feeds: &mut [Feed],
    is_replay: bool,
    context: &mut Context<'_>,
) -> Poll<Result<Option<(usize, RecordBatch)>>> {
    feeds.sort_by_key(|feed| feed.watermark);
    let open = feeds.iter().take_while(|feed| !feed.has_ended()).count();
    for position in 0..if is_replay { open.min(1) } else { open } {
        if let Poll::Ready(batch) = feeds[position].poll(context)? {
            let source = feeds[position].source;
            feeds[position..].rotate_left(1);
            return Poll::Ready(Ok(batch.map(|batch| (source, batch))));
        }
    }
    if open == 0 { Poll::Ready(Ok(None)) } else { Poll::Pending }
}
