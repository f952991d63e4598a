//! Huge statements, on a small stack. The `huge` command has them at full size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use vaterite_algebra::Join;
use vaterite_datafusion::{Error, Limit, Options, Statement};
use vaterite_metadata::{Provider, Providers, RowCount};
use vaterite_planner::{Budget, Cancellation, Planner, StopReason};
use vaterite_tests::huge::{SHAPES, TABLE, chain, joined_twice, united_twice};
use vaterite_tests::{Fixture, rows};

fn on_a_small_stack(case: impl FnOnce(Fixture) + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(|| case(Fixture::new(TABLE)));
    thread.unwrap().join().unwrap();
}

fn script(shape: &str, size: usize) -> String {
    (SHAPES.iter().find(|it| it.name == shape).unwrap().script)(size)
}

#[test]
fn each_shape_runs_at_its_usual_size() {
    on_a_small_stack(|fixture| {
        for shape in SHAPES {
            // DataFusion's time is quadratic in these, and this is a debug build.
            let size = if shape.name == "columns" { shape.usual / 4 } else { shape.usual };
            let result = fixture.execute(&(shape.script)(size)).remove(0);
            assert_eq!(
                (&result.fallback, rows(&result)),
                (&None, vec![(shape.answer)(size).to_string()]),
                "{}",
                shape.name
            );
        }
    });
}

#[test]
fn past_a_limit_the_error_names_it() {
    on_a_small_stack(|fixture| {
        let many = |count, item: &str| item.repeat(count);
        let cases = [
            (format!("SELECT {}1{}", many(50_000, "("), many(50_000, ")")), Limit::ExpressionDepth),
            (format!("SELECT * FROM {}t{}", many(50_000, "(SELECT * FROM "), many(50_000, ")")), Limit::Nesting),
            (format!("SELECT {}true", many(50_000, "NOT ")), Limit::Nesting),
            (format!("SELECT {}1{}", many(5_000, "CASE WHEN true THEN "), many(5_000, " END")), Limit::Nesting),
            (format!("SELECT 1{}", many(200_000, "+1")), Limit::ExpressionDepth),
            (format!("SELECT 1{}", many(100_000, "::INT")), Limit::ExpressionDepth),
            (format!("SELECT 1{}", many(20_000, " EXCEPT SELECT 1")), Limit::PlanDepth),
            (format!("SELECT 1{}", many(60_000, " UNION ALL SELECT 1")), Limit::PlanNodes),
            (format!("SELECT 1{}", many(30_000, ",1")), Limit::Columns),
            (format!("SELECT 1 IN (1{})", many(1_000_000, ",1")), Limit::Tokens),
            (script("joined tables", 5_000), Limit::Joins),
            (script("chained CTEs", 20_000), Limit::PlanDepth),
            (chain(40, joined_twice, "count(*)"), Limit::Joins),
            (chain(40, united_twice, "count(*)"), Limit::PlanNodes),
            (chain(40, |it| format!("SELECT (SELECT max(a) FROM {it}) a, b FROM {it}"), "1"), Limit::PlanNodes),
        ];
        for (sql, limit) in cases {
            let error = fixture.error(&sql);
            assert!(matches!(error, Error::TooLarge(it) if it == limit), "{sql:.80}: {error:.200}");
            assert!(error.to_string().contains(&format!("the limit of {} ", limit.most())));
        }
    });
}

#[test]
fn views_and_tables_that_double_are_refused_too() {
    on_a_small_stack(|fixture| {
        let view = |n: usize| format!("CREATE VIEW v{} AS {};", n + 1, joined_twice(&format!("v{n}")));
        let views = format!("CREATE VIEW v0 AS SELECT * FROM t; {}", (0..40).map(view).collect::<String>());
        assert!(matches!(fixture.error(&views), Error::TooLarge(Limit::Joins)));

        let table = fixture.wait(fixture.environment.table("t")).unwrap();
        let doubled = (0..40).fold(table, |table, _| table.union_all(&table).unwrap());
        assert!(matches!(fixture.wait(doubled.explain()), Err(Error::TooLarge(Limit::PlanNodes))));
    });
}

#[test]
fn long_lists_keep_their_meaning() {
    let fixture = Fixture::new("CREATE TABLE n (a INT) AS VALUES (0), (1), (50), (NULL)");
    let list = |connective: &str, test: &str, last: &str| {
        (1..=100).map(|n| format!("a {test} {n} {connective} ")).collect::<String>() + last
    };
    let check = |condition: String, expected: &[&str]| {
        let rows = fixture.rows(fixture.prepare(&format!("SELECT {condition} FROM n ORDER BY a")));
        assert_eq!(rows, expected, "{condition}");
    };
    check(list("OR", "=", "a = NULL"), &["NULL", "true", "true", "NULL"]);
    check(list("AND", "<>", "a >= 0"), &["true", "false", "false", "NULL"]);
    check(list("AND", "+ 99 >=", "true"), &["false", "true", "true", "NULL"]);
    let filtered = format!("SELECT a FROM n WHERE {} ORDER BY a", list("AND", "+ 100 >=", "a * 2 > 0"));
    assert_eq!(fixture.rows(fixture.prepare(&filtered)), ["1", "50"]);

    let zeros = "SELECT count(*) FROM (VALUES (0.0), (-0.0), (0.5)) AS n (a) WHERE ";
    for (condition, count) in [(list("AND", "<>", "a <> 0"), "1"), ("a IN (0, 1, 2, 3, 4)".to_owned(), "2")] {
        assert_eq!(fixture.rows(fixture.prepare(&format!("{zeros}{condition}"))), [count]);
    }
    let mixed = format!("SELECT 'a' AS x{}", " UNION ALL SELECT 1 UNION ALL SELECT 2.5".repeat(30));
    assert_eq!(fixture.rows(fixture.prepare(&format!("SELECT count(DISTINCT x) FROM ({mixed})"))), ["3"]);

    let branches = format!("SELECT 1 AS x, 2 AS y{} UNION ALL SELECT NULL, 0.5", " UNION ALL SELECT 0, 0".repeat(1100));
    assert_eq!(fixture.rows(fixture.prepare(&format!("SELECT count(x), sum(y) FROM ({branches})"))), ["1101 2.5"]);
}

