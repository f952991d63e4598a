//! Estimates from samples and synopses, and providers on top of them.

use vaterite_algebra::{Filter, Join, Scan};
use vaterite_metadata::{Estimate, Provider, Providers, RowCount, Selectivity, Source};
use vaterite_tests::Fixture;

use super::analyzed;

/// A sale's `kind` follows from its shop's `region`, and its `price` from its `kind`. Shops from 1,500 on have no sale.
const SHOPS: &str = "
    CREATE TABLE shops AS SELECT value AS id, value % 10 AS region FROM range(2000);
    CREATE TABLE sales AS SELECT value % 1500 AS shop_id, value % 10 AS kind, value % 10 * 5 AS price FROM range(15000);";
const JOIN: &str = "SELECT * FROM sales JOIN shops ON shop_id = id WHERE region = 3 AND kind = 3";

fn rows(fixture: &Fixture, sql: &str) -> f64 {
    fixture.explain(sql).plan.rows.unwrap()
}

#[test]
fn correlations_are_seen_in_filters_joins_and_groups() {
    let fixture = analyzed(SHOPS, 1000);
    // Independence would be off by a factor of ten on all but the last.
    for (sql, truth) in [
        ("SELECT * FROM sales WHERE kind = 3 AND price = 15", 1500.0),
        (JOIN, 1500.0),
        ("SELECT * FROM sales WHERE kind = 3 AND shop_id IN (SELECT id FROM shops WHERE region = 3)", 1500.0),
        (
            "SELECT * FROM sales LEFT JOIN shops ON shop_id = id AND region = 3 WHERE kind = 3 AND id IS NOT NULL",
            1500.0,
        ),
        ("SELECT DISTINCT kind, price FROM sales", 10.0),
        ("SELECT * FROM shops WHERE id NOT IN (SELECT shop_id FROM sales)", 500.0),
    ] {
        let estimate = rows(&fixture, sql);
        assert!((truth / 1.6..truth * 1.6).contains(&estimate), "{estimate} rows for {sql}");
    }
    assert_eq!(fixture.explain(JOIN).plan.source, Some(Source::Sample));
}

#[test]
fn no_sampled_match_is_not_no_row() {
    let estimate = rows(&analyzed(SHOPS, 1000), "SELECT * FROM sales WHERE kind = 3 AND price = 20");
    // Independence says 150, and one sampled row stands for 15.
    assert!(estimate > 1.0 && estimate < 15.0, "{estimate}");
}

#[test]
fn a_provider_is_not_bypassed_by_a_synopsis() {
    let mut fixture = analyzed(SHOPS, 1000);
    let plain = rows(&fixture, JOIN);
    let scan_of = |table: &'static str| {
        Provider::new("scan").on::<RowCount, Scan>(move |scan, call| {
            (&*scan.table.name == table).then(|| Ok(call.rest()? * 0.5)).transpose()
        })
    };
    let filters = Provider::new("filters").on::<RowCount, Filter>(|_, call| Ok(Some(call.rest()? * 0.5)));
    let shares = Provider::new("shares").on::<Selectivity, Scan>(|_, call| Ok(Some(call.rest()? * 0.5)));
    for (provider, factor) in [(scan_of("sales"), 0.5), (filters, 0.25), (shares, 0.25)] {
        fixture.environment.set_providers(Providers::built_in().with_first(provider));
        let ratio = rows(&fixture, JOIN) / plain;
        assert!((factor * 0.95..factor * 1.05).contains(&ratio), "{ratio} instead of {factor}");
    }

    let join = Provider::new("join").constant::<RowCount, Join>(Estimate::new(1000.0, Source::Hint));
    fixture.environment.set_providers(Providers::built_in().with_first(join).with_first(scan_of("shops")));
    assert_eq!(rows(&fixture, &format!("{JOIN} UNION ALL {JOIN}")), 2000.0);
}
