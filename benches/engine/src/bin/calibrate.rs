//! Measures the rates of the local cost model on DataFusion's operators, on one thread.
//!
//! Each rate is the difference between two runs that differ in one thing, less what the rates before it explain.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::catalog::MemTable;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use futures::TryStreamExt;
use vaterite_engine_benches::Outcome;
use vaterite_planner::cost::Rates;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MANY: usize = 1 << 21;
const FEW: usize = 1 << 14;
const BATCH_ROWS: usize = 8192;
const RUNS: usize = 5;
/// Keys are spread out, since DataFusion indexes an array with dense ones, and does not hash them.
const KEY_SPACING: i64 = 1009;

/// A table of `rows` with the columns `id` (unique, ascending), `pick` (an id, at random), `few` (one of the first
/// ids, at random) and `small` (below 100).
fn table(rows: usize) -> Outcome<Arc<MemTable>> {
    let mut rng = fastrand::Rng::with_seed(rows as u64);
    let mut batches = Vec::new();
    for start in (0..rows).step_by(BATCH_ROWS) {
        let mut column = |value: &dyn Fn(&mut fastrand::Rng, usize) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(
                (start..rows.min(start + BATCH_ROWS)).map(|row| value(&mut rng, row)),
            ))
        };
        batches.push(RecordBatch::try_from_iter([
            ("id", column(&|_, row| row as i64 * KEY_SPACING)),
            ("pick", column(&|rng, _| rng.i64(0..rows as i64) * KEY_SPACING)),
            ("few", column(&|rng, _| rng.i64(0..FEW as i64) * KEY_SPACING)),
            ("small", column(&|rng, _| rng.i64(0..100))),
        ])?);
    }
    Ok(Arc::new(MemTable::try_new(batches[0].schema(), vec![batches])?))
}

type Wrap = fn(Arc<dyn ExecutionPlan>) -> Outcome<Arc<dyn ExecutionPlan>>;

struct Bench(SessionContext);

impl Bench {
    /// The best nanoseconds of the plan of `sql`, below what `wrap` puts on top.
    async fn time_with(&self, sql: &str, wrap: Wrap) -> Outcome<f64> {
        let mut best = f64::INFINITY;
        for _ in 0..RUNS {
            let plan = wrap(self.0.sql(sql).await?.create_physical_plan().await?)?;
            let start = Instant::now();
            let mut batches = execute_stream(plan, self.0.task_ctx())?;
            while batches.try_next().await?.is_some() {}
            best = best.min(start.elapsed().as_nanos() as f64);
        }
        Ok(best)
    }

    async fn time(&self, sql: &str) -> Outcome<f64> {
        self.time_with(sql, Ok).await
    }

    async fn per_row(&self, sql: &str) -> Outcome<f64> {
        Ok(self.time(sql).await? / MANY as f64)
    }

    async fn set(&self, name: &str, value: &str) -> Outcome {
        Ok(self.0.sql(&format!("SET datafusion.{name} = {value}")).await.map(drop)?)
    }
}

fn repartitioned(input: Arc<dyn ExecutionPlan>) -> Outcome<Arc<dyn ExecutionPlan>> {
    let partitioning = Partitioning::Hash(vec![col("pick", &input.schema())?], 4);
    Ok(Arc::new(RepartitionExec::try_new(input, partitioning)?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let bench = Bench(SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1)));
    for (name, rows) in [("many", MANY), ("mid", FEW), ("tiny", 16), ("one", 1)] {
        bench.0.register_table(name, table(rows)?)?;
    }
    bench.set("optimizer.join_reordering", "false").await?;
    bench.set("optimizer.enable_dynamic_filter_pushdown", "false").await?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("many.parquet").display().to_string();
    bench.time(&format!("COPY many TO '{path}' OPTIONS ('format.compression' 'snappy')")).await?;
    bench.0.register_parquet("stored", &path, ParquetReadOptions::default()).await?;

    let (many, few, mut rates) = (MANY as f64, FEW as f64, Rates::default());
    let doublings = (many / Rates::CACHED_ROWS).log2();
    rates.scan_byte = bench.per_row("SELECT * FROM stored").await? / 32.0;
    rates.term = bench.per_row("SELECT (id + pick) * small - few < id FROM many").await? / 9.0;

    let narrow = bench.time_with("SELECT pick FROM many", repartitioned).await? / many;
    rates.repartition_byte = (bench.time_with("SELECT * FROM many", repartitioned).await? / many - narrow) / 24.0;
    rates.repartition_row = narrow - 8.0 * rates.repartition_byte;

    let probe = bench.per_row("SELECT b.id FROM mid a JOIN many b ON a.id = b.few").await?;
    rates.copy_byte = (bench.per_row("SELECT * FROM mid a JOIN many b ON a.id = b.few").await? - probe) / 56.0;
    rates.probe_row = probe - 16.0 * rates.copy_byte;
    let build = bench.per_row("SELECT b.id FROM many a JOIN one b ON a.id = b.pick").await?;
    let large_probe = bench.per_row("SELECT b.id FROM many a JOIN many b ON a.id = b.pick").await? - build;
    rates.cache_miss = (large_probe - probe) / doublings;
    rates.build_row =
        bench.time("SELECT b.id FROM mid a JOIN one b ON a.id = b.pick").await? / few - 8.0 * rates.copy_byte;

    rates.group_row = bench.per_row("SELECT few, sum(small) FROM many GROUP BY few").await? - 16.0 * rates.copy_byte;
    rates.new_group = bench.time("SELECT id, sum(small) FROM mid GROUP BY id").await? / few
        - rates.group_row
        - 32.0 * rates.copy_byte;
    rates.sort_row =
        (bench.per_row("SELECT pick, small FROM many ORDER BY pick").await? - 16.0 * rates.copy_byte) / many.log2();

    rates.loop_pair = bench.per_row("SELECT b.id FROM tiny a JOIN many b ON a.small > b.small + 100").await? / 16.0;
    rates.loop_batch = bench.time("SELECT b.id FROM mid a JOIN one b ON a.small > b.small + 100").await? / few;

    rates.merge_row = bench.time_with("SELECT id FROM many", merged_with_itself).await? / (2.0 * many);
    println!("Measured: {rates:#.2?}\nIn use: {:#.2?}", Rates::default());
    Ok(())
}

/// The input is in order already, which SQL cannot be told.
fn merged_with_itself(input: Arc<dyn ExecutionPlan>) -> Outcome<Arc<dyn ExecutionPlan>> {
    use datafusion::common::{JoinType, NullEquality};
    use datafusion::physical_plan::joins::SortMergeJoinExec;
    let (key, nulls) = (col("id", &input.schema())?, NullEquality::NullEqualsNothing);
    let (on, order) = (vec![(key.clone(), key)], vec![Default::default()]);
    Ok(Arc::new(SortMergeJoinExec::try_new(input.clone(), input, on, None, JoinType::Inner, order, nulls)?))
}
