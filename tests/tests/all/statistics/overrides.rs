//! A provider that overrides one estimate moves all that depends on it, with samples and without.

use std::sync::Arc;

use vaterite_algebra::{ColumnId, ColumnStatistics, Comparison, Plan, Scan, Value};
use vaterite_datafusion::Samples;
use vaterite_metadata::{ColumnStats, Estimate, FormulaLoader, Provider, Providers, Selectivity, Source};
use vaterite_tests::Fixture;

use super::{analyze, loaded, sampling};

/// `a` has 100 values, and is skewed. `b` has 10, and `key` 100.
const TABLES: &str = "
    CREATE TABLE t AS SELECT CASE WHEN value % 2 = 0 THEN 0 ELSE value / 2 % 100 END AS a, value / 200 % 10 AS b FROM range(4000);
    CREATE TABLE parents AS SELECT value AS key FROM range(100);
    CREATE TABLE others AS SELECT value % 100 AS key FROM range(500);";

const EQUAL: &str = "SELECT * FROM t WHERE a = 7";
const RANGE: &str = "SELECT * FROM t WHERE a > 49 AND a < 90";
const NULLS: &str = "SELECT * FROM t WHERE a IS NULL";
const GROUPS: &str = "SELECT DISTINCT a FROM t";
const PAIRS: &str = "SELECT DISTINCT a, b FROM t";
const TO_PARENT: &str = "SELECT * FROM t JOIN parents ON a = key";
const TO_MANY: &str = "SELECT * FROM t JOIN others ON a = key";

/// Each query with its rows under `provider`, within a quarter. Without the provider it must not come near.
#[track_caller]
fn check(provider: impl Fn() -> Provider, expected: &[(&str, f64)]) {
    for samples in [Samples::Keep, Samples::Omit] {
        let mut fixture = loaded(&analyze(&Fixture::new(TABLES), &sampling(1000).with_samples(samples)));
        let is_near = |rows: f64, expected: f64| (expected / 1.25..=expected * 1.25).contains(&rows);
        for &(sql, rows) in expected {
            assert!(!is_near(fixture.explain(sql).plan.rows.unwrap(), rows), "{sql} needs no provider");
        }
        fixture.environment.set_providers(Providers::built_in().with_first(provider()));
        for &(sql, rows) in expected {
            let estimate = fixture.explain(sql).plan.rows.unwrap();
            assert!(is_near(estimate, rows), "{estimate} instead of {rows} rows for {sql}, {samples:?}");
        }
    }
}

fn formula(kind: &'static str, formula: &'static str) -> impl Fn() -> Provider {
    let file =
        format!("[[handler]]\nkind = '{kind}'\nclass = 'Scan'\ntable = 't'\ncolumn = 'A'\nformula = '{formula}'");
    move || FormulaLoader::new().parse("mine.toml", &file).unwrap()
}

fn is_a(plan: &Plan, column: ColumnId) -> bool {
    plan.column(column).name() == "a"
}

#[test]
fn distinct_values() {
    let moved = [
        ("SELECT * FROM t WHERE a = 0", 10.0),
        (GROUPS, 400.0),
        (PAIRS, 2500.0),
        (TO_PARENT, 1000.0),
        (TO_MANY, 5000.0),
    ];
    check(formula("distinct_row_count", "400"), &moved);
    check(formula("population_size", "rest * 4"), &moved);
}

#[test]
fn nulls() {
    check(formula("null_fraction", "0.5"), &[(NULLS, 2000.0), (TO_PARENT, 2000.0), (TO_MANY, 10_000.0)]);
}

#[test]
fn the_statistics_of_a_column() {
    let catalog = || {
        Provider::new("catalog").on::<ColumnStats, Scan>(|_, call| {
            let mut a = ColumnStatistics::default();
            a.distinct = Some(400.0);
            a.null_fraction = Some(0.5);
            a.most_common = vec![(7.into(), 0.25)];
            a.histogram = vec![0.into(), 1000.into()];
            Ok(is_a(call.plan(), call.args()).then(|| Some(Arc::new(a))))
        })
    };
    let moved =
        [(EQUAL, 1000.0), (RANGE, 40.0), (NULLS, 2000.0), (GROUPS, 401.0), (TO_PARENT, 500.0), (TO_MANY, 2500.0)];
    check(catalog, &moved);
}

#[test]
fn the_selectivity_of_one_part() {
    let knows_seven = || {
        Provider::new("seven").on::<Selectivity, Scan>(|_, call| {
            let test = call.plan().column_against_literal(call.args());
            let is_known =
                matches!(test, Some((column, Comparison::Eq, Value::Integer(7))) if is_a(call.plan(), column));
            Ok(is_known.then_some(Estimate::new(0.25, Source::Hint)))
        })
    };
    let moved = [
        (EQUAL, 1000.0),
        ("SELECT * FROM t WHERE a = 7 AND b < 5", 500.0),
        ("SELECT * FROM t WHERE a = 7 OR b = 1", 1300.0),
        ("SELECT * FROM t WHERE a <> 7", 3000.0),
        ("SELECT * FROM t WHERE a IN (3, 5, 7, 9, 11, 13)", 1100.0),
        ("SELECT * FROM t WHERE a NOT IN (3, 5, 7, 9, 11, 13)", 2900.0),
    ];
    check(knows_seven, &moved);
}

#[test]
fn a_formula_for_a_column_judges_each_simple_test_of_it() {
    let moved = [(EQUAL, 200.0), ("SELECT * FROM t WHERE a IN (1, 2, 3, 4, 5) AND b < 5", 500.0)];
    check(formula("selectivity", "0.05"), &moved);
    let file = "[[handler]]\nkind = 'row_count'\nclass = 'Scan'\ncolumn = 'a'\nformula = 1";
    let refusal = FormulaLoader::new().parse("mine.toml", file).unwrap_err();
    assert_eq!(refusal.to_string(), "mine.toml:4: `row_count` is not about a column, so it takes no `column`");
}
