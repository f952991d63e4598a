//! Explanations, and what `explain` does with statements that are not queries.

use tempfile::TempDir;
use vaterite_datafusion::{Explanation, Optimizer, Options, Role, TableEnvironment};
use vaterite_metadata::Backend;
use vaterite_tests::{Fixture, PETS, rows};

fn ops(explanation: &Explanation) -> Vec<&str> {
    explanation.plan.walk().map(|(_, node)| node.op.as_str()).collect()
}

#[test]
fn a_distinct_goes_only_where_a_key_proves_it_needless() {
    let db = Fixture::new(
        "CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE, loose INT NOT NULL, UNIQUE (loose) NOT ENFORCED);
         INSERT INTO t VALUES (1, NULL, 5), (2, NULL, 5)",
    );
    assert_eq!(ops(&db.explain("SELECT DISTINCT id FROM t")), ["Scan"]);
    db.check("SELECT DISTINCT code FROM t", &["NULL"]);
    db.check("SELECT DISTINCT loose FROM t", &["5"]);
    db.check("SELECT code, count(*) FROM t GROUP BY code", &["NULL 2"]);
}

#[test]
fn keys_carry_the_names_of_the_result() {
    let explanation = Fixture::new(PETS).explain("SELECT name, id AS number FROM owners");
    assert_eq!(explanation.plan.unique_keys, [["number"]]);
}

#[test]
fn a_subquery_is_shown_under_its_node() {
    let explanation = Fixture::new(PETS).explain("SELECT age FROM pets WHERE age > (SELECT max(id) FROM owners)");
    let inputs: Vec<_> = explanation.plan.inputs.iter().map(|input| (input.op.as_str(), input.role)).collect();
    assert_eq!(inputs, [("Scan", Role::Input), ("HashAggregate", Role::Subquery)]);
}

#[test]
fn both_back_ends_agree_and_dispatchers_carry_over() {
    let sql = "SELECT town, count(*) FROM owners JOIN pets ON id = owner WHERE age > 3 GROUP BY town";
    let [jit, portable] = [Backend::Jit, Backend::Portable].map(|backend| {
        let db = Fixture::with_options(Options::default().with_backend(backend), PETS);
        let (first, second) = (db.explain(sql), db.explain(sql));
        assert_eq!((second.backend, second.counters.regenerations), (backend, 0));
        assert!(second.counters.calls > 0);
        first.plan.walk().map(|(_, node)| (node.rows, node.bytes, node.unique_keys.clone())).collect::<Vec<_>>()
    });
    assert_eq!(jit, portable);
}

#[test]
fn stock_shows_the_plan_of_datafusion() {
    let db = Fixture::with_options(Options::default().with_optimizer(Optimizer::Stock), PETS);
    let explanation = db.explain("SELECT name FROM owners JOIN pets ON id = owner");
    assert!(ops(&explanation).contains(&"HashJoinExec"));
    assert_eq!((explanation.fallback, explanation.counters.calls), (None, 0));
}

#[test]
fn what_vaterite_cannot_run_is_left_to_stock_planning() {
    let db = crate::guards::fallback::with_declined_table();
    let reason = Some("not supported: running Teleport, which is not DataFusion's");
    assert_eq!(db.explain("SELECT * FROM t").fallback.as_deref(), reason);
    let result = db.execute("SELECT * FROM t").remove(0);
    assert_eq!((result.fallback.as_deref(), rows(&result)), (reason, vec!["7".to_owned(); 2]));
}

#[test]
fn statements_can_be_planned_on_any_thread() {
    let db = Fixture::new("");
    let environment = TableEnvironment::new(Options::default());
    let task = async move {
        environment.run_script(PETS).await?;
        environment.explain_script("SELECT * FROM pets").await
    };
    let explanations = db.wait(async { tokio::spawn(task).await }).unwrap().unwrap();
    assert_eq!(explanations[0].plan.rows, Some(5.0));
}

#[test]
fn explain_runs_no_query_and_writes_no_file() {
    let (db, folder) = (Fixture::new(PETS), TempDir::new().unwrap());
    let path = folder.path().join("out.csv");
    let copy = format!("COPY (SELECT id / 0 AS n FROM owners) TO '{}'", path.display());
    assert_eq!(db.explain(&copy).plan.rows, Some(3.0));
    assert!(!path.exists());
    let copied = db.explain("CREATE TABLE failing AS SELECT id / 0 AS n FROM owners; SELECT * FROM failing");
    assert!(copied.plan.rows > Some(0.0));
    assert_eq!(db.explain("INSERT INTO owners VALUES (4, 'Di', NULL); SELECT * FROM owners").plan.rows, Some(4.0));
}

#[test]
fn sql_explains_the_query_that_fills_a_table() {
    let db = Fixture::new("CREATE TABLE t (a BIGINT)");
    for statement in ["INSERT INTO t", "CREATE TABLE u AS"] {
        let result = db.execute(&format!("EXPLAIN {statement} SELECT value FROM range(5) WHERE value > 2")).remove(0);
        assert_eq!(result.fallback, None);
        assert!(vaterite_tests::rows(&result).concat().contains("Filter value > 2"));
    }
    db.check("SELECT count(*) FROM t", &["0"]);
}
