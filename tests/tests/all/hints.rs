//! Hints in SQL comments.

use vaterite_algebra::Plan;
use vaterite_datafusion::{Optimizer, Options, Place};
use vaterite_metadata::Source;
use vaterite_tests::{Fixture, PETS, rows};

/// The classes of the nodes of a query as it was written, from the top down, with the figures of hints.
fn shape(db: &Fixture, sql: &str) -> String {
    let plan = Plan::new();
    let tree = plan.show_tree(db.import(&plan, sql));
    let lines = tree.lines().map(str::trim);
    let short = lines.map(|line| if line.starts_with("Hint") { line } else { line.split(' ').next().unwrap() });
    short.collect::<Vec<_>>().join(" < ")
}

#[test]
fn a_hint_describes_its_block_before_order_and_limit() {
    let db = Fixture::new(PETS);
    for (sql, expected) in [
        ("SELECT /*+ ROWS(7) */ * FROM pets", "Hint rows 7 < Scan"),
        ("SELECT /*+ rows(7), Width(2.5) */ /*+BYTES(1e3)*/ * FROM pets", "Hint rows 7, bytes 1000, width 2.5 < Scan"),
        ("SELECT /*+ FILTER_FACTOR(.5) */ * FROM pets WHERE age > 1", "Hint filter_factor 0.5 < Filter < Scan"),
        ("SELECT /*+ ROWS(7) */ * FROM pets ORDER BY age LIMIT 2 OFFSET 1", "Limit < Sort < Hint rows 7 < Scan"),
        ("SELECT /*+ ROWS(7) */ pet FROM pets ORDER BY age", "Project < Sort < Hint rows 7 < Project < Scan"),
        ("SELECT DISTINCT /*+ ROWS(7) */ * FROM pets", "Hint rows 7 < Aggregate < Scan"),
        ("SELECT /*+ ROWS(7) */ * FROM (SELECT * FROM pets ORDER BY 1 LIMIT 2)", "Hint rows 7 < Limit < Sort < Scan"),
        (
            "SELECT /*+ ROWS(7) */ * FROM pets UNION ALL SELECT /*+ ROWS(8) */ * FROM pets LIMIT 1",
            "Limit < SetOperation < Hint rows 7 < Scan < Hint rows 8 < Scan",
        ),
        (
            "SELECT * FROM owners WHERE EXISTS (SELECT /*+ ROWS(7) */ * FROM pets WHERE owner = id)",
            "Filter < Scan < Hint rows 7 < Filter < Scan",
        ),
        ("WITH p AS (SELECT /*+ ROWS(7) */ * FROM pets) SELECT * FROM p", "Hint rows 7 < Scan"),
        ("CREATE VIEW v AS SELECT /*+ ROWS(7) */ * FROM pets; SELECT * FROM v", "Hint rows 7 < Scan"),
    ] {
        let (setup, query) = sql.rsplit_once(';').unwrap_or(("", sql));
        db.execute(setup);
        assert_eq!(shape(&db, query), expected, "{sql}");
    }
}

#[test]
fn hints_change_no_result() {
    let db = Fixture::new(PETS);
    for sql in [
        "SELECT pet FROM pets ORDER BY age DESC, pets.pet LIMIT 2 OFFSET 1 + 1",
        "SELECT pet FROM pets ORDER BY pet LIMIT 1, 2",
        "SELECT DISTINCT ON (owner) pet FROM pets ORDER BY owner, pet",
        "SELECT * FROM owners a, owners b WHERE a.id = b.id + 1 ORDER BY a.id",
        "SELECT id, name FROM owners UNION SELECT 1.5, pet FROM pets EXCEPT SELECT 1, 'Ann' ORDER BY 1, 2",
        "SELECT id, (SELECT count(*) FROM pets WHERE owner = id) AS n FROM owners ORDER BY id",
        "SELECT id FROM owners WHERE id NOT IN (SELECT age FROM pets WHERE age > 0) ORDER BY id",
        "SELECT id FROM owners WHERE EXISTS (SELECT 1 FROM pets WHERE owner = id) ORDER BY id",
        "SELECT id FROM owners WHERE id IN (SELECT age FROM pets ORDER BY age LIMIT 1) OR id IN (SELECT 1) ORDER BY id",
        "SELECT id FROM owners WHERE id > ALL (SELECT owner FROM pets WHERE owner < 2) ORDER BY id",
        "SELECT id, n FROM owners, LATERAL (SELECT count(*) AS n FROM pets WHERE owner = id) p ORDER BY id",
        "SELECT pet FROM pets WHERE age = (SELECT max(age) FROM pets)",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT n FROM r ORDER BY n",
        "CREATE OR REPLACE TABLE t AS SELECT id FROM owners; INSERT INTO t SELECT 9; SELECT id FROM t ORDER BY id",
    ] {
        let hinted = sql.replace("SELECT", "SELECT /*+ ROWS(1000) */");
        let [plain, hinted] = [sql, &hinted].map(|sql| db.execute(sql).remove(0));
        assert_eq!((rows(&hinted), hinted.fallback), (rows(&plain), None), "{sql}");
    }
}

