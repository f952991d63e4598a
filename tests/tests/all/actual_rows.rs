//! `explain --analyze`.

use tempfile::TempDir;
use vaterite_datafusion::ActualRows::{self, AtLeast, Complete, Filtered, NotRun, Repeated};
use vaterite_datafusion::{Counting, Explanation, Optimizer, Options, Statement};
use vaterite_tests::{Fixture, PETS, show};

#[track_caller]
fn analyze(db: &Fixture, script: &str) -> Explanation {
    let explain = |statement: &Statement| db.wait(db.environment.explain_analyze(statement)).unwrap();
    Statement::split(script).iter().filter_map(explain).fold(None, |_, last| Some(last)).unwrap()
}

/// The counts of the nodes whose class has `op` in its name, from the top down.
fn counts(explanation: &Explanation, op: &str) -> Vec<ActualRows> {
    explanation.plan.walk().filter(|(_, node)| node.op.contains(op)).map(|(_, node)| node.actual.unwrap()).collect()
}

/// `big` holds the numbers below 20,000 in row groups of a hundred, which a scan could skip.
fn with_big_table(counting: Counting) -> (Fixture, TempDir) {
    let db = Fixture::with_options(Options::default().with_counting(counting), PETS);
    let folder = TempDir::new().unwrap();
    db.write_parquet(&folder.path().join("big.parquet"), "SELECT value AS n FROM range(20000) ORDER BY n");
    db.environment.register_folder(folder.path()).unwrap();
    (db, folder)
}

#[test]
fn every_node_has_its_own_count() {
    let sql = "SELECT town, count(*) FROM owners JOIN pets ON id = owner WHERE age < 7 GROUP BY town ORDER BY town";
    let db = Fixture::with_options(Options::default().with_counting(Counting::Exact), PETS);
    let explanation = analyze(&db, sql);
    assert_eq!(explanation.plan.actual, Some(Complete(1)));
    assert_eq!(counts(&explanation, "Join"), [Complete(2)]);
    assert_eq!(counts(&explanation, "Filter"), [Complete(3)]);
    assert_eq!(counts(&explanation, "Scan"), [Complete(3), Complete(5)]);
    assert!(explanation.execution.is_some());
    assert!(db.explain(sql).plan.walk().all(|(_, node)| node.actual.is_none()));
}

#[test]
fn no_shortcut_shrinks_an_exact_count() {
    let (db, _folder) = with_big_table(Counting::Exact);
    for (sql, op, rows) in [
        ("SELECT n FROM big WHERE n < 10", "Scan", 20000),
        ("SELECT count(*) FROM big", "Scan", 20000),
        ("SELECT min(n) FROM big", "Scan", 20000),
        ("SELECT n FROM big ORDER BY n LIMIT 3", "Sort", 20000),
        ("SELECT n FROM big WHERE n % 2 = 0 ORDER BY n LIMIT 3", "Filter", 10000),
        ("SELECT n FROM big WHERE n IN (SELECT id FROM owners)", "Scan", 20000),
        ("SELECT n % 100 AS k, max(n) AS m FROM big GROUP BY k ORDER BY m DESC LIMIT 3", "Aggregate", 100),
        ("SELECT n FROM big UNION ALL SELECT id FROM owners ORDER BY n LIMIT 3", "SetOperation", 20003),
    ] {
        assert_eq!(counts(&analyze(&db, sql), op)[0], Complete(rows), "{sql}");
    }
}

#[test]
fn a_node_that_was_stopped_says_so() {
    let (db, _folder) = with_big_table(Counting::Exact);
    let explanation = analyze(&db, "SELECT n FROM big LIMIT 3");
    assert_eq!(explanation.plan.actual, Some(Complete(3)));
    assert!(matches!(counts(&explanation, "Scan")[..], [AtLeast(3..)]));
    let distinct = counts(&analyze(&db, "SELECT DISTINCT n FROM big LIMIT 3"), "Aggregate");
    assert!(matches!(distinct[..], [AtLeast(3..) | Complete(20000)]), "{distinct:?}");
}

#[test]
fn a_node_that_never_ran_has_no_count() {
    let (db, _folder) = with_big_table(Counting::Exact);
    db.execute("SET datafusion.execution.target_partitions = 1");
    let explanation = analyze(&db, "SELECT n FROM big JOIN owners ON n = id WHERE name = 'nobody'");
    assert_eq!(counts(&explanation, "Join"), [Complete(0)]);
    assert_eq!(counts(&explanation, "Scan"), [NotRun, Complete(3)]);
}

