//! Blocks: what is shared, what crosses a cut, and the spool that runs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use fastrand::Rng;
use futures::StreamExt;
use tempfile::TempDir;
use vaterite_datafusion::{Explanation, Options, PlanNode, Trace, WithVaterite};
use vaterite_planner::{Planner, Share};
use vaterite_tests::{Fixture, rows, show};

const TABLES: &str = "
    CREATE TABLE t AS SELECT value AS a, value % 50 AS b, nullif(value % 7, 0) AS c FROM range(100);
    CREATE VIEW joined AS SELECT * FROM (SELECT a AS a1, b AS b1 FROM t WHERE a > 0) l,
        (SELECT b AS b2, c AS c2 FROM t WHERE c IS NOT NULL) r WHERE a1 = b2;
    CREATE TABLE big AS SELECT value AS id, value % 1000 AS k, 'row ' || value AS note FROM range(60000);
    CREATE TABLE out1 (x BIGINT, y BIGINT); CREATE TABLE out2 (x BIGINT, y BIGINT);";

fn sharing(share: Share) -> Fixture {
    Fixture::with_options(
        Options::default().with_planner(Planner::new().with_share(share)).with_trace(Trace::Phases),
        TABLES,
    )
}

fn job(queries: [&str; 2]) -> String {
    format!("EXECUTE STATEMENT SET BEGIN INSERT INTO out1 {}; INSERT INTO out2 {}; END", queries[0], queries[1])
}

fn nodes<'a>(explanation: &'a Explanation, op: &str) -> Vec<&'a PlanNode> {
    explanation.plan.walk().map(|(_, node)| node).filter(|node| node.op == op).collect()
}

#[test]
fn a_view_with_two_sinks_is_three_blocks_and_is_optimized_and_run_once() {
    let queries = ["SELECT a1, b1 FROM joined WHERE a1 >= 30", "SELECT a1, c2 FROM joined WHERE a1 < 30"];
    let (db, alone) = (sharing(Share::Always), sharing(Share::Never));
    let explanation = db.explain(&job(queries));
    assert_eq!((explanation.blocks.len(), nodes(&explanation, "Scan").len()), (3, 2), "{:?}", explanation.plan);
    let physical = &explanation.phases.last().unwrap().fired;
    assert!(physical.contains(&("HashJoin".to_owned(), 1)), "{physical:?}");
    db.check("SELECT count(*) FROM out1", &["0"]);

    assert_eq!(rows(&db.execute(&job(queries))[0]), ["out1 34", "out2 50"]);
    for (table, query) in ["out1", "out2"].into_iter().zip(queries) {
        assert_eq!(
            db.sorted_rows(db.prepare(&format!("SELECT * FROM {table}"))),
            alone.sorted_rows(alone.prepare(query))
        );
    }
    assert_eq!(alone.explain(&job(queries)).blocks.len(), 2);
}

#[tokio::test]
async fn a_shared_block_sees_each_row_once() -> datafusion::common::Result<()> {
    let seen = Arc::new(AtomicUsize::new(0));
    let counter = seen.clone();
    let count = Arc::new(move |values: &[ColumnarValue]| {
        counter.fetch_add(values[0].to_array(1)?.len(), Ordering::Relaxed);
        Ok(values[0].clone())
    });
    let context =
        SessionContext::new_with_state(SessionStateBuilder::new_with_default_features().with_vaterite().build());
    context.register_udf(create_udf("counted", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, count));
    context.sql("CREATE TABLE t AS SELECT value AS a FROM range(5000)").await?;
    let sql = "WITH s AS (SELECT a % 10 AS k, sum(counted(a)) AS n FROM t GROUP BY 1) SELECT * FROM s x JOIN s y ON x.k = y.k + 1";
    assert_eq!(context.sql(sql).await?.collect().await?.iter().map(|batch| batch.num_rows()).sum::<usize>(), 9);
    assert_eq!(seen.load(Ordering::Relaxed), 5000);
    Ok(())
}

