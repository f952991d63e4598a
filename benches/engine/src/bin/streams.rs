//! Streams: calc by generated code and by kernels, a grouped sum beside the batch query, and the memory of windows.

use std::hint::black_box;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, TimestampMillisecondArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::DFSchema;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionContext;
use fastrand::Rng;
use futures::TryStreamExt;
use vaterite_datafusion::{Mode, Options, TableEnvironment};
use vaterite_engine_benches::{Outcome, run_main};
use vaterite_stream::{Calc, Changes, Evaluation};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 7;
const BATCH_ROWS: usize = 8192;

/// A filter, and what is output.
const CALCS: [(Option<&str>, &[&str]); 4] = [
    (None, &["a * b + 7", "x * 1.5"]),
    (Some("a < 50"), &["a", "b"]),
    (Some("a < 50 AND x > 0.1"), &["a * b + 7", "x * 1.5 - x / 3.0"]),
    (Some("a < 98"), &["CASE WHEN b > 50 THEN a + b ELSE a - b END"]),
];

fn main() -> Outcome<ExitCode> {
    run_main(|| async {
        if let Some(rows) = std::env::args().nth(1) {
            return windowed_count(rows.parse()?).await.map(|()| ExitCode::SUCCESS);
        }
        calcs()?;
        grouped_sum().await?;
        // A process for each, as its peak memory never falls.
        for rows in [10_000_000, 100_000_000] {
            Command::new(std::env::current_exe()?).arg(rows.to_string()).status()?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn calcs() -> Outcome {
    let (mut rng, context) = (Rng::with_seed(1), SessionContext::new());
    let mut integers =
        || Arc::new((0..BATCH_ROWS).map(|_| Some(rng.i64(0..105)).filter(|&it| it < 100)).collect::<Int64Array>());
    let (a, b): (ArrayRef, ArrayRef) = (integers(), integers());
    let x = Arc::new(Float64Array::from_iter_values((0..BATCH_ROWS).map(|_| rng.f64())));
    let rows = RecordBatch::try_from_iter([("a", a), ("b", b), ("x", x)])?;
    let schema = DFSchema::try_from(rows.schema())?;
    let physical = |sql: &str| context.create_physical_expr(context.parse_sql_expr(sql, &schema)?, &schema);
    for (predicate, outputs) in CALCS {
        println!("{}; {}", predicate.unwrap_or("no filter"), outputs.join(", "));
        let outputs = outputs.iter().map(|output| physical(output)).collect::<Result<_, _>>()?;
        let calc = Calc::new(rows.schema(), predicate.map(physical).transpose()?, outputs);
        for size in [1, 64, 256, 1024, 4096, BATCH_ROWS] {
            let batches: Vec<_> =
                (0..BATCH_ROWS / size).map(|at| Changes::inserts(&rows.slice(at * size, size))).collect();
            let mut best = [f64::INFINITY; 2];
            for _ in 0..ROUNDS {
                for (evaluation, best) in [Evaluation::Generated, Evaluation::Kernels].into_iter().zip(&mut best) {
                    let (start, mut count) = (Instant::now(), 0);
                    while start.elapsed() < Duration::from_millis(30) {
                        batches
                            .iter()
                            .try_for_each(|it| calc.apply(it.clone(), evaluation).map(|out| drop(black_box(out))))?;
                        count += batches.len();
                    }
                    *best = best.min(start.elapsed().as_nanos() as f64 / count as f64);
                }
            }
            let [generated, kernels] = best;
            println!(
                "  {size:>5} rows: generated {generated:>7.0} ns, kernels {kernels:>7.0} ns: {:.2}x",
                kernels / generated
            );
        }
    }
    Ok(())
}

/// The keys come in random order, so nearly every row updates its group, and is emitted twice.
async fn grouped_sum() -> Outcome {
    let (rows, mut rng) = (10_000_000, Rng::with_seed(2));
    let batch = |first: usize| {
        let mut column =
            |end| Arc::new(Int64Array::from_iter_values((first..rows).take(BATCH_ROWS).map(|_| rng.i64(0..end)))) as _;
        RecordBatch::try_from_iter([("k", column(100_000)), ("v", column(1000))])
    };
    let batches = (0..rows).step_by(BATCH_ROWS).map(batch).collect::<Result<Vec<_>, _>>()?;
    let environments =
        [Mode::Batch, Mode::Stream].map(|mode| TableEnvironment::new(Options::default().with_mode(mode)));
    environments.iter().try_for_each(|it| it.register_batches("t", batches[0].schema(), batches.clone()))?;
    let mut best = [(f64::INFINITY, 0); 2];
    for _ in 0..ROUNDS {
        for (environment, best) in environments.iter().zip(&mut best) {
            let start = Instant::now();
            let changes = environment.sql("SELECT k, sum(v) FROM t GROUP BY k").await?.run().await?.changes()?;
            let count = changes.try_fold(0, async |count, changes| Ok(count + changes.kinds.len())).await?;
            *best = (best.0.min(start.elapsed().as_secs_f64()), count);
        }
    }
    let [(batch, groups), (stream, changes)] = best;
    println!(
        "Grouped sum: batch {batch:.3} s ({groups} rows), stream {stream:.3} s ({changes} changes): {:.2}x",
        stream / batch
    );
    Ok(())
}

/// So many events, one each millisecond and up to a second out of order, for 10,000 keys.
#[derive(Debug)]
struct Events(usize, SchemaRef);

fn events(first: usize) -> RecordBatch {
    let mut rng = Rng::with_seed(first as u64);
    let at =
        TimestampMillisecondArray::from_iter_values((first..).take(BATCH_ROWS).map(|it| it as i64 + rng.i64(0..1000)));
    let k = Int64Array::from_iter_values((0..BATCH_ROWS).map(|_| rng.i64(0..10_000)));
    RecordBatch::try_from_iter([("at", Arc::new(at) as ArrayRef), ("k", Arc::new(k))]).expect("both are as long")
}

impl PartitionStream for Events {
    fn schema(&self) -> &SchemaRef {
        &self.1
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = (0..self.0).step_by(BATCH_ROWS).map(|first| Ok(events(first)));
        Box::pin(RecordBatchStreamAdapter::new(self.1.clone(), futures::stream::iter(batches)))
    }
}

async fn windowed_count(rows: usize) -> Outcome {
    let (runtime, schema) = (Arc::new(RuntimeEnv::default()), events(0).schema());
    let environment = TableEnvironment::new(Options::default().with_runtime(runtime.clone()));
    let source = StreamingTable::try_new(schema.clone(), vec![Arc::new(Events(rows, schema))])?;
    environment.register_provider("t", Arc::new(source.with_infinite_table(true)))?;
    environment.run_script("ALTER TABLE t ADD WATERMARK FOR at AS at - INTERVAL '1' SECOND").await?;
    let (sql, start) = ("SELECT k, count(*) FROM t GROUP BY TUMBLE(at, INTERVAL '1' MINUTE), k", Instant::now());
    let changes = environment.sql(sql).await?.run().await?.changes()?;
    let state = changes.try_fold(0, async |most, _| Ok(runtime.memory_pool.reserved().max(most))).await?;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map_or("unknown", str::trim);
    println!("Windowed count of {rows} rows in {:.1?}: state {} kB, process {peak}", start.elapsed(), state >> 10);
    Ok(())
}