#[test]
fn a_hint_replaces_the_estimate() {
    let plan = Fixture::new(PETS).explain("SELECT /*+ ROWS(1000) */ pet FROM pets WHERE age > 3").plan;
    assert_eq!((plan.rows, plan.source), (Some(1000.0), Some(Source::Hint)));
}

#[test]
fn column_pruning_passes_a_hint_and_filters_do_not() {
    let sql = "SELECT pet FROM (SELECT /*+ ROWS(1000) */ * FROM pets) WHERE pet > 'd'";
    let plan = Fixture::new(PETS).explain(sql).plan;
    let nodes: Vec<_> = plan.walk().map(|(_, node)| format!("{} {}", node.op, node.detail)).collect();
    assert_eq!(nodes, ["Filter pet > 'd'", "Hint rows 1000", "Scan pets [pet]"]);
}

#[test]
fn stock_planning_ignores_hints() {
    let db = Fixture::with_options(Options::default().with_optimizer(Optimizer::Stock), PETS);
    assert_eq!(db.explain("SELECT /*+ ROWS(1000) WIDTH() */ * FROM pets").plan.rows, Some(5.0));
    let db = Fixture::new(PETS);
    let too_wide = (0..13).map(|it| format!("age + {it}")).collect::<Vec<_>>().join(", ");
    let sql = format!("SELECT count(*) FROM (SELECT /*+ ROWS(1000) */ * FROM pets) GROUP BY CUBE ({too_wide})");
    assert!(db.explain(&sql).fallback.is_some());
}

#[test]
fn hints_of_other_systems_are_ignored() {
    let others = "BROADCAST(p) FIRST_ROWS(10) ALL_ROWS ROWID(p) LEADING((rows b) c) Rows(a b #10) REPARTITION(3) é(";
    let sql = format!("SELECT /*+ {others} */ /* ROWS(1) */ * FROM pets /*+ OPTIONS('a'='b') */");
    assert_eq!(shape(&Fixture::new(PETS), &sql), "Scan");
}

#[test]
fn a_malformed_hint_is_an_error_with_its_place() {
    let db = Fixture::new("");
    for (sql, line, column, expected) in [
        ("SELECT /*+ ROW(5) */ 1", 1, 12, "did you mean `ROWS`?"),
        ("SELECT /*+ ROWS(5)\n  FilterFactor(0.1) */ 1", 2, 3, "did you mean `FILTER_FACTOR`?"),
        ("SELECT /*+ ROWS(many) */ 1", 1, 12, "ROWS takes a number"),
        ("SELECT /*+ ROWS(-1) */ 1", 1, 12, "ROWS takes a number"),
        ("SELECT /*+ BYTES(NaN) */ 1", 1, 12, "BYTES takes a number"),
        ("SELECT /*+ ROWS(5 */ 1", 1, 12, "ROWS takes a number"),
        ("SELECT /*+ FILTER_FACTOR(2) */ 1", 1, 12, "from 0 to 1"),
        ("SELECT /*+ ROWS(1) ROWS(2) */ 1", 1, 20, "given twice"),
        ("SELECT 1 /*+ ROWS(1) */", 1, 14, "right after SELECT"),
    ] {
        let error = db.error(sql);
        assert!(error.to_string().contains(expected), "{sql}: {error}");
        assert_eq!(error.place(), Some(Place { line, column }), "{sql}");
    }
}
