//! Statements as large as tools generate them, and larger.

use std::fmt::Write;

/// The table that most of them read.
pub const TABLE: &str = "CREATE TABLE t AS SELECT value AS a, value % 7 AS b FROM range(20);";

/// A kind of statement that grows with one number.
pub struct Shape {
    /// What the number counts.
    pub name: &'static str,
    /// A size that real tools reach.
    pub usual: usize,
    /// The script at a size. Its last statement is a query of one row and one number.
    pub script: fn(usize) -> String,
    /// That number.
    pub answer: fn(usize) -> usize,
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn wrapped(count: usize, before: &str, core: &str, after: &str) -> String {
    format!("{}{core}{}", before.repeat(count), after.repeat(count))
}

/// Common table expressions, each made by `step` of the name of the one before.
pub fn chain(count: usize, step: fn(&str) -> String, result: &str) -> String {
    let mut sql = "WITH c0 AS (SELECT a, b FROM t)".to_owned();
    (0..count).for_each(|n| write!(sql, ", c{} AS ({})", n + 1, step(&format!("c{n}"))).unwrap());
    format!("{sql} SELECT {result} FROM c{count}")
}

/// Reads the one before twice, in a join.
pub fn joined_twice(before: &str) -> String {
    format!("SELECT x.a, y.b FROM {before} x JOIN {before} y ON x.a = y.a")
}

/// Reads the one before twice, in a union.
pub fn united_twice(before: &str) -> String {
    format!("SELECT a, b FROM {before} UNION ALL SELECT a, b FROM {before}")
}

/// All of them.
pub const SHAPES: &[Shape] = &[
    Shape {
        name: "ORs",
        usual: 2_000,
        script: |n| format!("SELECT count(*) FROM t WHERE {}", list(n, " OR ", |i| format!("a = {}", 2 * i))),
        answer: |_| 10,
    },
    Shape {
        name: "ORs, each in parentheses",
        usual: 2_000,
        script: |n| {
            format!(
                "SELECT count(*) FROM t WHERE {}a = 0 {}",
                "(".repeat(n),
                list(n, " ", |i| format!("OR a = {})", 2 * i))
            )
        },
        answer: |_| 10,
    },
    Shape {
        name: "nested COALESCEs",
        usual: 30,
        script: |n| format!("SELECT max({}) FROM t", wrapped(n, "coalesce(", "nullif(a, 19)", ", b + 20)")),
        answer: |_| 25,
    },
    Shape {
        name: "ORs of ANDs",
        usual: 2_000,
        script: |n| {
            format!("SELECT count(*) FROM t WHERE {}", list(n, " OR ", |i| format!("(a = {i} AND b = {})", i % 14)))
        },
        answer: |_| 13,
    },
    Shape {
        name: "ANDs",
        usual: 2_000,
        script: |n| format!("SELECT count(*) FROM t WHERE {}", list(n, " AND ", |i| format!("a <> {}", 2 * i))),
        answer: |_| 10,
    },
    Shape {
        name: "IN list",
        usual: 10_000,
        script: |n| format!("SELECT count(*) FROM t WHERE a IN ({})", list(n, ", ", |i| (2 * i).to_string())),
        answer: |_| 10,
    },
    Shape {
        name: "CASE branches",
        usual: 1_000,
        script: |n| format!("SELECT sum(CASE {} END) FROM t", list(n, " ", |i| format!("WHEN a = {i} THEN {}", i + 1))),
        answer: |_| 210,
    },
    Shape {
        name: "UNION ALL branches",
        usual: 500,
        script: |n| {
            let branches = list(n, " UNION ALL ", |i| format!("SELECT a, {i} AS n FROM t WHERE a = {}", i % 20));
            format!("SELECT count(a + n) FROM ({branches})")
        },
        answer: |n| n,
    },
    Shape {
        name: "joined tables",
        usual: 100,
        script: |n| {
            let joins = list(n - 1, " ", |i| format!("JOIN t t{} ON t{0}.a = t{i}.b", i + 1));
            format!("SELECT count(*) FROM t t0 {joins}")
        },
        answer: |_| 20,
    },
    Shape {
        name: "tables joined on one key",
        usual: 100,
        script: |n| {
            let (tables, keys) =
                (list(n, ", ", |i| format!("t t{i}")), list(n - 1, " AND ", |i| format!("t0.a = t{}.a", i + 1)));
            format!("SELECT count(*) FROM {tables} WHERE {keys}")
        },
        answer: |_| 20,
    },
    Shape {
        name: "columns",
        usual: 2_000,
        script: |n| {
            let (columns, values) = (list(n, ", ", |i| format!("c{i} INT")), list(n, ", ", |i| i.to_string()));
            let read = list(n, ", ", |i| format!("c{i}"));
            format!(
                "CREATE TABLE wide ({columns}); INSERT INTO wide VALUES ({values}); \
                 SELECT c7 FROM (SELECT DISTINCT {read} FROM (SELECT * FROM wide WHERE c1 > 0))"
            )
        },
        answer: |_| 7,
    },
    Shape {
        name: "terms of a sum",
        usual: 200,
        script: |n| format!("SELECT max({}) FROM t", list(n, " + ", |_| "b".to_owned())),
        answer: |n| 6 * n,
    },
    Shape {
        name: "rows of VALUES",
        usual: 10_000,
        script: |n| {
            format!("SELECT count(DISTINCT x) FROM (VALUES {}) v (x, y)", list(n, ", ", |i| format!("({i}, 'v')")))
        },
        answer: |n| n,
    },
    Shape {
        name: "nested parentheses",
        usual: 49,
        script: |n| format!("SELECT max({}) FROM t", wrapped(n, "(1 + ", "a", ")")),
        answer: |n| 19 + n,
    },
    Shape {
        name: "nested subqueries",
        usual: 49,
        script: |n| format!("SELECT max(a) FROM {}", wrapped(n, "(SELECT a + 1 AS a FROM ", "t", " WHERE a >= 0)")),
        answer: |n| 19 + n,
    },
    Shape {
        name: "correlated subqueries",
        usual: 9,
        script: |n| {
            let level =
                |i: usize| format!("(SELECT max(t{0}.a) FROM t t{0} WHERE t{0}.b = t{i}.b AND t{0}.a <= ", i + 1);
            format!("SELECT count(*) FROM t t0 WHERE t0.a = {}19{}", list(n, "", level), ")".repeat(n))
        },
        answer: |_| 7,
    },
    Shape {
        name: "chained CTEs",
        usual: 100,
        script: |n| chain(n, |before| format!("SELECT b + 1 AS b, max(a) AS a FROM {before} GROUP BY b"), "max(b)"),
        answer: |n| 6 + n,
    },
    Shape {
        name: "CTEs that read a column twice",
        usual: 40,
        script: |n| chain(n, |before| format!("SELECT (a + a) % 19 AS a, b FROM {before} WHERE a >= 0"), "count(a)"),
        answer: |_| 20,
    },
];