#[test]
fn without_time_the_plan_is_the_first_one_and_still_right() {
    let hurried = Planner::new().with_budget(Budget::default().with_time(Duration::ZERO));
    let fixture = Fixture::with_options(Options::default().with_planner(hurried), TABLE);
    let sql = script("tables joined on one key", 8);
    let explanation = fixture.explain(&sql);
    assert!(explanation.cut_short.iter().any(|(phase, reason)| phase == "logical" && *reason == StopReason::Time));
    assert!(explanation.counters.calls * 2 < Fixture::new(TABLE).explain(&sql).counters.calls);
    assert_eq!(fixture.rows(fixture.prepare(&sql)), ["20"]);
}

#[test]
fn cancelling_ends_planning_at_the_next_step_and_only_that_statement() {
    let (cancellation, joins_seen) = (Cancellation::new(), Arc::new(AtomicUsize::new(0)));
    let (trigger, counter) = (cancellation.clone(), joins_seen.clone());
    let provider = Provider::new("cancels").on::<RowCount, Join>(move |_, _| {
        if counter.fetch_add(1, Ordering::Relaxed) == 20 {
            trigger.cancel();
        }
        Ok(None)
    });
    let fixture =
        Fixture::with_options(Options::default().with_providers(Providers::built_in().with_first(provider)), TABLE);
    let statement = Statement::split(&script("tables joined on one key", 8)).remove(0);
    let cancelled = fixture.wait(fixture.environment.explain(&statement.clone().with_cancellation(cancellation)));
    assert_eq!(cancelled.unwrap_err().to_string(), "planning was cancelled");
    assert!(joins_seen.load(Ordering::Relaxed) < 25);
    assert!(fixture.wait(fixture.environment.explain(&statement)).is_ok());
    assert!(joins_seen.load(Ordering::Relaxed) > 200);
}

#[test]
fn a_deep_expression_keeps_its_value_its_name_and_its_guards() {
    let fixture = Fixture::new("CREATE TABLE n (a INT) AS VALUES (0), (5), (NULL)");
    let sum = vec!["a"; 100].join(" + ");
    fixture
        .check(&format!("SELECT {sum}, 1 + ({sum}) * ({sum}) FROM n ORDER BY 1"), &["0 1", "500 250001", "NULL NULL"]);
    assert_eq!(fixture.prepare(&format!("SELECT {sum} FROM n")).schema().field(0).name(), &sum.replace('a', "n.a"));
    fixture.check(&format!("SELECT sum({sum}), count(10 / ({sum})) FILTER (WHERE a > 0) FROM n"), &["500 1"]);
    fixture.check(&format!("SELECT array_agg(DISTINCT {sum} ORDER BY {sum}) FROM n"), &["[0, 500, NULL]"]);
    let failing = format!("10 / a + {sum}");
    fixture.check(&format!("SELECT coalesce(a, {failing}) FROM n ORDER BY 1"), &["0", "5", "NULL"]);
    fixture.check(&format!("SELECT CASE WHEN a > 0 THEN {failing} END FROM n ORDER BY 1"), &["502", "NULL", "NULL"]);
    fixture.check(&format!("SELECT (SELECT max({sum} + m.a) FROM n) FROM n m WHERE a = 5"), &["505"]);
}

#[test]
fn long_sums_and_chains_of_joins_and_definitions_have_the_right_rows() {
    let db = Fixture::new(TABLE);
    db.check(&script("terms of a sum", 1_000), &["6000"]);

    let halves = "(SELECT 1 AS a UNION ALL SELECT 2.5)";
    let joins: String = (1..20).map(|i| format!(" LEFT JOIN t t{i} ON t{i}.a = CAST(t{}.a AS INT)", i - 1)).collect();
    db.check(&format!("SELECT t0.a * 2, t19.a FROM {halves} t0{joins} AND t19.a = t0.a"), &["2.0 1", "5.0 NULL"]);

    let ctes: String = (1..70).map(|i| format!(", c{i} (x) AS (SELECT x + 1 FROM c{})", i - 1)).collect();
    let readers = "SELECT c69.x, c32.x FROM c69 JOIN c32 ON c69.x - 37 = c32.x WHERE c32.x IN (SELECT x - 32 FROM c64)";
    db.check(&format!("WITH c0 (x) AS (SELECT 0){ctes} {readers}"), &["69 32"]);
}
