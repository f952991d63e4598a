//! Streams compare values as batch queries do.

use datafusion::prelude::SessionConfig;
use vaterite_datafusion::Options;
use vaterite_tests::live::Live;

/// The rows of `sql`, after the stream `t` has had each of `rows` in a round of its own.
fn answer(columns: &str, rows: &[&str], sql: &str) -> Result<Vec<String>, String> {
    let options = Options::default().with_session(SessionConfig::new().with_target_partitions(7));
    let mut live = Live::new(options, &format!("CREATE TABLE t ({columns})"));
    live.make_stream("t", "");
    let mut job = live.start(sql);
    rows.iter().try_for_each(|row| job.try_feed("t", &[row]).map(drop))?;
    let mut rows = job.rows();
    rows.sort();
    Ok(rows)
}

#[test]
fn intervals_go_by_their_length() {
    let rows = ["'1 day'", "'24 hours'", "'45 days'", "'1 month'", "'96 hours'"];
    let check = |sql, expected: &[&str]| assert_eq!(answer("i INTERVAL", &rows, sql).unwrap(), expected, "{sql}");
    check("SELECT i, count(*) FROM t GROUP BY i", &["1 days 2", "1 mons 1", "45 days 1", "96 hours 1"]);
    check("SELECT count(DISTINCT i), max(i) FROM t", &["4 45 days"]);
    check("SELECT sum(DISTINCT i) = INTERVAL '80 days', cardinality(array_agg(DISTINCT i)) FROM t", &["true 4"]);
    check("SELECT count(*) FROM t a JOIN t b USING (i)", &["7"]);
    check("SELECT i FROM t ORDER BY i DESC LIMIT 3", &["1 mons", "45 days", "96 hours"]);
}

#[test]
fn all_nans_and_both_zeros_are_one_key() {
    let rows = ["'NaN'", "'-NaN'", "0.0", "-0.0"];
    for sql in ["SELECT count(*) FROM t GROUP BY x", "SELECT count(*) FROM t GROUP BY [x]"] {
        assert_eq!(answer("x DOUBLE", &rows, sql).unwrap(), ["2", "2"], "{sql}");
    }
}

#[test]
fn a_key_fails_only_on_rows_that_its_guard_lets_by() {
    let join = "SELECT b.k FROM t a JOIN t b ON a.k = b.k + 1 AND a.n = CAST(b.text AS INT)";
    let columns = "k INT, n INT, text TEXT";
    assert_eq!(answer(columns, &["1, 0, '5'", "2, 5, 'five'"], join).unwrap(), ["1"]);
    assert!(answer(columns, &["1, 0, 'five'", "2, 5, '5'"], join).unwrap_err().contains("five"));
}
