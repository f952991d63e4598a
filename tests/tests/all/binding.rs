//! Our front end, where `cases/binding.slt` cannot show it: names, plans and long statements.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use vaterite_datafusion::{Optimizer, Options, VateriteContext, WithVaterite};
use vaterite_tests::Fixture;

const TABLES: &str = "CREATE TABLE a (k INT, x INT) AS VALUES (1, 10); CREATE TABLE b (y INT, k INT) AS VALUES (20, 1)";

fn names(db: &Fixture, sql: &str) -> Vec<String> {
    db.execute(sql)[0].schema.fields().iter().map(|field| field.name().clone()).collect()
}

fn session() -> SessionContext {
    SessionContext::from(SessionStateBuilder::new_with_default_features().with_vaterite().build())
}

#[test]
fn columns_keep_the_names_that_stock_gives_them() {
    let ours = Fixture::new(TABLES);
    let stock = Fixture::with_options(Options::default().with_optimizer(Optimizer::Stock), TABLES);
    for sql in [
        "SELECT k, k + 1, sum(k), count(*), max(b.k), (SELECT max(x) FROM a) FROM a FULL JOIN b USING (k) GROUP BY k",
        "SELECT (k, x) = (1, 10), ROW(k, x) IN (ROW(1, 2)), -1.23456789012345678901, 'a' SIMILAR TO 'a' FROM a",
        "SELECT sum(x) FILTER (WHERE (k, x) > (1, 2)), sum(random()) = sum(random()) FROM a",
        "SELECT sum(x) OVER w FROM a WINDOW w AS (PARTITION BY k)",
    ] {
        assert_eq!(names(&ours, sql), names(&stock, sql), "{sql}");
    }
}

#[test]
fn a_result_has_the_names_that_were_written() {
    let db = Fixture::new(TABLES);
    assert_eq!(names(&db, "SELECT k, k, x AS k, 1 AS one, 2 AS one FROM a"), ["k", "k", "k", "one", "one"]);
    assert_eq!(names(&db, "SELECT * FROM b NATURAL JOIN a"), ["k", "y", "x"]);
}

#[test]
fn the_stock_optimizer_has_the_stock_binder() {
    let stock = Fixture::with_options(Options::default().with_optimizer(Optimizer::Stock), TABLES);
    assert!(stock.error("SELECT k, k FROM a").to_string().contains("unique expression names"));
}

#[test]
fn a_regrouped_union_has_the_values_of_the_chain() {
    let db = Fixture::new("");
    let middle = " UNION ALL SELECT 1 UNION ALL SELECT 2.5".repeat(501);
    db.check(&format!("SELECT DISTINCT a FROM (SELECT 'x' AS a {middle})"), &["1", "2.5", "x"]);
    let nested = "(SELECT 3 UNION ALL SELECT 'x')";
    db.check(&format!("SELECT DISTINCT a FROM (SELECT 1 AS a {middle} UNION ALL {nested})"), &["1.0", "2.5", "3", "x"]);
}

/// The marked definitions in the bound plan of `sql`, once for each reader.
async fn volatile_ctes(context: &SessionContext, sql: &str) -> Vec<LogicalPlan> {
    let mut found = Vec::new();
    let note = |node: &LogicalPlan| {
        if matches!(node, LogicalPlan::Extension(extension) if extension.node.name() == "VateriteVolatileCte") {
            found.push(node.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    context.vaterite_sql(sql).await.unwrap().logical_plan().apply_with_subqueries(note).unwrap();
    found
}

#[tokio::test]
async fn all_readers_of_a_volatile_cte_have_one_definition() {
    let context = session();
    context.vaterite_sql("CREATE VIEW noise AS SELECT random() AS r").await.unwrap();
    for definition in [
        "c AS (SELECT random() AS r)",
        "c (r) AS NOT MATERIALIZED (SELECT 1 WHERE EXISTS (SELECT * FROM noise))",
        "RECURSIVE c (r) AS (SELECT random() UNION ALL SELECT r + 1 FROM c WHERE r < 2)",
    ] {
        let found =
            volatile_ctes(&context, &format!("WITH {definition} SELECT * FROM c WHERE r IN (SELECT r FROM c)")).await;
        assert!(found.len() == 2 && found[0] == found[1], "{definition}");
    }
    let twins = volatile_ctes(&context, "WITH c AS (SELECT random()), d AS (SELECT random()) SELECT * FROM c, d").await;
    assert!(twins.len() == 2 && twins[0] != twins[1]);
    assert!(volatile_ctes(&context, "WITH c AS MATERIALIZED (SELECT 1) SELECT random() FROM c").await.is_empty());
}

#[tokio::test]
async fn a_session_reads_hints_through_our_front_end() {
    let context = session();
    let sql = "SELECT /*+ ROWS(700) */ k FROM (VALUES (1)) a (k) LEFT JOIN generate_series(1, 9999) b (k) USING (k)";
    let frame = context.vaterite_sql(sql).await.unwrap();
    assert_eq!(context.explain(&frame).await.unwrap().plan.rows, Some(700.0));
    assert!(context.vaterite_sql("SELECT 1; SELECT 2").await.is_err());
    assert!(SessionContext::new().vaterite_sql("SELECT 1").await.is_err());
}

#[test]
fn distinct_rows_are_ordered_by_an_expression_of_the_select_list() {
    let db = Fixture::new("CREATE TABLE t (s VARCHAR, n INT) AS VALUES ('b', 1), ('B', 1), ('a', 3), ('c', 2)");
    for (sql, expected) in [
        ("SELECT DISTINCT upper(s) FROM t ORDER BY UPPER(s) DESC", ["C", "B", "A"]),
        ("SELECT DISTINCT 1, -n AS n FROM t ORDER BY (-n)", ["1 -3", "1 -2", "1 -1"]),
    ] {
        assert_eq!(db.rows(db.prepare(sql)), expected, "{sql}");
    }
    let message = db.error("SELECT DISTINCT s = 'b' FROM t ORDER BY s = 'B'").to_string();
    assert!(message.contains("must appear in select list"), "{message}");
}
