//! Estimates on skewed data, against the rows that the queries really have.

use std::sync::LazyLock;

use vaterite_datafusion::{Samples, Statistics};
use vaterite_tests::{Fixture, rows};

use super::{analyze, loaded, sampling};

/// Of 3,000 users, number `n` has about `1 / n` of the posts and of the votes. The busy ones have the high scores.
const FORUM: &str = "
    CREATE TABLE users AS SELECT value AS id, 3000 / value AS score FROM range(1, 3001);
    CREATE TABLE posts AS SELECT value AS id, CAST(power(3000, value * 7919 % 12000 / 12000.0) AS BIGINT) AS author,
        value * 31 % 100 AS words, value * value / 144 AS at FROM range(12000);
    CREATE TABLE votes AS SELECT CAST(power(3000, value * 4253 % 9000 / 9000.0) AS BIGINT) AS voter,
        CAST(power(12000, value * 2203 % 9000 / 9000.0) AS BIGINT) AS post, value % 4 AS kind FROM range(9000);
    CREATE TABLE shifts AS SELECT value * 500 AS lo, value * 500 + 499 AS hi FROM range(2000);";

struct Forum {
    /// Every table fits.
    whole: Statistics,
    /// The samples of posts and votes are a twelfth or so, and the tables are too wide to be stored whole.
    sampled: Statistics,
    without_samples: Statistics,
}

static STATISTICS: LazyLock<Forum> = LazyLock::new(|| {
    let padded = |table| format!("CREATE OR REPLACE TABLE {table} AS SELECT *, repeat('x', 200) AS body FROM {table};");
    let wide = Fixture::new(&format!("{FORUM} {} {}", padded("posts"), padded("votes")));
    Forum {
        whole: analyze(&Fixture::new(FORUM), &sampling(1000)),
        sampled: analyze(&wide, &sampling(1000)),
        without_samples: analyze(&wide, &sampling(1000).with_samples(Samples::Omit)),
    }
});