#[test]
fn the_readers_filters_and_columns_reach_the_block() {
    let db = sharing(Share::Always);
    db.execute("CREATE VIEW pairs AS SELECT id, k, note, a, c FROM big JOIN t ON k = a");
    let explanation = db.explain(&job([
        "SELECT id, a FROM pairs WHERE id < 5 AND c = 1",
        "SELECT id, k FROM pairs WHERE id > 59995 AND c = 1",
    ]));
    let plan = format!("{:?}", explanation.plan);
    assert!(plan.contains("Filter id < 5 OR id > 59995\n") && plan.contains("Scan big [id, k]"), "{plan}");
    assert_eq!(plan.matches("c = 1").count(), 1, "{plan}");

    db.execute("CREATE VIEW sums AS SELECT k, sum(id) AS total FROM big GROUP BY k");
    let plan = format!(
        "{:?}",
        db.explain(&job(["SELECT * FROM sums WHERE k = 1 AND total > 5", "SELECT * FROM sums WHERE k = 2"])).plan
    );
    assert!(plan.split_once("HashAggregate").unwrap().1.contains("Filter k = 1 OR k = 2\n"), "{plan}");
}

#[test]
fn rows_and_keys_cross_a_cut_and_its_cost_counts_once() {
    let sql = "WITH s AS (SELECT k, count(*) AS n FROM big GROUP BY k) SELECT DISTINCT k, n FROM s UNION ALL SELECT DISTINCT n, k FROM s";
    let [shared, apart] = [Share::Always, Share::Never].map(|share| sharing(share).explain(sql));
    assert_eq!(shared.plan.rows, apart.plan.rows);
    let [first, second] = nodes(&shared, "Ref")[..] else { panic!("{:?}", shared.plan) };
    assert_eq!(
        (first.inputs[0].id, first.rows, &first.unique_keys),
        (second.inputs[0].id, first.inputs[0].rows, &vec![vec!["k".to_owned()]])
    );
    assert!(nodes(&shared, "HashAggregate").iter().all(|aggregate| aggregate.id == first.inputs[0].id));

    let total =
        |explanation: &Explanation, node: &PlanNode| explanation.ranking.unwrap().total(&node.cost.unwrap()).unwrap();
    let (block, whole) = (total(&shared, &first.inputs[0]), total(&shared, &shared.plan));
    assert!(block < whole && whole < 1.5 * block, "{block} of {whole}");
}

#[test]
fn two_sinks_read_one_sorted_plan_and_do_not_sort_again() {
    let db = sharing(Share::Always);
    let sorted = "SELECT id, k FROM big ORDER BY k DESC, id";
    let queries = [format!("{sorted} LIMIT 2"), format!("{sorted} LIMIT 1 OFFSET 60")];
    let script = job(queries.each_ref().map(String::as_str));
    let explanation = db.explain(&script);
    let [sorts, presorted] = ["Sort", "Presorted"].map(|op| nodes(&explanation, op));
    assert!(sorts.iter().all(|sort| sort.id == sorts[0].id) && presorted.len() == 2, "{:?}", explanation.plan);
    db.execute(&script);
    db.check("SELECT * FROM out1 UNION ALL SELECT * FROM out2", &["1999 999", "998 998", "999 999"]);
    let run = db.prepare(&format!("({}) UNION ALL ({})", queries[0], queries[1]));
    assert_eq!(show(run.physical_plan()).matches("SortExec").count(), 1, "{}", show(run.physical_plan()));

    db.check("(SELECT id FROM big ORDER BY k DESC, id LIMIT 1) UNION ALL (SELECT id FROM big ORDER BY k DESC, id LIMIT 1 OFFSET 1)", &["1999", "999"]);
}