#[test]
fn subqueries_and_recursion_are_counted() {
    let db = Fixture::new(PETS);
    let explanation = analyze(&db, "SELECT age FROM pets WHERE age > (SELECT max(id) FROM owners)");
    assert_eq!(counts(&explanation, ""), [2, 5, 1, 3].map(Complete));
    let sql = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT n FROM r";
    let explanation = analyze(&db, sql);
    assert_eq!((explanation.plan.actual, counts(&explanation, "Filter")), (Some(Complete(4)), vec![Repeated(3)]));
}

#[test]
fn stock_plans_are_counted_too() {
    let db = Fixture::with_options(Options::default().with_optimizer(Optimizer::Stock), PETS);
    let explanation = analyze(&db, "SELECT name FROM owners JOIN pets ON id = owner WHERE age < 7");
    assert_eq!(counts(&explanation, "Join"), [Complete(2)]);
    assert_eq!(counts(&explanation, "Filter"), [Complete(3)]);
}

#[test]
fn tables_in_memory_are_filled_and_no_file_is_written() {
    let (db, folder) = (Fixture::new(PETS), TempDir::new().unwrap());
    let path = folder.path().display();
    let copy = format!("COPY (SELECT * FROM old) TO '{path}/out.csv'");
    let script = format!(
        "CREATE TABLE old AS SELECT age FROM pets WHERE age > 3;
         CREATE EXTERNAL TABLE sink (age INT) STORED AS CSV LOCATION '{path}/';
         INSERT INTO sink SELECT age FROM old; {copy}"
    );
    assert_eq!(analyze(&db, &script).plan.actual, Some(Complete(2)));
    let nested = &Statement::split(&format!("EXPLAIN ANALYZE {copy}"))[0];
    assert!(db.wait(db.environment.explain_analyze(nested)).is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_node_that_a_pushed_filter_or_limit_has_cut_says_so() {
    let (db, _folder) = with_big_table(Counting::AsRun);
    for (sql, rows) in [
        ("SELECT n FROM big WHERE n < 10", 10),
        ("SELECT n FROM big LIMIT 3", 3),
        ("SELECT n FROM big JOIN owners ON n = id", 3),
    ] {
        let explanation = analyze(&db, sql);
        assert_eq!(explanation.plan.actual, Some(Complete(rows)), "{sql}");
        let (_, scan) = explanation.plan.walk().find(|(_, it)| it.op == "Scan" && it.detail.contains("big")).unwrap();
        assert!(matches!(scan.actual, Some(Filtered(..20000))), "{sql}: {:?}", scan.actual);
    }
    assert_eq!(counts(&analyze(&db, "SELECT sum(n) FROM big"), "Scan"), [Complete(20000)]);
}

#[test]
fn each_node_has_its_own_memory_and_spills() {
    let db = Fixture::new("CREATE TABLE t AS SELECT value * 7919 % 300007 AS n FROM range(300000)");
    let sort = || {
        let explanation = analyze(&db, "SELECT n FROM t ORDER BY n");
        let usage = |op| explanation.plan.walk().find(|(_, node)| node.op == op).unwrap().1.usage.unwrap();
        assert_eq!((usage("Scan").peak_bytes, usage("Scan").spilled_bytes), (0, 0));
        usage("Sort")
    };
    let in_memory = sort();
    assert!(in_memory.peak_bytes >= 1_000_000 && in_memory.spilled_bytes == 0, "{in_memory:?}");
    assert!(!in_memory.elapsed.is_zero());

    db.execute(
        "SET datafusion.execution.target_partitions = 1; SET datafusion.runtime.memory_limit = '2M';
         SET datafusion.execution.sort_spill_reservation_bytes = 200000",
    );
    let spilled = sort();
    assert!(spilled.peak_bytes <= 2 << 20 && spilled.spilled_bytes >= 1_000_000, "{spilled:?}");
}

#[test]
fn the_statement_explain_shows_the_operators_that_run() {
    let (db, _folder) = with_big_table(Counting::AsRun);
    let names = |text: &str| -> Vec<String> {
        let words = text.split(|it: char| !it.is_alphanumeric());
        words.filter(|word| word.ends_with("Exec")).map(str::to_owned).collect()
    };
    for sql in [
        "SELECT n FROM big LIMIT 3",
        "SELECT town, count(*) FROM big JOIN owners ON n = id GROUP BY town ORDER BY town",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT n FROM r",
    ] {
        let run = names(&show(db.prepare(sql).physical_plan()));
        assert!(!run.is_empty());
        for explain in ["EXPLAIN", "EXPLAIN ANALYZE"] {
            assert_eq!(names(&db.rows(db.prepare(&format!("{explain} {sql}"))).concat()), run, "{explain} {sql}");
        }
    }
}
