//! Depth is no error, on a thread with a small stack.

use vaterite_algebra::{Builder, ClassId, NodeId, Plan};
use vaterite_metadata::{Bound, MaxRows, OutputBytes, Providers, Query, Selectivity, UniqueKeys};

use crate::fixtures::{
    CLASSES, Graph, ahead_of_arithmetic, dock_above, on_a_small_stack, on_both_backends, rows, scan,
};

/// Filters and projections in turn. The filter at `level` is `dock > least(level)`.
fn stack<'p>(plan: &'p Plan, input: Builder<'p>, depth: i64, least: fn(i64) -> i64) -> Builder<'p> {
    (0..depth / 2).fold(input, |below, level| {
        below.filter(dock_above(plan, below, least(level))).unwrap().keep(below.columns()).unwrap()
    })
}

#[test]
fn ten_thousand_filters_and_projections() {
    on_a_small_stack(|| {
        let plan = Plan::new();
        let providers = Providers::built_in();
        let rides = scan(&plan, 1000.0);
        let root = stack(&plan, rides, 10_000, |_| 3);
        assert_eq!(stack(&plan, rides, 10_000, |_| 3).node(), root.node(), "an equal plan is found");
        on_both_backends(|backend| {
            let fresh = || Query::with_backend(&plan, &providers, backend);
            let count = rows(&fresh(), root.node()).unwrap();
            assert!((1.0..=1000.0).contains(&count));
            assert_eq!(fresh().get(OutputBytes, root.node()).unwrap().value(), Some(count * 16.0));
            assert_eq!(fresh().get(MaxRows, root.node()).unwrap(), Bound::Unknown);
            assert!(fresh().get(UniqueKeys, root.node()).unwrap().is_unique(&rides.columns()[0].into()));
            assert!(fresh().ask(Selectivity, root.node(), dock_above(&plan, root, 4)).unwrap().is_known());
        });
    });
}

/// Were the work to grow with the square of the depth, ten thousand levels would not fit in memory.
#[test]
fn filters_that_all_differ_take_work_in_proportion_to_their_number() {
    let providers = Providers::built_in();
    on_both_backends(|backend| {
        let [shallow, deep] = [100, 200].map(|depth| {
            let plan = Plan::new();
            let root = stack(&plan, scan(&plan, 1000.0), depth, |level| level);
            let query = Query::with_backend(&plan, &providers, backend);
            assert!(rows(&query, root.node()).is_some());
            query.counters().computations
        });
        assert!(deep < 3 * shallow, "twice the depth takes {deep} computations instead of {shallow}");
    });
}

#[test]
fn formulas_alone_and_one_long_cycle() {
    on_a_small_stack(|| {
        let graph = Graph::default();
        let providers = ahead_of_arithmetic([]);
        let head = graph.add(CLASSES.pass, &[NodeId::new(20_000)], 0.0);
        graph.tower(head, 20_000);
        let root = graph.tower(graph.add(ClassId::GROUP, &[graph.read(0.0)], 0.0), 50_000);
        on_both_backends(|backend| {
            let query = Query::with_backend(&graph, &providers, backend);
            assert_eq!(rows(&query, head), None);
            assert_eq!(rows(&query, root), Some(50_000.0));
        });
    });
}
