//! A subquery fails if an outer row needs it, and only then: in batch, on a stream, and in a plan for a cluster.

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use vaterite_algebra::ChangeKinds;
use vaterite_datafusion::{Mode, Options, StandardPlan, Statement};
use vaterite_tests::engine::{DEFAULT_TIMEOUT, Engine, EntryPoint};
use vaterite_tests::live::Live;
use vaterite_tests::{Fixture, rows_of, show};

const TABLES: [&str; 2] = ["CREATE TABLE o (k INT) AS VALUES (0), (5)", "CREATE TABLE i (k INT) AS VALUES (0), (5)"];

/// A query in which `{over}` is a bound that no row of `o` exceeds, and its rows.
type Case = (&'static str, &'static [&'static str]);

const FAILING: &str = "(SELECT 10 / k FROM i)";

/// Their outer rows are the same on each run.
const STEADY: &[Case] = &[
    ("SELECT k FROM o WHERE k > {over} AND k IN {failing}", &[]),
    ("SELECT k FROM o WHERE k > {over} AND k NOT IN {failing}", &[]),
    ("SELECT k FROM o WHERE k > {over} AND k > ALL {failing}", &[]),
    ("SELECT k FROM o WHERE k <= {over} OR k IN {failing}", &["0", "5"]),
    ("SELECT k FROM o WHERE k > {over} AND k NOT IN {failing} AND k + 1 IN {failing} AND -k IN {failing}", &[]),
    ("SELECT k FROM (SELECT * FROM o WHERE k > {over}) WHERE k IN {failing}", &[]),
    ("SELECT k FROM o GROUP BY k HAVING sum(k) > {over} AND k IN {failing}", &[]),
    ("SELECT a.k FROM o a JOIN o b ON a.k = b.k AND b.k > {over} WHERE a.k IN {failing}", &[]),
    ("SELECT a.k FROM o a LEFT JOIN o b ON a.k > {over} AND b.k IN {failing}", &["0", "5"]),
    ("SELECT count(*) FROM o a FULL JOIN o b ON a.k > {over} AND b.k IN {failing}", &["4"]),
    ("SELECT CASE WHEN k > {over} THEN k IN {failing} ELSE true END FROM o", &["true", "true"]),
    ("SELECT count(k IN {failing}) FILTER (WHERE k > {over}) FROM o", &["0"]),
    ("SELECT count(*) FILTER (WHERE k > {over} AND k IN {failing}) FROM o", &["0"]),
    ("SELECT count(k IN {failing}) FILTER (WHERE k IN (SELECT k FROM o WHERE k > {over})) FROM o", &["0"]),
    // Other kinds of subqueries, and of errors.
    ("SELECT k FROM o WHERE k > {over} AND k > (SELECT max(10 / k) FROM i)", &[]),
    ("SELECT CASE WHEN k > {over} THEN (SELECT max(10 / k) FROM i) ELSE 1 END FROM o", &["1", "1"]),
    ("SELECT CASE WHEN k > {over} THEN (SELECT 10 / min(k) FROM i HAVING count(*) > 1) END FROM o", &["NULL", "NULL"]),
    ("SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM i WHERE 10 / k > 99)", &[]),
    ("SELECT k FROM o WHERE k > {over} AND k IN (SELECT k FROM i WHERE k = (SELECT k FROM i))", &[]),
    ("SELECT k FROM o WHERE k > {over} AND k IN (SELECT b.k FROM i a, i b WHERE 10 / a.k = b.k)", &[]),
    ("SELECT k FROM o WHERE k > {over} AND k IN (SELECT k FROM i WHERE k >= 0 AND k IN {failing})", &[]),
    ("SELECT a.k FROM o a JOIN o b ON a.k + b.k > {over} WHERE a.k > (SELECT max(10 / k) FROM i)", &[]),
    ("SELECT a.k FROM o a JOIN o b ON a.k + b.k > {over} WHERE a.k = (SELECT k FROM i)", &[]),
    ("SELECT k FROM o WHERE k > {over} AND k IN (VALUES (1 / 0), (2))", &[]),
    // Within a correlated subquery.
    (
        "SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM i WHERE i.k = o.k AND i.k > (SELECT max(10 / k) FROM i))",
        &[],
    ),
    ("SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM i WHERE i.k = o.k AND i.k > (SELECT k FROM i))", &[]),
    ("SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM i WHERE o.k IN {failing})", &[]),
    (
        "SELECT CASE WHEN k > {over} THEN (SELECT count(*) FROM i WHERE i.k + o.k IN {failing}) END FROM o",
        &["NULL", "NULL"],
    ),
    ("SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM i WHERE 10 / i.k > 1 AND i.k = o.k)", &[]),
    ("SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM {failing} f (q) WHERE q = o.k)", &[]),
    (
        "SELECT CASE WHEN k > {over} THEN (SELECT max(q) FROM {failing} f (q) WHERE q <> k) ELSE 1 END FROM o",
        &["1", "1"],
    ),
    ("SELECT k FROM o WHERE k > {over} AND EXISTS (SELECT 1 FROM i WHERE i.k = o.k AND i.k IN {failing})", &[]),
    ("SELECT k FROM o WHERE EXISTS (SELECT 1 FROM i WHERE i.k = o.k AND o.k > {over} AND i.k IN {failing})", &[]),
    ("SELECT (SELECT count(*) FROM i WHERE i.k > o.k + {over} AND i.k IN {failing}) FROM o", &["0", "0"]),
    ("SELECT n FROM o, LATERAL (SELECT count(*) n FROM i WHERE i.k > o.k + {over} AND i.k IN {failing})", &["0", "0"]),
];

/// A second run could give them other outer rows.
const UNSTEADY: &[Case] = &[
    ("SELECT k FROM o WHERE k + random() > {over} AND k IN {failing}", &[]),
    ("SELECT k FROM o WHERE k + random() > {over} AND k NOT IN {failing}", &[]),
    ("SELECT k FROM (SELECT k FROM o LIMIT 2) WHERE k > {over} AND k IN {failing}", &[]),
    ("SELECT k FROM (SELECT k FROM o LIMIT 2) WHERE k > {over} AND k > (SELECT max(10 / k) FROM i)", &[]),
    (
        "SELECT k FROM (SELECT k, row_number() OVER (PARTITION BY k ORDER BY k) r FROM o) \
         WHERE r = 1 AND k > {over} AND k IN {failing}",
        &[],
    ),
    (
        "SELECT CASE WHEN k > {over} THEN (SELECT max(10 / (i.k - t.k)) FROM i) END FROM (SELECT k FROM o LIMIT 2) t",
        &["NULL", "NULL"],
    ),
];

const BATCH_ONLY: &[Case] = &[
    ("SELECT CASE WHEN k + random() > {over} THEN k IN {failing} ELSE true END FROM o", &["true", "true"]),
    ("SELECT count(k IN {failing}) FILTER (WHERE k + random() > {over}) FROM o", &["0"]),
    (
        "WITH RECURSIVE r (n) AS (SELECT 5 UNION ALL SELECT n + 1 FROM r WHERE n > {over} AND n < 9 AND n IN {failing}) \
         SELECT * FROM r",
        &["5"],
    ),
    (
        "WITH RECURSIVE r (n) AS (SELECT 5 UNION ALL SELECT n FROM r) \
         SELECT CASE WHEN n > {over} THEN n IN {failing} ELSE true END FROM r LIMIT 2",
        &["true", "true"],
    ),
    (
        "WITH RECURSIVE r (n) AS (SELECT 2 UNION ALL SELECT n - 1 FROM r WHERE 10 / n > 0) \
         SELECT k FROM o WHERE k > {over} AND k IN (SELECT n FROM r)",
        &[],
    ),
];

fn spelled(template: &str, bound: i32) -> String {
    template.replace("{failing}", FAILING).replace("{over}", &bound.to_string())
}

/// `run` must give each case its rows, and the subquery's error once the bound is below a row.
fn check<'a>(cases: impl IntoIterator<Item = &'a Case>, run: impl Fn(&str) -> Result<Vec<String>, String>) {
    let mut faults = Vec::new();
    for &(template, expected) in cases {
        let [unneeded, needed] = [99, 3].map(|bound| spelled(template, bound));
        match run(&unneeded) {
            Ok(rows) if rows == expected => {}
            other => faults.push(format!("{unneeded}\n  gave {other:?}")),
        }
        match run(&needed) {
            Err(error) if error.contains("by zero") || error.contains("more than one row") => {}
            other => faults.push(format!("{needed}\n  gave {other:?}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn sorted(rows: impl Iterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<String> = rows.collect();
    rows.sort();
    rows
}

fn four_partitions() -> Options {
    Options::default().with_session(SessionConfig::new().with_target_partitions(4).with_batch_size(64))
}

#[test]
fn in_batch() {
    for entry_point in [EntryPoint::Environment, EntryPoint::VateriteSql] {
        let engine = Engine::new(entry_point, four_partitions());
        TABLES.iter().for_each(|table| _ = engine.run(table, DEFAULT_TIMEOUT).unwrap());
        check(STEADY.iter().chain(UNSTEADY).chain(BATCH_ONLY), |sql| {
            let batches = engine.run(sql, DEFAULT_TIMEOUT).map_err(|failure| failure.to_string())?;
            Ok(sorted(batches.iter().flat_map(rows_of)))
        });
    }
}

#[test]
fn on_streams() {
    // Each may be the first to have its rows.
    for streams in [&["o"][..], &["i"], &["o", "i"], &["i", "o"]] {
        let mut live = Live::new(four_partitions(), &TABLES.join(";"));
        streams.iter().for_each(|stream| live.make_stream(stream, ""));
        check(STEADY.iter().chain(UNSTEADY), |sql| {
            let mut job = live.try_start(sql).map_err(|error| error.to_string())?;
            for stream in streams {
                job.try_feed(stream, &["0", "5"])?;
            }
            job.try_end()?;
            Ok(job.rows())
        });
    }
}

/// Runs the plan for a cluster as its scheduler would: with none of DataFusion's logical rules.
fn run_standard(db: &Fixture, sql: &str) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let plan = db.wait(db.environment.plan_standard(&Statement::split(sql)[0]))?.ok_or("it is no query")?;
    let state = SessionStateBuilder::new_with_default_features().with_config(plan.session).with_optimizer_rules(vec![]);
    let context = SessionContext::new_with_state(state.build());
    StandardPlan::functions().into_iter().for_each(|function| context.register_udf(function));
    let batches = db.wait(async { context.execute_logical_plan(plan.logical).await?.collect().await })?;
    Ok(sorted(batches.iter().flat_map(rows_of)))
}

#[test]
fn on_a_cluster() {
    let db = Fixture::new(&TABLES.join(";"));
    check(STEADY, |sql| run_standard(&db, sql).map_err(|error| error.to_string()));

    let chain = format!(
        "SELECT k FROM o WHERE k > {{over}}{}",
        (0..9).map(|n| format!(" AND k + {n} IN {{failing}}")).collect::<String>()
    );
    let unsteady = UNSTEADY.iter().map(|&(template, _)| (template, "other outer rows on each run"));
    for (template, reason) in unsteady.chain([(&*chain, "too many others guard it")]) {
        let error = run_standard(&db, &spelled(template, 99)).expect_err(template).to_string();
        assert!(error.contains("cannot guard a subquery") && error.contains(reason), "{template} gave {error}");
    }
    let pairs = "SELECT a.k FROM o a JOIN o b ON a.k + b.k > 99 AND 10 / a.k > b.k";
    assert!(run_standard(&db, pairs).unwrap().is_empty());
    // Here it is enough that the limit leaves a row.
    let top = "SELECT k FROM (SELECT k FROM o WHERE k > 1 LIMIT 1) WHERE k IN (SELECT 25 / k FROM i WHERE k > 0)";
    assert_eq!(run_standard(&db, top).unwrap(), ["5"]);
}

#[test]
fn many_that_fail_are_each_asked_about_once() {
    let db = Fixture::new(&TABLES.join(";"));
    let conjuncts: String = (0..24).map(|n| format!(" AND k + {n} IN {FAILING}")).collect();
    db.check(&format!("SELECT k FROM o WHERE k > 99{conjuncts}"), &[]);
}

#[test]
fn the_outer_rows_are_read_once_and_after_the_semi_join_if_that_pays() {
    let db = Fixture::new(
        "CREATE TABLE facts AS SELECT value % 1000 AS k, value % 50 AS other FROM range(20000);
         CREATE TABLE others AS SELECT value % 50 AS other FROM range(500);
         CREATE TABLE few (text TEXT) AS VALUES ('7'), ('7');",
    );
    let sql = "SELECT count(*) FROM facts JOIN others USING (other) WHERE k IN (SELECT CAST(text AS BIGINT) FROM few)";
    db.check(sql, &["200"]);
    let shown = show(db.prepare(sql).physical_plan());
    let joins: Vec<&str> = shown.lines().filter(|line| line.contains("JoinExec")).collect();
    assert!(matches!(joins[..], [upper, lower] if upper.contains("Inner") && lower.contains("Semi")), "{shown}");
    assert_eq!(shown.matches("DataSourceExec").count(), 3, "{shown}");
}

#[test]
fn a_stream_that_only_inserts_stays_so() {
    let sql = format!("SELECT k FROM o WHERE k > 1 AND k IN {FAILING}");
    let mut live = Live::new(four_partitions().with_mode(Mode::Stream), &TABLES.join(";"));
    let changes = |live: &Live| live.explain(&sql).unwrap().plan.changes;
    assert_eq!(changes(&live), Some(ChangeKinds::INSERTS), "over replayed tables");
    ["o", "i"].iter().for_each(|stream| live.make_stream(stream, ""));
    assert_eq!(changes(&live), Some(ChangeKinds::INSERTS));

    let mut job = live.start(&sql);
    assert!(job.feed("o", &["2", "5"]).is_empty());
    assert_eq!(job.feed("i", &["5"]), ["+I 2"]);
    assert!(job.try_feed("i", &["0"]).unwrap_err().contains("by zero"));
}

#[test]
fn a_join_whose_stream_is_optimized_away_still_fails() {
    let mut live = Live::new(four_partitions(), &format!("{}; CREATE TABLE s (k INT)", TABLES.join(";")));
    live.make_stream("s", "");
    let outer = "SELECT k FROM (SELECT value AS k FROM range(1000) UNION ALL SELECT k FROM s WHERE false)";
    let mut job = live.start(&format!("{outer} WHERE k > 1 AND k IN {FAILING} UNION ALL SELECT k FROM s"));
    assert!(job.try_end().unwrap_err().contains("by zero"));
}

#[test]
fn a_limit_above_a_join_ends_an_endless_recursion() {
    let db = Fixture::new(&TABLES.join(";"));
    // Joins wait for a full batch, and each round has one row.
    db.execute("SET datafusion.execution.batch_size = 64");
    let numbers = "WITH RECURSIVE r (n) AS (SELECT 5 UNION ALL SELECT n + 1 FROM r)";
    db.check(&format!("{numbers} SELECT n FROM r JOIN o ON n = k LIMIT 1"), &["5"]);
    db.check(&format!("{numbers} SELECT n > 5 FROM r WHERE n NOT IN (SELECT k FROM o) LIMIT 1"), &["true"]);
    let failing = format!("{numbers} SELECT n FROM r JOIN o ON n = k WHERE n IN {FAILING} LIMIT 1");
    assert!(db.error(&failing).to_string().contains("by zero"));
}
