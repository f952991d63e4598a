use vaterite_algebra::Comparison::Gt;
use vaterite_algebra::{Builder, DataType, Hints, Nullability, Plan, Table};
use vaterite_metadata::*;

use crate::fixtures::*;

fn size(plan: &Plan, node: Builder<'_>) -> (f64, f64) {
    let query = query(plan);
    (rows(&query, node), query.get(OutputBytes, node.node()).unwrap().value().unwrap())
}

/// 100,000 bytes in lines of 20.
fn file(plan: &Plan) -> Builder<'_> {
    let lines = Table::new("file").with_column("line", DataType::TEXT, Nullability::NotNull).with_rows(5000.0);
    scan(plan, measured(lines, "line", |line| line.average_width = Some(20.0)))
}

/// Flink stacks the factor on its default of a half, and gets 625 rows.
#[test]
fn a_filter_factor_replaces_the_selectivity_and_a_width_gives_the_bytes() -> Outcome {
    let plan = Plan::new();
    let file = file(&plan);
    let filtered = file.filter(test(&plan, file, "line", Gt, "m"))?.hint(Hints::default().with_filter_factor(0.25))?;
    assert_eq!(size(&plan, filtered), (1250.0, 25_000.0));
    assert_eq!(query(&plan).get(RowCount, filtered.node())?.source(), Source::Hint);
    assert_eq!(size(&plan, file.hint(Hints::default().with_width(8.0))?), (5000.0, 40_000.0));
    Ok(())
}

#[test]
fn each_figure_follows_from_the_others_and_reaches_the_nodes_above() -> Outcome {
    let plan = Plan::new();
    let (file, none) = (file(&plan), Hints::default());
    for (hints, expected) in [
        (none.with_rows(10.0), (10.0, 200.0)),
        (none.with_bytes(50_000.0), (5000.0, 50_000.0)),
        (none.with_bytes(800.0).with_width(8.0), (100.0, 800.0)),
        (none.with_filter_factor(0.1), (500.0, 10_000.0)),
    ] {
        assert_eq!(size(&plan, file.hint(hints)?.keep(file.columns())?), expected, "{hints:?}");
    }
    Ok(())
}

#[test]
fn a_hint_is_no_fact_and_must_be_a_size() -> Outcome {
    let plan = Plan::new();
    let file = file(&plan);
    assert_eq!(query(&plan).get(MaxRows, file.hint(Hints::default().with_rows(0.0))?.node())?, Bound::Unknown);
    assert_eq!(size(&plan, file.limit(0, Some(3))?.hint(Hints::default().with_rows(99.0))?).0, 3.0);
    let refusal = file.hint(Hints::default().with_rows(-1.0)).unwrap_err();
    assert_eq!(refusal.to_string(), "invalid Hint: rows must be finite and not negative, not -1");
    Ok(())
}
