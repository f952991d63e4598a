//! Guards that are functions. `cases/operators.slt` has more cases of each.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Volatility, create_udaf};

use super::{Engines, Failure, answer, context_of};

#[test]
fn float_keys() {
    let db = Engines::new();
    db.execute(
        "CREATE TABLE t (id INT, x DOUBLE) AS VALUES (1, 0.0), (2, -0.0), (3, 'NaN'::DOUBLE), (4, -('NaN'::DOUBLE))",
    );
    db.check_fault("SELECT count(*) OVER (PARTITION BY x) FROM t WHERE id < 3", &["2", "2"]);
    db.check_fault("SELECT id FROM t ORDER BY x, id LIMIT 1", &["1"]);
    db.check_fault("SELECT count(*) FROM t GROUP BY x", &["2", "2"]);
    db.check_fault("SELECT count(*) FROM t a JOIN t b ON a.x = b.x", &["8"]);
    db.check_fault("SELECT array_max([x, 1.0]) FROM t WHERE id = 4", &["NaN"]);
    db.check_fault("SELECT array_position([x, 1.0], 0.0) FROM t WHERE id = 2", &["1"]);
    db.check_fault("SELECT id FROM t WHERE x IN (0, 1, 2, 3, 4)", &["1", "2"]);
}

#[test]
fn float_extremes() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (g INT, x DOUBLE) AS VALUES (1, 'inf'::DOUBLE), (2, 1), (2, 'NaN'::DOUBLE), (2, 3)");
    db.check_fault("SELECT min(x) FROM t WHERE g = 1 GROUP BY g + 1", &["inf"]);
    db.check_fault("SELECT min(x), max(x) FROM t WHERE g = 2 GROUP BY g + 1", &["1.0 NaN"]);
}

#[test]
fn sum_overflow() {
    let db = Engines::new();
    db.four_files("t", "value % 2 AS g, 3000000000000000000 + value AS n", 8);
    db.check_error("SELECT sum(n) FROM t", "overflow");
    db.check_error("SELECT sum(n) FROM t GROUP BY g", "overflow");
    db.check_error("SELECT sum(DISTINCT n) OVER () FROM t", "overflow");
    db.check_error("SELECT sum(n) OVER (ORDER BY n ROWS 3 PRECEDING) FROM t", "overflow");
    db.check_error("SELECT sum(CAST(n AS DECIMAL(38, 19))) FROM t GROUP BY g", "overflow");
    db.check_fault("SELECT CAST(avg(arrow_cast(n, 'Duration(ns)')) AS BIGINT) FROM t", &["3000000000000000003"]);
    let by_group = "SELECT CAST(avg(arrow_cast(n, 'Duration(ns)')) AS BIGINT) FROM t GROUP BY g";
    db.check_fault(by_group, &["3000000000000000003", "3000000000000000004"]);
    // Each file's own sum is too large.
    db.parquet(
        "swing",
        ["", "-"].map(|sign| format!("SELECT 1 AS g, {sign}9000000000000000000 + value AS n FROM range(3)")),
    );
    db.check("SELECT sum(n) FROM swing", &["6"]);
    db.check("SELECT sum(n), sum(DISTINCT n) FROM swing GROUP BY g", &["6 6"]);
}

#[test]
fn sliding_frames() {
    let db = Engines::new();
    db.execute(
        "CREATE TABLE t AS SELECT value AS id, CASE value WHEN 3 THEN 1e30 ELSE value * 0.5 END AS x FROM range(90)",
    );
    for rows in [1, 40] {
        for call in
            ["sum(x)", "avg(x)", "var_pop(x)", "stddev(x)", "covar_pop(x, id)", "corr(x, id)", "regr_slope(x, id)"]
        {
            let anew = format!("SELECT round({call}, 6) FROM t WHERE id >= 89 - {rows}");
            let expected = answer(&db.stock, &anew).unwrap();
            let sliding = format!("SELECT id, {call} OVER (ORDER BY id ROWS {rows} PRECEDING) AS v FROM t");
            db.check_fault(&format!("SELECT round(v, 6) FROM ({sliding}) WHERE id = 89"), &[&expected[0]]);
        }
    }
    let xor = "SELECT bit_xor(nullif(id, 1)) OVER (ORDER BY id ROWS CURRENT ROW) FROM t WHERE id < 2";
    db.check_fault(xor, &["0", "NULL"]);
}

#[test]
fn null_structs() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (w INT) AS VALUES (5), (6)");
    db.check_fault("SELECT s['w'] FROM (SELECT nullif({'w': w}, {'w': 5}) AS s FROM t)", &["6", "NULL"]);
    db.check_fault("SELECT unnest(nullif({'w': w}, {'w': 5})) FROM t", &["6", "NULL"]);
}

#[test]
fn a_function_of_the_user_is_left_alone() {
    let db = Engines::new();
    let wrapping = Arc::new(|call: AccumulatorArgs| sum_udaf().accumulator(call));
    let int = DataType::Int64;
    let own =
        create_udaf("sum", vec![int.clone()], int.clone().into(), Volatility::Immutable, wrapping, vec![int].into());
    context_of(&db.session).register_udaf(own);
    assert_eq!(answer(&db.session, "SELECT sum(9223372036854775807 - value) FROM range(2)").unwrap(), ["-3"]);
}

#[test]
fn wrapping_arithmetic() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (n INT) AS VALUES (2147483647)");
    for sql in ["SELECT n + n FROM t", "SELECT -n - n FROM t", "SELECT n * n FROM t"] {
        db.check_error(sql, "overflow");
    }
}

