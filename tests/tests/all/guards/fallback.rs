//! What is left to stock planning is guarded, or else refused.

use vaterite_algebra::{Handle, Opaque, Scan};
use vaterite_datafusion::{Options, Statement};
use vaterite_planner::{Order, Phase, Planner, Rule, RuleSet};
use vaterite_tests::{Fixture, rows, show};

/// The planner puts an operator that nothing can run in the place of the table `t`.
pub(crate) fn with_declined_table() -> Fixture {
    declined_table_under(Options::default())
}

fn declined_table_under(options: Options) -> Fixture {
    let replace = Rule::of("Teleport", |found, scan: &Scan| {
        let columns = found.plan().node(found.node(0)).columns().to_vec();
        let foreign = Opaque::new("Teleport", Handle::new(()), columns, Vec::new());
        Ok((&*scan.table.name == "t").then(|| found.plan().add(foreign, &[])).transpose()?)
    });
    let teleporting = Phase::new("teleporting").rules(RuleSet::new(Order::TopDown, [replace]));
    let planner = Planner::new().with_phase_before("decorrelate", teleporting).unwrap();
    let setup = "CREATE TABLE t (level INT NOT NULL); INSERT INTO t VALUES (7), (7)";
    Fixture::with_options(options.with_planner(planner), setup)
}

#[test]
fn a_known_fault_is_an_error_with_both_reasons() {
    let db = with_declined_table();
    let folder = tempfile::tempdir().unwrap();
    db.write_parquet(&folder.path().join("volts.parquet"), "SELECT 1 AS id, 0.5 AS x");
    db.environment.register_folder(folder.path()).unwrap();
    for (sql, fault) in [
        ("SELECT level FROM t EXCEPT ALL SELECT 7", "how many copies"),
        ("SELECT count(*) OVER (ORDER BY level RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t", "peers of a NULL"),
        ("SELECT x FROM t, volts", "leave out NaN"),
        ("SELECT level FROM t WHERE floor(random() * 2) IN (0, 1)", "more than once"),
        ("SELECT regr_count(DISTINCT level, level) FROM t", "ignores `DISTINCT`"),
        ("SELECT DISTINCT level, INTERVAL '1 day' FROM t", "equal intervals"),
        ("SELECT level FROM t WHERE level = 1 OR level NOT IN (SELECT nullif(level, 7) FROM t)", "is NULL for true"),
        (
            "SELECT level FROM t WHERE level NOT IN (SELECT nullif(u.level, 7) FROM t u WHERE u.level < t.level)",
            "is NULL for true",
        ),
        (
            "SELECT level FROM t WHERE EXISTS (SELECT count(*) FROM t u WHERE u.level = t.level + 1)",
            "past an aggregate",
        ),
        ("SELECT level FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.level = t.level OFFSET 2)", "or a limit"),
        ("SELECT level ^ level FROM t", "even if"),
        ("SELECT CAST(level AS VARCHAR) ~ '.*' FROM t", "regular expression"),
        (
            "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r, (SELECT max(level) m FROM t) WHERE n < m) SELECT n FROM r",
            "round",
        ),
    ] {
        let message = db.error(sql).to_string();
        assert!(message.contains("Teleport") && message.contains(fault), "{message}");
    }
    for sql in [
        "SELECT level FROM t EXCEPT SELECT 8",
        "SELECT max(level) FROM t WHERE level NOT IN (SELECT id FROM volts)",
        "SELECT max(level) FROM t WHERE EXISTS (SELECT 1 FROM volts WHERE id < level)",
        "SELECT DISTINCT level FROM t, volts WHERE id = 1",
    ] {
        assert_eq!(rows(&db.execute(sql)[0]), ["7"]);
    }
}

#[test]
fn an_expression_that_may_fail_is_refused_where_it_would_lose_its_guard() {
    let db = with_declined_table();
    db.execute("CREATE TABLE d (k INT, word TEXT) AS VALUES (0, 'none'), (5, '5'), (20, '20')");
    let fallen_back = |query: &str| format!("SELECT *, (SELECT count(level) FROM t) FROM ({query})");
    for query in [
        "SELECT k FROM d WHERE k <> 0 AND 10 / k > 1",
        "SELECT k = 0 OR 10 % k > 1 FROM d",
        "SELECT CASE WHEN k <> 0 THEN 10 / k > 1 ELSE false END FROM d",
        "SELECT k FROM (SELECT * FROM d WHERE k > 0) WHERE CAST(word AS INT) = 5",
        "SELECT q FROM (SELECT 10 / k AS q FROM d WHERE k <> 0) WHERE q > 1",
        "SELECT a.k FROM d a JOIN (SELECT k FROM d WHERE k <> 0) b ON a.k = b.k WHERE 10 / a.k > 1",
        "SELECT k FROM d GROUP BY k HAVING max(k) > 0 AND 10 / k > 1",
        "SELECT sum(10 / k) FILTER (WHERE k <> 0) FROM d",
        "SELECT (SELECT max(10 / b.k) FROM d b WHERE b.k = a.k) FROM d a WHERE k = 5",
        "SELECT CASE WHEN k > 99 THEN (SELECT k FROM d) END FROM d",
        "SELECT coalesce(k, (SELECT max(10 / k) FROM d)) FROM d",
        "SELECT q FROM (SELECT 5 AS k) a, LATERAL (SELECT max(10 / d.k) AS q FROM d WHERE d.k = a.k)",
        "SELECT array_agg(k ORDER BY 10 / k) FILTER (WHERE k <> 0) FROM d",
        "SELECT x FROM (SELECT k, unnest(range(k)) AS x FROM d) WHERE 10 / k > 1",
        "SELECT CASE WHEN k > 99 THEN CAST('x' AS INT) ELSE 1 END FROM d",
        "SELECT CAST('x' AS INT) FROM d WHERE k > 99",
    ] {
        let message = db.error(&fallen_back(query)).to_string();
        assert!(
            message.contains("Teleport") && message.contains("rows which the query keeps from it"),
            "{query}: {message}"
        );
    }
    for (query, expected) in [
        ("SELECT sum(10 / k) FROM d WHERE k <> 0", "2 2"),
        ("SELECT 10 / k FROM d WHERE k = 5", "2 2"),
        ("SELECT max(CASE WHEN k <> 0 THEN 10 / k END) FROM d", "2 2"),
        ("SELECT k FROM d WHERE k > 0 AND k + 1 = 6 AND upper(word) = '5'", "5 2"),
    ] {
        let result = db.execute(&fallen_back(query)).remove(0);
        assert_eq!((rows(&result), result.fallback.is_some()), (vec![expected.to_owned()], true), "{query}");
    }
}

