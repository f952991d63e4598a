//! Whatever is derived from a row count starts from the one that a provider gave.

use vaterite_algebra::{JoinKind, NodeId, Plan, Quantifier, Scan, SetKind};
use vaterite_metadata::{Backend, DistinctRowCount, OutputBytes, PopulationSize, Provider, Providers, Query, RowCount};

use crate::fixtures::{dock_above, hint, on_both_backends, scan};

/// Numbers derived from scans whose statistics say `measured` rows.
fn derived(providers: &Providers, backend: Backend, measured: f64) -> Vec<(NodeId, [Option<f64>; 4])> {
    let plan = Plan::new();
    let (rides, other) = (scan(&plan, measured), scan(&plan, measured));
    let on = plan.columns_equal(rides.columns()[1], other.columns()[0]);
    let built = [
        Ok(rides),
        rides.filter(dock_above(&plan, rides, 3)),
        rides.limit(100, None),
        rides.distinct(),
        rides.aggregate(&rides.columns()[1..], vec![]),
        rides.join(JoinKind::Inner, other, on),
        rides.join(JoinKind::Full, other, on),
        rides.set_operation(SetKind::Union, Quantifier::Distinct, &[other]),
    ];
    let query = Query::with_backend(&plan, providers, backend);
    let numbers = |node| {
        let first = plan.node(node).columns()[0];
        let estimates = [
            query.get(RowCount, node),
            query.get(OutputBytes, node),
            query.ask(DistinctRowCount, node, first.into()),
            query.ask(PopulationSize, node, first.into()),
        ];
        (node, estimates.map(|estimate| estimate.unwrap().value()))
    };
    built.into_iter().map(|built| numbers(built.unwrap().node())).collect()
}

#[test]
fn as_if_the_statistics_had_said_so() {
    let built_in = Providers::built_in();
    let thousand = built_in.with_first(Provider::for_host("thousand").constant::<RowCount, Scan>(hint(1000.0)));
    on_both_backends(|backend| {
        let overridden = derived(&thousand, backend, 7.0);
        assert_eq!(overridden[0].1, [1000.0, 16_000.0, 1000.0, 1000.0].map(Some));
        assert_eq!(overridden, derived(&built_in, backend, 1000.0));
    });
}
