//! The smallest query for each fault that the random queries found.

use vaterite_tests::Fixture;

const PAIRS: &str = "CREATE TABLE t (x INT, y BIGINT); INSERT INTO t VALUES (1, 1), (2, 1), (NULL, 3)";

#[test]
fn a_union_is_sorted_by_two_columns_that_are_equal_in_each_branch() {
    Fixture::new(PAIRS).check(
        "SELECT x AS a, x AS b FROM t UNION ALL SELECT x AS a, x AS b FROM t ORDER BY 2 DESC NULLS FIRST, 1 NULLS LAST",
        &["NULL NULL", "NULL NULL", "2 2", "2 2", "1 1", "1 1"],
    );
}

#[test]
fn a_window_keeps_its_partitions_where_datafusion_loses_an_equality() {
    let rest = "SELECT b.y FROM t a EXCEPT ALL SELECT CAST(min(x) OVER (PARTITION BY y ORDER BY x) AS BIGINT) FROM t WHERE y = b.y";
    Fixture::new(PAIRS)
        .check(&format!("SELECT (SELECT min(v) FROM ({rest}) r (v) WHERE v = b.y) FROM t b"), &["1", "1", "3"]);
}

#[test]
fn aggregates_of_a_constant_are_computed_and_not_guessed() {
    let db = Fixture::new("CREATE TABLE empty (x INT); CREATE TABLE one (x INT) AS VALUES (1)");
    db.check("SELECT sum(n) FROM (SELECT CAST(2 AS BIGINT) AS n FROM empty)", &["NULL"]);
    db.check("SELECT count(DISTINCT n) FROM (SELECT CAST(NULL AS INT) AS n FROM one)", &["0"]);
    db.check("SELECT max(n) FILTER (WHERE n > 5) FROM (SELECT count(*) AS n FROM one)", &["NULL"]);
}

#[test]
fn an_in_list_may_hold_a_case() {
    let sql = "SELECT x FROM t WHERE x IN (7, 8, 9, CASE WHEN y = 0 THEN CAST(NULL AS INT) ELSE x END)";
    Fixture::new(PAIRS).check(sql, &["1", "2"]);
}

#[test]
fn the_results_of_aggregates_over_frames_are_sorted_by() {
    let db = Fixture::new(PAIRS);
    let running = "SELECT max(x) OVER (ORDER BY x NULLS FIRST) AS top FROM t ORDER BY 1 NULLS LAST";
    assert_eq!(db.rows(db.prepare(running)), ["1", "2", "NULL"]);
    db.check("SELECT sum(y) OVER () AS a, x FROM t UNION ALL SELECT 0, x + 5 FROM t ORDER BY 1, 2 LIMIT 1", &["0 6"]);
}

#[test]
fn a_window_is_partitioned_by_a_column_that_equals_a_function_of_itself() {
    let sql =
        "SELECT rank() OVER (PARTITION BY v ORDER BY x) FROM (SELECT x, unnest([y, 0]) AS v FROM t) WHERE v + v = v";
    Fixture::new(PAIRS).check(sql, &["1", "2", "3"]);
}

#[test]
fn a_select_list_may_have_several_unnamed_subqueries() {
    Fixture::new(PAIRS)
        .check("SELECT (SELECT min(x) FROM t), (SELECT max(x) FROM t), 3 IN (SELECT y FROM t)", &["1 2 true"]);
}

#[test]
fn the_first_groups_of_sorted_rows_keep_their_order() {
    let db = Fixture::new("CREATE TABLE t (x BIGINT) AS VALUES (3), (NULL), (5), (4), (1)");
    let groups = |order| format!("SELECT x FROM (SELECT x FROM t ORDER BY x {order} LIMIT 4) GROUP BY x");
    db.check(&format!("{} ORDER BY x DESC NULLS FIRST LIMIT 3", groups("DESC NULLS FIRST")), &["NULL", "5", "4"]);
    db.check(&format!("{} ORDER BY x NULLS FIRST LIMIT 2 OFFSET 1", groups("NULLS FIRST")), &["1", "3"]);
}