#[test]
fn cost_shares_work_but_not_a_scan_or_what_each_reader_narrows_down() {
    let mut db = sharing(Share::Cost);
    let statistics = db.wait(db.environment.analyze(&Default::default())).unwrap();
    db.wait(db.environment.load_statistics(&statistics)).unwrap();
    db.execute("CREATE VIEW heavy AS SELECT k, max(note) AS top FROM big GROUP BY k");
    let blocks = |sql: &str| db.explain(sql).blocks.len();
    assert_eq!(blocks("SELECT * FROM heavy x JOIN heavy y ON x.k = y.k + 1"), 2);
    assert_eq!(blocks("SELECT * FROM big x JOIN big y ON x.id = y.k"), 1);
    // The OR of these cannot be pushed below the join, as each of them can.
    db.execute("CREATE VIEW dense AS SELECT x.id AS l, y.id AS r FROM big x JOIN big y ON x.k = y.k");
    let narrowed = "SELECT * FROM dense WHERE l = 1 UNION ALL SELECT * FROM dense WHERE r = 2";
    assert_eq!(blocks(narrowed), 1);

    // Each has 60 rows, also if it takes them from the OR of both. The estimate is 26 or 104, as its one id is sampled or not.
    db.environment.set_planner(Planner::new().with_share(Share::Always));
    let rows = db.explain(narrowed).plan.rows.unwrap();
    assert!((40.0..240.0).contains(&rows), "{rows}");
}

#[test]
fn volatile_plans_are_never_merged() {
    let db = sharing(Share::Always);
    let drawn = "(SELECT max(random()) AS r FROM t)";
    db.check(&format!("SELECT x.r = y.r FROM {drawn} x, {drawn} y"), &["false"]);
}

#[test]
fn a_block_computes_nothing_that_would_fail_on_another_readers_rows() {
    let db = sharing(Share::Always);
    for view in ["SELECT a, 100 / a AS r FROM t JOIN big ON id = a", "SELECT a, sum(100 / a) AS r FROM t GROUP BY a"] {
        db.check(
            &format!("WITH v AS ({view}) SELECT r FROM v WHERE a = 4 UNION ALL SELECT a FROM v WHERE a < 1"),
            &["0", "25"],
        );
    }
}

#[test]
fn what_guards_a_readers_filter_from_an_error_guards_the_block_too() {
    let db = sharing(Share::Always);
    db.execute("CREATE TABLE mixed AS SELECT a AS id, a AS k, CASE WHEN a IN (1, 2) THEN '7' ELSE 'x' END AS s FROM t");
    for (view, [first, second]) in [
        ("SELECT id, k, s FROM mixed JOIN t ON a = id", ["s::int > 5", "s::int > 5"]),
        ("SELECT k, sum(s::int) AS x FROM mixed GROUP BY k", ["x > 0", "x > 1"]),
        ("SELECT id, k, s::int AS x FROM mixed", ["x > 0", "x > 1"]),
        ("SELECT id, k, s::int AS x FROM mixed", ["x > 0", "x > 0"]),
    ] {
        let readers =
            format!("SELECT k FROM v WHERE k = 1 AND {first} UNION ALL SELECT k FROM v WHERE k = 2 AND {second}");
        db.check(&format!("WITH v AS ({view}) {readers}"), &["1", "2"]);
    }
}

/// Small batches, and so little memory that a spool must spill.
fn cramped(share: Share) -> (TempDir, Fixture) {
    let (folder, db) = (TempDir::new().unwrap(), sharing(share));
    db.execute(&format!("SET datafusion.runtime.temp_directory = '{}'", folder.path().display()));
    db.execute("SET datafusion.runtime.memory_limit = '4M'; SET datafusion.execution.batch_size = 512");
    (folder, db)
}

fn files_below(path: &std::path::Path) -> usize {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    entries.map(|entry| if entry.path().is_dir() { files_below(&entry.path()) } else { 1 }).sum()
}

const WIDE: &str = "WITH w AS (SELECT id, k, repeat(note, 20) AS text FROM big WHERE note LIKE 'row%')";

