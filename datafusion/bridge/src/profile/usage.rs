//! The time, memory and spills of a node's operators.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::metrics::MetricsSet;
use parking_lot::Mutex;

use crate::operators::copy_of;

/// What the operators of one node took, without those of its inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The time that they worked, summed over all threads. Waiting does not count.
    pub elapsed: Duration,
    /// The most bytes that they held in DataFusion's memory pool at once.
    pub peak_bytes: u64,
    /// The bytes that they wrote to temporary files.
    pub spilled_bytes: u64,
}

/// Measures the operators of one node.
#[derive(Debug, Default)]
pub(super) struct Meter {
    operators: Mutex<Vec<Arc<OperatorMeter>>>,
    held_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

/// Measures one operator.
#[derive(Debug, Default)]
pub(super) struct OperatorMeter {
    polled: Mutex<Duration>,
    /// Handles on the operator's own metrics, which outlive it.
    metrics: Mutex<MetricsSet>,
}

thread_local! {
    /// The time of the measured calls within the one that is under way on this thread.
    static NESTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

impl OperatorMeter {
    /// Runs `work`, and takes its time less that of the measured calls within it.
    pub(super) fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let earlier = NESTED.take();
        let start = Instant::now();
        let result = work();
        let total = start.elapsed();
        *self.polled.lock() += total.saturating_sub(NESTED.replace(earlier + total));
        result
    }

    pub(super) fn set_metrics(&self, metrics: Option<MetricsSet>) {
        *self.metrics.lock() = metrics.unwrap_or_default();
    }

    /// Polling misses the tasks that an operator spawns, and its own metrics miss what it does not time.
    fn elapsed(&self) -> Duration {
        let metrics = self.metrics.lock();
        let repartitioning = metrics.sum_by_name("repartition_time").map_or(0, |time| time.as_usize());
        let reported = Duration::from_nanos((metrics.elapsed_compute().unwrap_or(0) + repartitioning) as u64);
        reported.max(*self.polled.lock())
    }
}

impl Meter {
    pub(super) fn add_operator(&self) -> Arc<OperatorMeter> {
        let operator = Arc::new(OperatorMeter::default());
        self.operators.lock().push(operator.clone());
        operator
    }

    /// `task`, with a memory pool that charges to this node.
    pub(super) fn charged(self: &Arc<Self>, task: &TaskContext) -> Arc<TaskContext> {
        let mut runtime = RuntimeEnv::clone(&task.runtime_env());
        // An input is handed the context of its reader, whose node must not be charged too.
        let pool = runtime.memory_pool.downcast_ref::<ChargingPool>().map_or(&runtime.memory_pool, |it| &it.pool);
        runtime.memory_pool = Arc::new(ChargingPool { pool: pool.clone(), meter: self.clone() });
        Arc::new(copy_of(task).with_runtime(Arc::new(runtime)))
    }

    pub(super) fn usage(&self) -> Usage {
        let operators = self.operators.lock();
        let spilled = operators.iter().filter_map(|operator| operator.metrics.lock().spilled_bytes());
        Usage {
            elapsed: operators.iter().map(|operator| operator.elapsed()).sum(),
            peak_bytes: self.peak_bytes.load(Ordering::Relaxed) as u64,
            spilled_bytes: spilled.sum::<usize>() as u64,
        }
    }

    fn hold(&self, bytes: usize) {
        let held = self.held_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        self.peak_bytes.fetch_max(held, Ordering::Relaxed);
    }
}

/// The session's pool, as one node sees it.
#[derive(Debug)]
struct ChargingPool {
    pool: Arc<dyn MemoryPool>,
    meter: Arc<Meter>,
}

impl fmt::Display for ChargingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.pool, f)
    }
}

impl MemoryPool for ChargingPool {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
        self.meter.hold(bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
        self.meter.held_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.pool.try_grow(reservation, bytes).inspect(|()| self.meter.hold(bytes))
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}
