//! Statistics, feedback and provider files in a plain `SessionContext`.

use std::path::Path;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use tempfile::TempDir;
use vaterite_datafusion::{AnalyzeOptions, Change, Explanation, Feedback, Statistics, VateriteContext, WithVaterite};
use vaterite_tests::{Fixture, show};

const SALES: &str = "SELECT value AS id, value % 200 AS item, value * value % 13 AS shop FROM range(6000)";
const ITEMS: &str = "SELECT value AS item, value % 50 AS kind FROM range(200)";
const JOIN: &str = "SELECT id FROM sales JOIN items ON sales.item = items.item WHERE kind = 3 AND shop = 1";

fn session(db: &Fixture, folder: Option<&Path>) -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(4).with_batch_size(16);
    let builder = SessionStateBuilder::new_with_default_features().with_config(config);
    let context = SessionContext::new_with_state(builder.with_vaterite().build());
    for (name, rows) in [("sales", SALES), ("items", ITEMS)] {
        match folder.map(|folder| folder.join(format!("{name}.parquet"))) {
            Some(path) => db.wait(context.register_parquet(name, path.to_str().unwrap(), ParquetReadOptions::new())),
            None => db.wait(context.sql(&format!("CREATE TABLE {name} AS {rows}"))).map(drop),
        }
        .unwrap();
    }
    context
}

/// Parquet tables with a declared key, and their statistics, as the command collects them.
fn analyzed_files() -> (TempDir, Fixture, Statistics) {
    let folder = TempDir::new().unwrap();
    let db = Fixture::new("");
    db.write_parquet(&folder.path().join("sales.parquet"), SALES);
    db.write_parquet(&folder.path().join("items.parquet"), ITEMS);
    db.environment.register_folder(folder.path()).unwrap();
    db.execute("ALTER TABLE items ADD PRIMARY KEY (item)");
    let statistics = db.wait(db.environment.analyze(&AnalyzeOptions::default())).unwrap();
    db.wait(db.environment.load_statistics(&statistics)).unwrap();
    (folder, db, statistics)
}

fn explain(db: &Fixture, context: &SessionContext, sql: &str) -> Explanation {
    db.wait(context.explain(&db.wait(context.sql(sql)).unwrap())).unwrap()
}

#[test]
fn loaded_statistics_give_the_estimates_of_the_command() {
    let (folder, db, statistics) = analyzed_files();
    let context = session(&db, Some(folder.path()));
    let expected = db.explain(JOIN).plan.rows;
    assert_ne!(explain(&db, &context, JOIN).plan.rows, expected);
    assert_eq!(db.wait(context.load_statistics(&statistics)).unwrap(), []);
    assert_eq!(explain(&db, &context, JOIN).plan.rows, expected);
}

#[test]
fn a_recorded_key_is_a_fact_only_while_its_files_are_unchanged() {
    let (folder, db, statistics) = analyzed_files();
    let context = session(&db, Some(folder.path()));
    db.wait(context.load_statistics(&statistics)).unwrap();
    let distinct = "SELECT DISTINCT item FROM items";
    assert_eq!(explain(&db, &context, distinct).plan.op, "Scan");

    db.write_parquet(&folder.path().join("items.parquet"), &format!("{ITEMS} UNION ALL {ITEMS}"));
    assert_eq!(
        db.wait(db.wait(context.sql(distinct)).unwrap().collect())
            .unwrap()
            .iter()
            .map(|it| it.num_rows())
            .sum::<usize>(),
        200
    );
    let stale = db.wait(context.load_statistics(&statistics)).unwrap();
    assert_eq!(stale.iter().map(|it| (&*it.name, it.change)).collect::<Vec<_>>(), [("items", Change::Files)]);
}

#[test]
fn tables_in_memory_get_runtime_filters_and_array_joins() {
    let db = Fixture::new("");
    let context = session(&db, None);
    let statistics = db.wait(context.analyze(&AnalyzeOptions::default())).unwrap();
    db.wait(context.load_statistics(&statistics)).unwrap();
    let operators = |sql| show(&db.wait(db.wait(context.sql(sql)).unwrap().create_physical_plan()).unwrap());

    let filtered = operators(
        "SELECT n FROM items i JOIN (SELECT item, count(*) AS n FROM sales GROUP BY item) s ON s.item = i.item WHERE kind = 3",
    );
    assert!(filtered.lines().any(|line| line.contains("FilterExec") && line.contains("DynamicFilter")), "{filtered}");
    let array = operators("SELECT sum(id - kind) FROM sales s JOIN items i ON s.id = i.item * 30 WHERE kind < 2");
    assert!(array.contains("ArrayTableExec"), "{array}");
}

#[test]
fn feedback_and_provider_files_change_the_next_plan() {
    let db = Fixture::new("");
    let context = session(&db, None);
    let feedback = Feedback::new();
    context.use_feedback(&feedback).unwrap();
    let analyzed = db.wait(context.explain_analyze(&db.wait(context.sql(JOIN)).unwrap())).unwrap();
    let actual = analyzed.plan.actual.unwrap().complete().map(|rows| rows as f64);
    assert_ne!(analyzed.plan.rows, actual);
    assert!(feedback.learn(&analyzed) > 0);
    assert_eq!(explain(&db, &context, JOIN).plan.rows, actual);

    let folder = TempDir::new().unwrap();
    let file = folder.path().join("mine.toml");
    std::fs::write(&file, "[[handler]]\nkind = \"row_count\"\nclass = \"Scan\"\nformula = 77").unwrap();
    context.load_provider_file(&file).unwrap();
    assert_eq!(explain(&db, &context, "SELECT * FROM items").plan.rows, Some(77.0));
}

#[test]
fn a_session_without_vaterite_says_so() {
    let error = SessionContext::new().use_feedback(&Feedback::new()).unwrap_err();
    assert!(error.to_string().contains("with_vaterite()"), "{error}");
}