#[test]
fn no_order_of_reading_deadlocks_and_spill_files_go() {
    let (folder, db) = cramped(Share::Always);
    let v = "v AS (SELECT id, upper(note) AS text FROM big WHERE note LIKE '%0')";
    for (query, expected) in [
        ("SELECT count(y.text) FROM w x JOIN w y ON x.id = y.k WHERE x.id < 9", "540"),
        (
            "SELECT count(*) FROM (SELECT w.id FROM w JOIN v USING (id) WHERE w.id < 100 UNION ALL SELECT v.id FROM v JOIN w USING (id) WHERE v.id > 59900)",
            "19",
        ),
        ("SELECT count(text) FROM ((SELECT text FROM w LIMIT 3) UNION ALL SELECT text FROM w)", "60003"),
        ("SELECT count(text) FROM w WHERE length(text) = (SELECT max(length(text)) FROM w)", "50000"),
    ] {
        let sql = format!("{WIDE}, {v} {query}");
        assert!(db.explain(&sql).blocks.len() > 1, "{query}");
        let finished = async { tokio::time::timeout(Duration::from_secs(300), db.environment.run_script(&sql)).await };
        assert_eq!(rows(&db.wait(finished).expect("it is stuck").unwrap()[0]), [expected], "{query}");
    }
    wait_until_empty(&db, &folder);
}

/// Tasks end a moment after their query.
fn wait_until_empty(db: &Fixture, folder: &TempDir) {
    let emptied = async {
        while files_below(folder.path()) > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    db.wait(async { tokio::time::timeout(Duration::from_secs(60), emptied).await }).expect("a spill file is left");
}

#[test]
fn a_cancellation_or_an_error_removes_the_spill_files() {
    let (folder, db) = cramped(Share::Always);
    // The block holds just the notes, which would fit otherwise.
    db.execute("SET datafusion.runtime.memory_limit = '2M'");
    // The subquery reads the whole block before the first row comes out.
    let run = db.prepare(&format!("{WIDE} SELECT text FROM w WHERE length(text) <= (SELECT max(length(text)) FROM w)"));
    let mut batches = db.wait(async { run.stream() }).unwrap();
    db.wait(batches.next()).unwrap().unwrap();
    assert!(files_below(folder.path()) > 0);
    drop(batches);
    wait_until_empty(&db, &folder);

    let failing = WIDE.replace("note LIKE 'row%'", "note LIKE 'row%' AND 1 / (id - 59999) < 1");
    let error =
        db.error(&format!("{failing} SELECT text FROM w WHERE length(text) <= (SELECT max(length(text)) FROM w)"));
    assert!(error.to_string().contains("Divide by zero"), "{error}");
    wait_until_empty(&db, &folder);
}

/// A pool at its limit for spools alone, so that each of their batches spills while hash joins still run.
#[derive(Debug, Default)]
struct FullForSpools {
    refusals: AtomicUsize,
}

impl std::fmt::Display for FullForSpools {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for FullForSpools {
    fn name(&self) -> &str {
        "full for spools"
    }

    fn grow(&self, _: &MemoryReservation, _: usize) {}

    fn shrink(&self, _: &MemoryReservation, _: usize) {}

    fn try_grow(&self, reservation: &MemoryReservation, _: usize) -> datafusion::common::Result<()> {
        if reservation.consumer().name() != "SpoolExec" {
            return Ok(());
        }
        self.refusals.fetch_add(1, Ordering::Relaxed);
        datafusion::common::resources_err!("the pool is full")
    }

    fn reserved(&self) -> usize {
        0
    }
}

/// Views of two columns, each over earlier ones.
fn random_view(rng: &mut Rng, count: usize) -> String {
    let [a, b] = [(); 2].map(|()| format!("v{}", rng.usize(..count)));
    let n = rng.u8(1..9);
    match rng.u8(..8) {
        0 => format!("SELECT x, y FROM {a} WHERE x % {n} = 0 OR y IS NULL"),
        1 => format!("SELECT y AS x, x + {n} AS y FROM {a}"),
        2 => format!("SELECT x % 400 AS x, sum(y) AS y FROM {a} GROUP BY 1"),
        3 => format!("SELECT l.x, r.y FROM {a} l LEFT JOIN (SELECT x, min(y) AS y FROM {b} GROUP BY x) r ON l.y = r.x"),
        4 => format!("SELECT x, y FROM {a} WHERE x > {n} UNION ALL SELECT x, y FROM {b} WHERE y < {n}00"),
        5 => format!("SELECT x, y FROM {a} l WHERE NOT EXISTS (SELECT 1 FROM {b} r WHERE r.x = l.y AND r.y > {n})"),
        6 => format!("SELECT x, y FROM {a} ORDER BY y, x LIMIT {n}00"),
        _ => format!("SELECT x, y FROM {a} WHERE y > (SELECT min(x) + {n} FROM {b})"),
    }
}

#[test]
fn on_random_dags_each_sink_gets_the_rows_that_it_gets_alone() {
    let (mut shared_blocks, alone) = (0, Planner::new().with_share(Share::Never));
    let full = Arc::new(FullForSpools::default());
    let pools: [Arc<dyn MemoryPool>; 2] = [Arc::new(UnboundedMemoryPool::default()), full.clone()];
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pools[seed as usize % 2].clone()).build_arc().unwrap();
        let setup = "CREATE TABLE t AS SELECT value AS x, nullif(value * 7 % 601, 3) AS y FROM range(1500)";
        let mut db = Fixture::with_options(Options::default().with_runtime(runtime), setup);
        db.execute("CREATE VIEW v0 AS SELECT x, y FROM t WHERE x % 5 <> 1; SET datafusion.execution.batch_size = 64");
        (1..6).for_each(|view| drop(db.execute(&format!("CREATE VIEW v{view} AS {}", random_view(&mut rng, view)))));
        let queries = [(); 3].map(|()| random_view(&mut rng, 6));
        db.environment.set_planner(alone.clone());
        let expected = queries.each_ref().map(|query| db.sorted_rows(db.prepare(query)));

        db.environment.set_planner(Planner::new().with_share(if seed % 4 == 0 { Share::Cost } else { Share::Always }));
        (0..3).for_each(|sink| drop(db.execute(&format!("CREATE TABLE s{sink} (x BIGINT, y BIGINT)"))));
        let inserts: String =
            queries.iter().enumerate().map(|(sink, query)| format!("INSERT INTO s{sink} {query};")).collect();
        let script = format!("EXECUTE STATEMENT SET BEGIN {inserts} END");
        shared_blocks += db.explain(&script).blocks.len() - 3;
        db.execute(&script);
        assert_eq!(
            [0, 1, 2].map(|sink| db.sorted_rows(db.prepare(&format!("SELECT * FROM s{sink}")))),
            expected,
            "seed {seed}"
        );
    }
    assert!(shared_blocks >= 24, "only {shared_blocks} blocks were shared");
    assert!(full.refusals.load(Ordering::Relaxed) >= 100, "little was spilled");
}

