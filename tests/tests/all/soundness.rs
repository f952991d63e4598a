//! Small inputs on which a tempting rewrite or estimate goes wrong.

use vaterite_tests::Fixture;

const TABLES: &str = "
    CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2);
    CREATE TABLE c (fk INT REFERENCES p (id)); INSERT INTO c VALUES (1), (NULL);
    CREATE TABLE u (k INT, x INT); INSERT INTO u VALUES (1, 1), (1, 2), (2, NULL);";

#[test]
fn a_foreign_key_says_nothing_of_values_that_a_union_adds() {
    let db = Fixture::new(TABLES);
    db.check("SELECT x FROM (SELECT fk AS x FROM c UNION ALL SELECT CAST(99 AS INT)) JOIN p ON x = id", &["1"]);
    db.check(
        "SELECT x FROM (SELECT fk AS x FROM c UNION SELECT CAST(count(*) AS INT) FROM u) WHERE x IN (SELECT id FROM p)",
        &["1"],
    );
}

#[test]
fn a_constant_key_of_a_rollup_is_still_sorted_by() {
    let db = Fixture::new(TABLES);
    for (order, expected) in [("NULLS LAST", ["1 2", "NULL 2"]), ("NULLS FIRST", ["NULL 2", "1 2"])] {
        assert_eq!(
            db.rows(
                db.prepare(&format!("SELECT k, count(*) FROM u WHERE k = 1 GROUP BY ROLLUP (k) ORDER BY k {order}"))
            ),
            expected
        );
    }
}

#[test]
fn what_holds_for_the_keys_in_the_input_of_a_rollup_splits_no_group() {
    let db = Fixture::new(
        "CREATE TABLE t AS SELECT value % 5 AS k, value % 2 AS g, value % 5 AS same FROM range(200);
        SET datafusion.execution.batch_size = 4",
    );
    for input in [
        "SELECT k, 1 AS g FROM t WHERE g = 0",
        "SELECT k, g FROM t WHERE g = 1",
        "SELECT k, same AS g FROM t WHERE k = same AND g = 1",
        "SELECT k, k AS g FROM t WHERE g = 1",
        "SELECT k, g FROM t ORDER BY g, k LIMIT 100",
    ] {
        let rollup = format!("SELECT k, g, count(*) AS n FROM ({input}) GROUP BY ROLLUP (k, g)");
        let rows = db.rows(db.prepare(&format!("{rollup} ORDER BY k NULLS FIRST, g NULLS FIRST")));
        assert_eq!((rows.len(), &*rows[0]), (11, "NULL NULL 100"), "{input}");
        let subtotals: Vec<_> = rows.iter().skip(1).step_by(2).collect();
        assert_eq!(subtotals, ["0 NULL 20", "1 NULL 20", "2 NULL 20", "3 NULL 20", "4 NULL 20"], "{input}");
    }
}

#[test]
fn a_lone_offset_skips_rows_in_its_own_order() {
    let db = Fixture::new("CREATE TABLE t AS SELECT value AS id FROM range(1, 6)");
    let rest = "(SELECT id FROM t ORDER BY id OFFSET 3)";
    let check = || {
        assert_eq!(db.rows(db.prepare(&format!("SELECT id FROM {rest} ORDER BY id DESC"))), ["5", "4"]);
        db.check(&format!("SELECT id, row_number() OVER (ORDER BY id DESC) FROM {rest}"), &["4 2", "5 1"]);
        db.check(&format!("SELECT array_agg(id ORDER BY id % 5, id) FROM {rest}"), &["[5, 4]"]);
        db.check(&format!("SELECT id FROM {rest} UNION ALL SELECT 0 ORDER BY id DESC"), &["5", "4", "0"]);
    };
    check();
    db.execute("SET datafusion.optimizer.max_passes = 4");
    check();
}

#[test]
fn is_distinct_from_binds_more_tightly_than_connectives() {
    let db = Fixture::new(
        "CREATE TABLE b (v BOOLEAN); INSERT INTO b VALUES (true), (false), (NULL);
        CREATE TABLE t AS SELECT a.v AS a, b.v AS b, c.v AS c, d.v AS d FROM b a, b, b c, b d",
    );
    for written in [
        "[a IS DISTINCT FROM b] AND c",
        "[a IS NOT DISTINCT FROM b] AND c = d OR d",
        "c AND [a IS DISTINCT FROM b] OR d",
        "c AND NOT [a IS DISTINCT FROM b] AND a OR d AND b",
        "[a IS DISTINCT FROM b] AND [c IS DISTINCT FROM d] OR [a IS NOT DISTINCT FROM (c OR d)] AND b",
    ] {
        let (bare, enclosed) = (written.replace(['[', ']'], ""), written.replace('[', "(").replace(']', ")"));
        db.check(&format!("SELECT count(*) FROM t WHERE ({bare}) IS DISTINCT FROM ({enclosed})"), &["0"]);
    }
    db.check("SELECT false IS DISTINCT FROM (true AND false), true IS DISTINCT FROM true AND false", &["false false"]);
}

