//! Forty levels that each read the level below twice take forty computations, even if nothing is known.

use vaterite_algebra::{Builder, Plan, Quantifier, Scan, SetKind};
use vaterite_metadata::{Provider, Providers, Query, RowCount, Selectivity, UniqueKeys};

use crate::fixtures::{Spy, dock_above, nodes, on_both_backends, rows, table};

fn doubled(plan: &Plan, rows: Option<f64>) -> Builder<'_> {
    let scan = plan.scan(&table(rows)).unwrap();
    (0..40).fold(scan, |below, _| below.set_operation(SetKind::Union, Quantifier::All, &[below]).unwrap())
}

#[test]
fn with_statistics_without_and_with_unknown_answers() {
    let ignorant = Providers::built_in().with_first(Provider::for_host("ignorant").unknown::<RowCount, Scan>());
    let cases =
        [(Providers::built_in(), Some(3.0), true), (Providers::built_in(), None, true), (ignorant, None, false)];
    for (providers, statistic, is_known) in cases {
        let (counts, selectivities) = (Spy::default(), Spy::default());
        let providers = providers.with_first(counts.on(RowCount)).with_first(selectivities.on(Selectivity));
        let plan = Plan::new();
        let root = doubled(&plan, statistic);
        on_both_backends(|backend| {
            let query = Query::with_backend(&plan, &providers, backend);
            for _ in 0..2 {
                assert_eq!(rows(&query, root.node()), rows(&query, nodes(&plan)[0]).map(|rows| rows * 2f64.powi(40)));
                assert_eq!(rows(&query, root.node()).is_some(), is_known);
                query.ask(Selectivity, root.node(), dock_above(&plan, root, 3)).unwrap();
                assert_eq!(query.get(UniqueKeys, root.node()).unwrap().strict().count(), 0);
            }
            assert_eq!(counts.take(), nodes(&plan));
            assert_eq!(selectivities.take(), nodes(&plan));
        });
    }
}