#[test]
fn aggregates_of_one_table_that_differ_in_their_filters_share_a_scan() {
    let (db, alone) = (sharing(Share::Cost), sharing(Share::Never));
    let scans = |sql: &str| {
        assert_eq!(db.sorted_rows(db.prepare(sql)), alone.sorted_rows(alone.prepare(sql)), "{sql}");
        let ids = nodes(&db.explain(sql), "Scan").iter().map(|scan| scan.id).collect::<Vec<_>>();
        ids.into_iter().collect::<std::collections::BTreeSet<_>>().len()
    };
    let sql = "SELECT (SELECT count(*) FROM big WHERE k < 10), (SELECT avg(id) FROM big WHERE k = 3),
        (SELECT sum(id) FROM big WHERE k = 5000 AND id > 0), (SELECT count(id) FROM big WHERE k = 5001),
        (SELECT max(note) FILTER (WHERE id < 2000) FROM big WHERE k = 7)";
    assert_eq!(scans(sql), 1);
    db.check(sql, &["600 29503.0 NULL 0 row 7"]);
    let parts = (0..4).map(|k| format!("SELECT count(DISTINCT id % 7), min(id) FROM big WHERE k = {k}"));
    assert_eq!(scans(&parts.collect::<Vec<_>>().join(" UNION ALL ")), 1);
    // The division must not see the rows of the other.
    assert_eq!(scans("SELECT (SELECT sum(id / k) FROM big WHERE k = 1), (SELECT sum(id) FROM big WHERE k = 0)"), 2);
    // Each filter could skip parts of the table, and their OR could not.
    assert_eq!(scans("SELECT (SELECT sum(k) FROM big WHERE id = 1), (SELECT sum(id) FROM big WHERE k = 0)"), 2);
}