#[test]
fn guards_that_are_functions_go_along() {
    let db = with_declined_table();
    assert!(db.error("SELECT sum(level * 1000000000000000000) FROM t").to_string().contains("overflow"));
    assert!(db.error("SELECT level * 2000000000000000000 FROM t").to_string().contains("overflow"));
    let lists = "SELECT level NOT IN (1, NULL) AND level IN (1, 7), n IN (1, 2) AND n IN (3, 4), (n = 1 OR n = 2) AND (n = 3 OR n = 4)";
    let result = db.execute(&format!("{lists} FROM (SELECT level, nullif(level, 7) AS n FROM t) LIMIT 1")).remove(0);
    assert_eq!((rows(&result), result.fallback.is_some()), (vec!["NULL NULL NULL".to_owned()], true));
    let result = db.execute("SELECT level * 0.5, sum(level) FROM t GROUP BY level * 0.5 ORDER BY 1").remove(0);
    assert!(result.fallback.is_some());
    assert_eq!(rows(&result), ["3.5 14"]);
    assert_eq!(result.schema.field(1).name(), "sum(t.level)");
}

#[test]
fn under_a_memory_limit_exchanges_are_guarded_and_nested_loops_refused() {
    let db = declined_table_under(Options::default().with_runtime(super::limited_to(64 << 20)));
    let message = db.error("SELECT a.level FROM t a JOIN t b ON a.level <= b.level").to_string();
    assert!(message.contains("Teleport") && message.contains("nested-loop join"), "{message}");
    let sql = "SELECT level + value % 2, count(*) FROM t, range(100000) GROUP BY 1 ORDER BY 1";
    assert_eq!(rows(&db.execute(sql)[0]), ["7 100000", "8 100000"]);
    let run = db.wait(db.environment.run(&Statement::split(sql)[0])).unwrap().unwrap();
    assert!(show(run.physical_plan()).contains("ExchangePerInputExec"));
}

#[test]
fn false_beliefs_about_orders_are_not_acted_on() {
    let folder = tempfile::tempdir().unwrap();
    let db = declined_table_under(Options::default().with_session(super::four_partitions()));
    db.write_parquet(&folder.path().join("1.parquet"), "SELECT unnest([1, 3]) AS a, unnest([10, 11]) AS b");
    db.write_parquet(&folder.path().join("2.parquet"), "SELECT unnest([2, 4]) AS a, unnest([1, 2]) AS b");
    let place = format!("LOCATION '{}/' WITH ORDER (a) WITH ORDER (b)", folder.path().display());
    db.execute(&format!("CREATE EXTERNAL TABLE sorted (a BIGINT, b BIGINT) STORED AS PARQUET {place}"));
    db.execute("CREATE TABLE u (k INT, x INT) AS VALUES (1, 5), (2, 9), (3, 7)");

    let padded = "SELECT a.k, c FROM u a LEFT JOIN (SELECT k, 7 AS c FROM u WHERE k <> 2) b ON a.k = b.k";
    let groups = "SELECT count(*) AS c, max(x) AS m FROM u GROUP BY k";
    let ranked = format!("SELECT c, m, rank() OVER (ORDER BY c) AS r FROM ({groups})");
    let numbered = "SELECT b, row_number() OVER (ORDER BY a) AS r FROM sorted";
    for (query, expected) in [
        (format!("{padded} ORDER BY c NULLS FIRST, a.k LIMIT 1"), "2 NULL"),
        (format!("SELECT m, r FROM ({ranked}) ORDER BY c, m DESC LIMIT 1"), "9 1"),
        (format!("SELECT r, row_number() OVER (ORDER BY b) FROM ({numbered}) ORDER BY r LIMIT 1"), "1 3"),
    ] {
        let result = db.execute(&format!("SELECT * FROM ({query}) WHERE (SELECT count(level) FROM t) = 2")).remove(0);
        assert!(result.fallback.is_some());
        assert_eq!(rows(&result), [expected], "{query}");
    }
}

#[test]
fn runtime_filters_drop_no_rows() {
    let folder = tempfile::tempdir().unwrap();
    let db = with_declined_table();
    db.write_parquet(&folder.path().join("many.parquet"), "SELECT value AS v, NULL AS nothing FROM range(2000)");
    db.write_parquet(&folder.path().join("few.parquet"), "SELECT value AS v, NULL AS nothing FROM range(2)");
    db.environment.register_folder(folder.path()).unwrap();
    db.execute("SET datafusion.execution.parquet.pushdown_filters = true");
    let pairs = "few s JOIN many l ON l.nothing IS NOT DISTINCT FROM s.nothing";
    let result = db.execute(&format!("SELECT count(*), (SELECT count(level) FROM t) FROM {pairs}")).remove(0);
    assert!(result.fallback.is_some());
    assert_eq!(rows(&result), ["4000 2"]);
}
