//! A literal with a fraction means what was written, beside a decimal and beside a float.

use vaterite_tests::Fixture;

const PRICES: &str = "
    CREATE TABLE prices (id INT, exact DECIMAL(15, 2), wide DOUBLE, narrow REAL);
    INSERT INTO prices VALUES (1, 261.66, 261.66, 261.66), (2, 0.05, 10.357019999999999, 0.05), (3, 1.005, 1e300, 7);";

#[test]
fn every_comparison_finds_the_row_that_holds_the_literal() {
    let db = Fixture::new(PRICES);
    for column in ["exact", "wide", "narrow"] {
        for test in ["= 261.66", "IN (1.5, 261.66)", "BETWEEN 261.66 AND 261.66", ">= 261.66 AND id < 3"] {
            db.check_round_trip(&format!("SELECT id FROM prices WHERE {column} {test}"), &["1"]);
        }
        db.check(&format!("SELECT id FROM prices WHERE id = 1 AND (261.66 < {column} OR {column} < 261.66)"), &[]);
    }
    db.check("SELECT id FROM prices WHERE wide = 10.357019999999999 OR wide > 1e299", &["2", "3"]);
}

#[test]
fn constant_arithmetic_beside_a_decimal_is_exact() {
    let db = Fixture::new(PRICES);
    db.check("SELECT id FROM prices WHERE exact = 0.06 - 0.01 OR exact = 2 * 130.83", &["1", "2"]);
    db.check("SELECT id FROM prices WHERE -exact = -(261.66)", &["1"]);
}

#[test]
fn a_literal_is_rounded_from_its_digits() {
    Fixture::new(PRICES).check("SELECT exact, CAST(-1.005 AS DECIMAL(4, 2)) FROM prices WHERE id = 3", &["1.01 -1.01"]);
}

#[test]
fn views_subqueries_and_joins_are_covered() {
    let db = Fixture::new(PRICES);
    db.execute("CREATE VIEW found AS SELECT id FROM prices WHERE exact = 261.66 AND narrow = 261.66");
    db.check("SELECT * FROM found", &["1"]);
    db.check("SELECT (SELECT count(*) FROM prices WHERE exact = 261.66)", &["1"]);
    db.check("SELECT a.id FROM prices a JOIN prices b ON a.id = b.id AND b.exact = 261.66", &["1"]);
}

#[test]
fn other_arithmetic_stays_in_doubles() {
    Fixture::new("").check("SELECT 1.0 / 3", &["0.3333333333333333"]);
}

#[test]
fn a_date_beside_a_zoned_timestamp_is_midnight_in_the_zone_of_the_session() {
    let db = Fixture::new("SET datafusion.execution.time_zone = '+05:00'");
    db.execute("CREATE TABLE t (day DATE, at TIMESTAMPTZ) AS VALUES ('2020-01-01', '2019-12-31T19:00:00Z')");
    db.check("SELECT day = at, day > at, day IN (at), coalesce(day, at) = at FROM t", &["true false true true"]);
    db.check("SELECT at - day = at - at, DATE '9999-12-31' > at FROM t", &["true true"]);
}