#[test]
fn a_correlated_rollup_has_its_total_even_without_rows() {
    let db = Fixture::new(TABLES);
    let rollup = "SELECT x, count(*) AS n FROM u WHERE k = id + 1 GROUP BY ROLLUP (x)";
    db.check(&format!("SELECT id FROM p WHERE EXISTS ({rollup})"), &["1", "2"]);
    db.check(&format!("SELECT id, x, n FROM p, LATERAL ({rollup}) r"), &["1 NULL 1", "1 NULL 1", "2 NULL 0"]);
}

#[test]
fn a_volatile_subquery_runs_once_for_all_three_values_of_in() {
    let db = Fixture::new(TABLES);
    for _ in 0..24 {
        db.check("SELECT (1 IN (SELECT CASE WHEN random() < 0.5 THEN 1 END)) IS NOT FALSE", &["true"]);
    }
    db.check("SELECT id, id IN (SELECT x FROM u WHERE k = 1 AND x < 2 + random() * 0) FROM p", &["1 true", "2 false"]);
}

#[test]
fn a_scalar_subquery_with_two_rows_is_an_error_where_it_is_needed() {
    let db = Fixture::new(TABLES);
    assert!(db.error("SELECT (SELECT x FROM u WHERE k = id) FROM p").to_string().contains("more than one row"));
    db.check("SELECT CASE WHEN id > 1 THEN (SELECT k FROM u WHERE k = id) END FROM p", &["2", "NULL"]);
}

#[test]
fn a_null_in_the_subquery_empties_the_estimate_of_not_in() {
    let db = Fixture::new(
        "CREATE TABLE many AS SELECT value AS n FROM range(900); CREATE TABLE few AS VALUES (1), (NULL), (NULL), (NULL)",
    );
    assert_eq!(db.explain("SELECT * FROM many WHERE n NOT IN (SELECT column1 FROM few)").plan.rows, Some(1.0));
}

#[test]
fn a_constant_that_an_outer_join_pads_is_still_sorted_by() {
    let db = Fixture::new(TABLES);
    for constant in ["SELECT x, 7 AS k FROM u", "SELECT x, k + 6 AS k FROM u WHERE k = 1"] {
        for join in ["LEFT JOIN {} ON x = id + 1", "FULL JOIN {} ON x > id AND id < 9 OR x = 1 AND id = 9"] {
            let from = format!("p {}", join.replace("{}", &format!("({constant}) t")));
            for (order, expected) in [("NULLS FIRST", ["NULL", "7"]), ("NULLS LAST", ["7", "NULL"])] {
                let mut rows = db.rows(db.prepare(&format!("SELECT k FROM {from} ORDER BY k {order}")));
                rows.dedup();
                assert_eq!(rows, expected, "{from}");
            }
        }
    }
}

#[test]
fn a_lateral_subquery_may_read_its_sibling_only_in_a_subquery_of_its_own() {
    let lateral = "SELECT count(*) AS n FROM c WHERE EXISTS (SELECT 1 FROM u WHERE x = p.id AND x > fk)";
    Fixture::new(TABLES)
        .check(&format!("SELECT id, n FROM p LEFT JOIN LATERAL ({lateral}) t ON true"), &["1 0", "2 1"]);
}

#[test]
fn two_in_lists_on_one_operand_keep_their_nulls_and_columns() {
    let db = Fixture::new(TABLES);
    db.check("SELECT x IN (1, 2, 5, 6) AND x NOT IN (1, 3, 4, NULL) FROM u", &["NULL", "NULL", "false"]);
    db.check("SELECT (x = 1 OR x = 5) AND (x = 2 OR x = 6) FROM u", &["NULL", "false", "false"]);
    db.check("SELECT x NOT IN (1, 5) OR NOT x IN (2, 6) FROM u", &["NULL", "true", "true"]);
    db.check("SELECT x FROM u WHERE x IN (k, 7) AND x IN (1, 8)", &["1"]);
}

#[test]
fn a_scalar_subquery_is_not_checked_for_rows_that_a_join_drops() {
    let sql = "SELECT fk FROM (SELECT 1 AS fk UNION ALL SELECT 2) JOIN p ON fk = id WHERE id * id = 4 AND (SELECT x FROM u WHERE k = fk) IS NULL";
    Fixture::new(TABLES).check(sql, &["2"]);
}

#[test]
fn an_aggregate_of_the_enclosing_query_is_refused() {
    let error = Fixture::new(TABLES).error("SELECT (SELECT max(u.x) FROM p WHERE id = 1) FROM u");
    assert!(error.to_string().contains("aggregates the rows of an enclosing query"), "{error}");
}

#[test]
fn a_constant_has_no_value_in_no_rows() {
    let db = Fixture::new(TABLES);
    db.check("SELECT count(DISTINCT n) FROM (SELECT 2 AS n FROM u WHERE x > 5)", &["0"]);
    db.check("SELECT min(n), max(n) FROM (SELECT 2 AS n FROM u WHERE x > 5)", &["NULL NULL"]);
}

#[test]
fn a_filter_that_tells_zeros_apart_stays_above_a_set_operation() {
    let zeros = "SELECT CAST(id - 1 AS DOUBLE) AS f FROM p EXCEPT ALL SELECT -CAST(fk - 1 AS DOUBLE) FROM c";
    Fixture::new(TABLES).check(&format!("SELECT f FROM ({zeros}) WHERE atan2(f, -1) > 0"), &["1.0"]);
}
