//! Guards of windows, joins and recursive queries.

use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionConfig;
use vaterite_tests::engine::Engine;

use super::{Engines, answer, context_of, four_partitions, limited_to};

#[test]
fn range_frames() {
    let db = Engines::with(four_partitions().with_batch_size(4), Default::default());
    let nulls = "SELECT x, count(*) OVER (ORDER BY x RANGE BETWEEN 5 PRECEDING AND 1 PRECEDING) AS c \
                 FROM (SELECT CASE WHEN value < 2 THEN value END AS x FROM range(22))";
    db.check_fault(&format!("SELECT min(c), max(c) FROM ({nulls}) WHERE x IS NULL"), &["20 20"]);
    db.execute("CREATE TABLE t (x BIGINT) AS VALUES (9223372036854775807), (NULL)");
    db.check_fault("SELECT count(*) OVER (ORDER BY x RANGE BETWEEN CURRENT ROW AND 1 FOLLOWING) FROM t", &["1", "1"]);

    db.execute("CREATE TABLE u (at TIMESTAMP) AS VALUES ('2262-01-01'), (NULL), (NULL)");
    for (window, counts) in [
        ("ORDER BY at RANGE BETWEEN CURRENT ROW AND INTERVAL '1 year' FOLLOWING", ["1", "2", "2"]),
        ("ORDER BY at RANGE BETWEEN UNBOUNDED PRECEDING AND INTERVAL '1 year' FOLLOWING", ["1", "3", "3"]),
        ("ORDER BY at DESC RANGE INTERVAL '1 year' PRECEDING", ["1", "2", "2"]),
    ] {
        db.check_fault(&format!("SELECT count(*) OVER ({window}) FROM u"), &counts);
    }
}

#[test]
fn sliding_frames_of_functions_that_cannot_subtract() {
    let calls = "value, bool_and(value <> 3) OVER w AS every, bit_or(value) OVER w AS bits";
    let frames = format!("SELECT {calls} FROM range(40) WINDOW w AS (ORDER BY value ROWS 20 PRECEDING)");
    let sql = format!("SELECT every, bits FROM ({frames}) WHERE value IN (2, 23, 24, 39)");
    Engines::new().check_fault(&sql, &["false 31", "true 3", "true 31", "true 63"]);
}

#[test]
fn range_types() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (at TIME) AS VALUES (TIME '00:10:00'), (TIME '00:30:00'), (TIME '23:50:00')");
    db.check_fault("SELECT count(*) OVER (ORDER BY at) FROM t", &["1", "2", "3"]);
    db.check_fault("SELECT count(*) OVER (ORDER BY at RANGE INTERVAL '1 hour' PRECEDING) FROM t", &["1", "1", "2"]);
}

#[test]
fn window_order() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (a INT NOT NULL, b BIGINT)");
    db.execute("INSERT INTO t VALUES (1, 1), (1, 2), (2, 5), (3, 1)");
    let top = "SELECT a, sum(b) AS s FROM t GROUP BY 1 ORDER BY 1 NULLS FIRST, 2 LIMIT 2";
    db.check_fault(&format!("SELECT a, row_number() OVER (PARTITION BY a, s) FROM ({top})"), &["1 1", "2 1"]);
}

#[test]
fn false_constants() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (id INT) AS VALUES (1), (2), (3)");
    let padded = "SELECT a.id, c FROM t a LEFT JOIN (SELECT id, 7 AS c FROM t WHERE id <> 2) b ON a.id = b.id";
    db.check_fault(&format!("{padded} ORDER BY c NULLS FIRST, a.id LIMIT 1"), &["2 NULL"]);
}

#[test]
fn runtime_filter_keys() {
    let db = Engines::with(four_partitions().with_batch_size(64), Default::default());
    db.four_files("many", "value % 500 AS v, NULL AS nothing, -(value * 0.0) AS zero", 2000);
    db.parquet("few", ["SELECT value AS v, NULL AS nothing, value * 0.0 AS zero FROM range(2)"]);
    let groups = "SELECT nothing, v, count(*) AS n FROM many GROUP BY nothing, v";
    let condition = "(l.nothing IS NOT DISTINCT FROM s.nothing) AND l.v = s.v";
    db.check(&format!("SELECT sum(n) FROM ({groups}) l JOIN few s ON {condition}"), &["8"]);
    db.execute("SET datafusion.execution.parquet.pushdown_filters = true");
    db.check_fault("SELECT count(*) FROM few s JOIN many l ON l.zero = s.zero AND l.v = s.v", &["8"]);
    db.check_fault("SELECT count(*) FROM few s JOIN many l ON l.nothing IS NOT DISTINCT FROM s.nothing", &["4000"]);
}

#[test]
fn a_runtime_filter_does_not_outlive_a_round_of_recursion() {
    let db = Engines::new();
    db.four_files("parts", "value AS id", 400);
    let rounds = |bound: &str| {
        format!(
            "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r, ({bound}) x WHERE n < 5 AND x.m > n) \
             SELECT count(*) FROM r"
        )
    };
    db.check_fault(&rounds("SELECT max(id) AS m FROM parts WHERE id % 2 = 1"), &["5"]);
    db.check(&rounds("SELECT id AS m FROM parts ORDER BY id DESC LIMIT 1"), &["5"]);
}

