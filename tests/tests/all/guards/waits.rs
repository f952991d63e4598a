//! No partition waits for another for ever. `docs/guards.md` lists the places where one waits.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Partitioning, col};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect};
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use vaterite_tests::engine::{DEFAULT_TIMEOUT, Engine, Failure};

use super::{Engines, STUCK_AFTER, answer, context_of, four_partitions, limited_to};

async fn plan_of(context: &SessionContext, sql: &str) -> Arc<dyn ExecutionPlan> {
    context.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

/// The rows of a query whose partitions are read one after another, unless that takes longer than `limit`.
fn rows_in_turn(engine: &Engine, sql: &str, limit: Duration) -> Option<usize> {
    let context = context_of(engine);
    let count = async {
        let plan = plan_of(context, sql).await;
        let mut rows = 0;
        for partition in 0..plan.output_partitioning().partition_count() {
            let batches: Vec<_> = plan.execute(partition, context.task_ctx())?.try_collect().await?;
            rows += batches.iter().map(|batch| batch.num_rows()).sum::<usize>();
        }
        Result::<_>::Ok(rows)
    };
    Runtime::new().unwrap().block_on(async { timeout(limit, count).await }).ok().map(Result::unwrap)
}

#[test]
fn join_filter_wait() {
    let db = Engines::new();
    db.four_files("big", "value AS id, value % 1000 AS k", 4000);
    db.parquet("small", ["SELECT value AS k FROM range(10)"]);
    let sql = "SELECT id FROM small JOIN big ON small.k = big.k";
    assert_eq!(rows_in_turn(&db.session, sql, DEFAULT_TIMEOUT), Some(40));
    assert_eq!(rows_in_turn(&db.stock, sql, STUCK_AFTER), None, "stock is right");
}

#[test]
fn join_limit() {
    let db = Engines::with(four_partitions().with_batch_size(16), Arc::default());
    db.execute("CREATE TABLE t (k BIGINT) AS VALUES (1), (2)");
    let sql = "WITH RECURSIVE r (n) AS (SELECT 5 UNION ALL SELECT n FROM r) \
               SELECT n FROM (SELECT k FROM t WHERE k > 9) t RIGHT ANTI JOIN r ON k = n LIMIT 2";
    db.check(sql, &["5", "5"]);
    assert_eq!(db.stock.run(sql, STUCK_AFTER).err(), Some(Failure::Timeout), "stock is right");
}

#[test]
fn exchange_spill() {
    // Two inputs have to spill at the same moment, so this takes some tries.
    const TRIES: usize = 200;
    let db = Engines::with(four_partitions().with_batch_size(16), limited_to(1));
    db.four_files("t", "value AS id", 2000);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
    let ends = |engine: &Engine, limit| {
        let context = context_of(engine);
        let run = async {
            let rows = context.table("t").await.unwrap();
            let by_id = Partitioning::Hash(vec![col("id")], 1);
            let plan = rows.repartition(by_id).unwrap().create_physical_plan().await.unwrap();
            timeout(limit, collect(plan, context.task_ctx())).await
        };
        let batches = runtime.block_on(run).ok().map(Result::unwrap);
        batches.inspect(|it| assert_eq!(it.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2000)).is_some()
    };
    assert!((0..TRIES / 10).all(|_| ends(&db.session, DEFAULT_TIMEOUT)));
    // Without rules, which would drop an exchange that nothing needs.
    let stock = SessionStateBuilder::new_from_existing(context_of(&db.stock).state());
    let stock = Engine::Session(stock.with_physical_optimizer_rules(Vec::new()).build().into());
    let has_threads = std::thread::available_parallelism().is_ok_and(|count| count.get() > 1);
    assert!(!has_threads || (0..TRIES).any(|_| !ends(&stock, STUCK_AFTER)), "stock is right");
}

/// Operators whose partitions depend on each other, each with a column `k` that holds 7 once.
const INNER: &[&str] = &[
    // A collected join with a runtime filter.
    "SELECT b.k FROM (SELECT /*+ ROWS(100000000) */ k FROM big GROUP BY k) b JOIN small s ON s.k = b.k",
    // A partitioned one.
    "SELECT b.k FROM (SELECT /*+ ROWS(100000000) */ k FROM big GROUP BY k) b \
     JOIN (SELECT /*+ ROWS(50000000) */ k FROM small) s ON s.k = b.k",
    // The last partition yields the loaded rows.
    "SELECT k FROM small WHERE k NOT IN (SELECT nullif(id, -1) + 8 FROM big)",
    "SELECT s.k FROM small s LEFT JOIN big b ON b.id < s.k - 1000",
    // A spool, a scalar subquery and a merge.
    "WITH g AS (SELECT k, count(*) AS n FROM big GROUP BY k) SELECT a.k FROM g a JOIN g b ON a.k = b.k + b.n - 4",
    "SELECT id AS k FROM big WHERE id < (SELECT max(k) FROM small)",
    "SELECT id AS k FROM big ORDER BY id LIMIT 500",
];

/// Readers that leave some partitions of `$` unread, with their counts.
const OUTER: &[(&str, &str)] = &[
    // All partitions of the build side but one are empty, and then all are.
    ("SELECT * FROM (SELECT /*+ ROWS(50000000) */ * FROM small WHERE name = 'n7') d JOIN $ x ON x.k = d.k", "1"),
    ("SELECT * FROM (SELECT /*+ ROWS(50000000) */ * FROM small WHERE name = 'n7x') d JOIN $ x ON x.k = d.k", "0"),
    ("SELECT * FROM $ x LIMIT 1", "1"),
    ("SELECT * FROM ((SELECT k FROM $ x) UNION ALL (SELECT id FROM big)) u LIMIT 2", "2"),
];

#[test]
fn no_wait_is_endless_with_empty_partitions_limits_or_too_little_memory() {
    for memory in [None, Some(30_000), Some(1)] {
        let db = Engines::with(four_partitions().with_batch_size(128), memory.map_or_else(Arc::default, limited_to));
        db.four_files("big", "value AS id, value % 500 AS k", 2000);
        db.parquet("small", ["SELECT value AS k, 'n' || value AS name FROM range(20)"]);
        for inner in INNER {
            for (outer, count) in OUTER {
                let rows = outer.replace('$', &format!("(SELECT /*+ ROWS(100000000) */ k FROM ({inner}) i)"));
                let sql = format!("SELECT count(*) FROM ({}) o", rows.replacen("SELECT *", "SELECT 1", 1));
                match answer(&db.environment, &sql) {
                    Ok(rows) => assert_eq!(rows, [*count], "{sql}"),
                    Err(Failure::Error(cause)) if memory.is_some() && cause.to_lowercase().contains("alloc") => {}
                    Err(failure) => panic!("{failure} within {memory:?} bytes: {sql}"),
                }
            }
        }
    }
}
