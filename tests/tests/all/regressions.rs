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