#[track_caller]
fn check(statistics: &[(&Statistics, f64)], queries: &[&str]) {
    let data = Fixture::new(FORUM);
    let estimators: Vec<_> = statistics.iter().map(|&(statistics, factor)| (loaded(statistics), factor)).collect();
    let mut misses = Vec::new();
    for sql in queries {
        let truth: f64 = rows(&data.execute(&format!("SELECT count(*) FROM ({sql})"))[0])[0].parse().unwrap();
        assert!(truth > 0.0, "{sql}");
        for (position, (estimator, factor)) in estimators.iter().enumerate() {
            let estimate = estimator.explain(sql).plan.rows.unwrap();
            if !(truth / factor..=truth * factor).contains(&estimate) {
                misses.push(format!("statistics {position}: {estimate:.0} for {truth} rows of {sql}"));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn small_tables_with_a_skewed_key_are_stored_whole() {
    let stored = |statistics: &Statistics, name| statistics.tables().find(|it| it.name == name).unwrap().stored_rows;
    assert_eq!([stored(&STATISTICS.whole, "votes"), stored(&STATISTICS.whole, "shifts")], [9000, 1000]);
    assert_eq!(stored(&STATISTICS.sampled, "votes"), 1000);
}

#[test]
fn joins_of_many_to_many() {
    let unfiltered = [
        "SELECT 1 FROM posts JOIN votes ON author = voter",
        "SELECT 1 FROM votes a JOIN votes b ON a.post = b.post",
        "SELECT 1 FROM posts JOIN votes ON author = voter JOIN users ON voter = users.id WHERE kind = 1 AND words < 9",
    ];
    check(&[(&STATISTICS.whole, 1.001), (&STATISTICS.sampled, 1.5), (&STATISTICS.without_samples, 1.5)], &unfiltered);
    let correlated = [
        "SELECT 1 FROM posts JOIN votes ON author = voter JOIN users ON voter = users.id WHERE score < 100",
        "SELECT 1 FROM votes a JOIN posts p ON a.post = p.id JOIN votes b ON b.voter = p.author WHERE b.kind = 0",
    ];
    check(&[(&STATISTICS.whole, 1.001), (&STATISTICS.sampled, 3.0)], &correlated);
}

#[test]
fn semi_anti_and_outer_joins() {
    let queries = [
        "SELECT 1 FROM posts WHERE author IN (SELECT voter FROM votes WHERE kind = 1)",
        "SELECT 1 FROM posts WHERE NOT EXISTS (SELECT 1 FROM votes WHERE voter = author)",
        "SELECT 1 FROM posts LEFT JOIN votes ON author = voter AND kind = 2 WHERE words = 3",
    ];
    check(&[(&STATISTICS.whole, 1.1), (&STATISTICS.sampled, 5.0)], &queries);
}

#[test]
fn range_band_and_or_joins() {
    let queries = [
        "SELECT 1 FROM posts JOIN shifts ON at BETWEEN lo AND hi WHERE words < 10",
        "SELECT 1 FROM posts JOIN shifts ON at > hi + 900000 WHERE words < 10",
        "SELECT 1 FROM users JOIN shifts ON lo < score",
        "SELECT 1 FROM posts a JOIN posts b ON abs(a.at - b.at) < 50 WHERE a.words = 1 AND b.words < 50",
        "SELECT 1 FROM posts a JOIN posts b ON a.author - b.author BETWEEN 1 AND 2 WHERE a.words = 1 AND b.words < 9",
        "SELECT 1 FROM shifts a JOIN shifts b ON a.lo <= b.hi AND b.lo <= a.hi",
        "SELECT 1 FROM posts JOIN votes ON author = voter OR posts.id = post WHERE words = 1",
    ];
    check(&[(&STATISTICS.whole, 3.0), (&STATISTICS.sampled, 10.0)], &queries);
    check(&[(&STATISTICS.without_samples, 10.0)], &queries[..2]);
}

#[test]
fn groups_by_expressions() {
    let queries = [
        "SELECT author / 100 FROM posts GROUP BY 1",
        "SELECT floor(ln(at + 1)), words % 2 FROM posts GROUP BY 1, 2",
        "SELECT DISTINCT substr(CAST(at AS VARCHAR), 1, 2) FROM posts",
        "SELECT DISTINCT CASE WHEN at < 10 THEN 'early' ELSE 'late' END FROM posts",
    ];
    check(&[(&STATISTICS.whole, 1.5), (&STATISTICS.sampled, 2.0)], &queries);
}

#[test]
fn having() {
    let queries = [
        "SELECT author FROM posts GROUP BY author HAVING count(*) > 100",
        "SELECT author FROM posts GROUP BY author HAVING count(*) = 1",
        "SELECT author FROM posts GROUP BY author HAVING sum(words) > 5000",
        "SELECT author FROM posts GROUP BY author HAVING max(words) < 5",
        "SELECT author FROM posts GROUP BY author HAVING avg(words) > 95",
        "SELECT voter FROM votes GROUP BY voter HAVING count(DISTINCT post) >= 50",
        "SELECT voter FROM votes GROUP BY voter, kind HAVING count(*) BETWEEN 40 AND 400",
    ];
    check(&[(&STATISTICS.whole, 3.0), (&STATISTICS.sampled, 5.0)], &queries);
}

#[test]
fn filters_on_ranks() {
    let ranked = |call: &str, test: &str| format!("SELECT 1 FROM (SELECT {call} AS r FROM posts) WHERE {test}");
    let queries = [
        ranked("row_number() OVER (PARTITION BY author ORDER BY at)", "r = 1"),
        ranked("row_number() OVER (PARTITION BY author ORDER BY at)", "r > 500"),
        ranked("row_number() OVER (ORDER BY at)", "r BETWEEN 11 AND 20"),
        ranked("dense_rank() OVER (ORDER BY words)", "r <= 2"),
        ranked("rank() OVER (PARTITION BY words % 3 ORDER BY id)", "r <= 3"),
        ranked("count(*) OVER (PARTITION BY author)", "r < 2"),
    ];
    check(&[(&STATISTICS.whole, 2.0), (&STATISTICS.sampled, 5.0)], &queries.each_ref().map(String::as_str));
}

#[test]
fn ties_in_ranks_and_computed_keys() {
    let queries = [
        "SELECT 1 FROM (SELECT rank() OVER (ORDER BY author) AS n FROM posts) WHERE n = 1",
        "SELECT 1 FROM (SELECT dense_rank() OVER (PARTITION BY words ORDER BY author) AS n FROM posts) WHERE n <= 2",
        "SELECT 1 FROM posts JOIN votes ON author = voter AND words + 1 = kind + 1",
    ];
    check(&[(&STATISTICS.whole, 4.0), (&STATISTICS.sampled, 10.0)], &queries);
}