#[test]
fn nested_loop_spill() {
    let config = |partitions| {
        let mut config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(500);
        config.options_mut().optimizer.join_reordering = false;
        config
    };
    for partitions in [1, 4] {
        let db = Engines::with(config(partitions), limited_to(60_000));
        db.four_files("big", "value AS id", 20_000);
        db.four_files("few", "value * 5000 AS k", 4);
        // The estimates are far off, so the large side is loaded.
        let loaded = "(SELECT id FROM big WHERE id % 100000 = id AND id % 100001 = id AND id % 100002 = id AND id % 100003 = id)";
        // No aggregate counts the rows, as the join may leave it no memory.
        let rows = |engine, join| answer(engine, &format!("SELECT k FROM {loaded} {join}")).map(|rows| rows.len());
        let left = "LEFT JOIN few ON id < k";
        for engine in db.ours() {
            assert_eq!(rows(engine, "JOIN few ON id >= k"), Ok(50_000));
            assert_eq!(rows(engine, left), Ok(35_000));
            assert_eq!(rows(engine, "RIGHT JOIN few ON id < k"), Ok(30_001));
        }
        if partitions == 4 {
            assert_ne!(rows(&db.stock, left), Ok(35_000), "stock is right");
        }
    }
    // With some of these sizes, the last batch is the one that fills the memory.
    for batches in 8..20 {
        let db = Engines::with(config(1), limited_to(20_000));
        let rows = batches * 500;
        db.check(&format!("SELECT k FROM range({rows}) RIGHT JOIN (VALUES (0), (1)) b (k) ON value < k"), &["0", "1"]);
    }
}

/// The race needs a processor that reorders writes, so this shows its precondition.
#[test]
fn null_aware_join() {
    fn probing_partitions(plan: &dyn ExecutionPlan) -> Option<usize> {
        match plan.downcast_ref::<HashJoinExec>() {
            Some(join) if join.null_aware => Some(join.right().output_partitioning().partition_count()),
            _ => plan.children().into_iter().find_map(|child| probing_partitions(&**child)),
        }
    }
    let db = Engines::new();
    db.four_files("t", "nullif(value, 1) AS a, nullif(value, 390) AS b", 400);
    let sql = "SELECT a FROM t WHERE a NOT IN (SELECT b + 1000 FROM t)";
    db.check(sql, &[]);
    let partitions = |engine: &Engine| {
        let plan = async { context_of(engine).sql(sql).await?.create_physical_plan().await };
        probing_partitions(&*tokio::runtime::Runtime::new().unwrap().block_on(plan).unwrap())
    };
    assert_eq!(partitions(&db.session), Some(1));
    assert_eq!(partitions(&db.stock), Some(4), "stock is right");
}

#[test]
fn view_keys() {
    let db = Engines::with(four_partitions().with_batch_size(256), super::limited_to(6 << 20));
    db.four_files("t", "value % 7 AS k, repeat('x', 100) || value AS s", 120_000);
    db.check_fault("SELECT count(*), count(s) FROM (SELECT DISTINCT k, s FROM t)", &["120000 120000"]);
}

#[test]
fn false_orders() {
    let db = Engines::new();
    db.write("t", ["(1, 10), (3, 11)", "(2, 1), (4, 2)"].map(|rows| format!("SELECT * FROM (VALUES {rows}) v (a, b)")));
    let place = format!("LOCATION '{}/' WITH ORDER (a) WITH ORDER (b)", db.folder_of("t").display());
    db.execute(&format!("CREATE EXTERNAL TABLE t (a BIGINT, b BIGINT) STORED AS PARQUET {place}"));
    db.check_fault(
        "SELECT r, row_number() OVER (ORDER BY b) FROM (SELECT b, row_number() OVER (ORDER BY a) AS r FROM t)",
        &["1 3", "2 1", "3 4", "4 2"],
    );
}

#[test]
fn false_keys() {
    let db = Engines::with(four_partitions().with_target_partitions(1), Default::default());
    db.execute("CREATE TABLE t (k INT, x INT) AS VALUES (1, 5), (2, 9), (3, 7)");
    let ranked =
        "SELECT c, m, rank() OVER (ORDER BY c) AS r FROM (SELECT count(*) AS c, max(x) AS m FROM t GROUP BY k)";
    db.check_fault(&format!("SELECT m, r FROM ({ranked}) ORDER BY c, m DESC LIMIT 1"), &["9 1"]);
}

#[test]
fn hoisted_filters() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (n BIGINT) AS VALUES (0), (5)");
    db.check_fault("SELECT a.n FROM t a JOIN t b ON CASE WHEN a.n > b.n + 9 THEN 10 / a.n ELSE 9 END < b.n", &[]);
}