#[test]
fn distinct_aggregate() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (x INT, y INT) AS VALUES (1, 1), (1, 1), (2, 3)");
    db.check_fault("SELECT regr_count(DISTINCT x, y), count(*) FROM t", &["2 3"]);
    db.check_fault("SELECT stddev_pop(DISTINCT x), count(*) FROM t", &["0.5 3"]);
}

#[test]
fn volatile_between() {
    let db = Engines::new();
    db.check_fault("SELECT count(*) FROM range(400) WHERE random() BETWEEN 0.5 AND 0.5 + 1e-15", &["0"]);
}

#[test]
fn eager_subquery() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (n INT) AS VALUES (1), (2)");
    db.check_fault("SELECT CASE WHEN n > 2 THEN (SELECT n FROM t) ELSE n END FROM t", &["1", "2"]);
    db.check("SELECT (SELECT max(10 / (n - 1)) FROM t) FROM t WHERE n > 2", &[]);
    db.check("SELECT n FROM t GROUP BY n HAVING n > 2 AND count(*) = (SELECT n FROM t)", &[]);
    for call in ["sum((SELECT n FROM t))", "array_agg(n ORDER BY (SELECT n FROM t))", "sum(1 / 0)", "max(n + 1 / 0)"] {
        db.check(&format!("SELECT {call} FILTER (WHERE n > 2) FROM t"), &["NULL"]);
    }
    db.check("SELECT sum(n + (SELECT n FROM t)) FILTER (WHERE n > 2) OVER () FROM t", &["NULL", "NULL"]);
    for sql in [
        "SELECT (SELECT n FROM t) FROM t",
        "SELECT n FROM t WHERE n = (SELECT n FROM t)",
        "SELECT sum((SELECT n FROM t)) FILTER (WHERE n > 1) FROM t",
    ] {
        for outcome in db.ours().map(|engine| answer(engine, sql)) {
            assert!(
                matches!(&outcome, Err(Failure::Error(it)) if it.contains("more than one row")),
                "{sql} gave {outcome:?}"
            );
        }
    }
}

#[test]
fn decimal_overflow() {
    let db = Engines::new();
    db.execute(&format!("CREATE TABLE t (x DECIMAL(38, 0)) AS VALUES ('6{}')", "0".repeat(37)));
    db.check_error("SELECT x + x FROM t", "overflow");
    db.check("SELECT x - x FROM t", &["0"]);
}

#[test]
fn double_digits() {
    let db = Engines::new();
    db.execute(
        "CREATE TABLE t (p DECIMAL(9, 2), x DOUBLE) AS VALUES (261.66, 261.66), (0, 0), (1, NULL), (0.1, 0.10000001)",
    );
    db.check_fault("SELECT p FROM t WHERE p = x", &["0.00", "261.66"]);
    db.check_fault("SELECT count(*) FROM t WHERE p IN (SELECT x FROM t)", &["2"]);
}

#[test]
fn intervals() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (a TIMESTAMP, b TIMESTAMP) AS VALUES ('2020-01-05', '2020-01-01')");
    db.check_fault("SELECT a - b > INTERVAL '1 day', b - a < INTERVAL '-3 days' FROM t", &["true true"]);
    db.check_fault("SELECT a - b BETWEEN INTERVAL '4 days' AND INTERVAL '1 month' FROM t", &["true"]);
    db.check_fault("SELECT count(*) FROM t JOIN (VALUES (INTERVAL '4 days')) v (i) ON a - b = i", &["1"]);

    db.execute("CREATE TABLE u (n INT, i INTERVAL) AS VALUES (1, '1 day'), (2, '24 hours'), (3, '1080 hours')");
    db.check(
        "SELECT DISTINCT sum(DISTINCT i) OVER (), cardinality(array_agg(DISTINCT i) OVER ()) FROM u",
        &["1104 hours 2"],
    );
    db.check_fault("SELECT n FROM u ORDER BY i DESC LIMIT 1", &["3"]);
    db.check_fault("SELECT i, count(*) FROM u GROUP BY i", &["1080 hours 1", "24 hours 2"]);
    db.check_fault("SELECT count(*), count(i) FROM (SELECT i FROM u GROUP BY ROLLUP (i))", &["3 2"]);
    db.check_fault("SELECT max(i), count(DISTINCT i) FROM u", &["1080 hours 2"]);
    db.check_fault("SELECT n, rank() OVER (ORDER BY i) FROM u", &["1 1", "2 1", "3 3"]);
    db.check_fault("SELECT max(i) OVER (ORDER BY n ROWS 2 PRECEDING) FROM u", &["1 days", "1 days", "1080 hours"]);
    db.check("SELECT n > 1, sum(i) FROM u GROUP BY 1", &["false 1 days", "true 1104 hours"]);
    db.check_error("SELECT sum(INTERVAL '2000000000 days') FROM u", "overflow");
}

#[test]
fn date_difference() {
    let db = Engines::new();
    db.parquet("t", ["SELECT DATE '2024-01-01' AS day UNION ALL SELECT DATE '2024-03-01'"]);
    db.check_fault("SELECT day FROM t WHERE DATE '2024-03-10' - day > 30", &["2024-01-01"]);
}

#[test]
fn merged_lists() {
    let db = Engines::new();
    db.execute("CREATE TABLE t (k INT) AS VALUES (3)");
    db.check_fault("SELECT k NOT IN (1, NULL) AND k IN (1, 3) FROM t", &["NULL"]);
}
