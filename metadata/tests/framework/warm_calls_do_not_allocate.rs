//! Once a query's tables have their size, neither a hit nor a computation of a number allocates.

use allocation_counter::measure;
use vaterite_algebra::{ClassId, Plan};
use vaterite_metadata::{
    DistinctRowCount, Estimate, Kind, MaxRows, Nature, NotNull, Provider, Providers, Query, RowCount, Selectivity,
    UniqueKeys,
};

use crate::fixtures::{CLASSES, Graph, dock_above, hint, on_both_backends, scan};

#[test]
fn memo_hits_with_and_without_an_argument() {
    let (plan, providers) = (Plan::new(), Providers::built_in());
    let rides = scan(&plan, 100.0);
    let predicate = dock_above(&plan, rides, 3);
    let node = rides.filter(predicate).unwrap().node();
    on_both_backends(|backend| {
        let query = Query::with_backend(&plan, &providers, backend);
        let ask = || {
            query.get(RowCount, node).unwrap();
            query.get(MaxRows, node).unwrap();
            query.get(UniqueKeys, node).unwrap();
            query.get(NotNull, node).unwrap();
            query.ask(Selectivity, node, predicate).unwrap();
            query.ask(DistinctRowCount, node, rides.columns().into()).unwrap();
        };
        assert!(measure(ask).count_total > 0);
        assert_eq!(measure(ask).count_total, 0);
    });
}

#[derive(Clone, Copy)]
struct Scaled;

impl Kind for Scaled {
    const NAME: &'static str = "scaled";
    const NATURE: Nature = Nature::Estimate;
    type Args = (u32, u32);
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

#[test]
fn computations_with_an_argument_after_clearing() {
    let provider = Provider::for_host("scaled")
        .class_same_as_input::<Scaled>(ClassId::ANY)
        .on_class::<Scaled>(CLASSES.read, |call| Ok(Some(hint((call.args().0 * call.args().1).into()))))
        .on_class::<Scaled>(CLASSES.add, |call| Ok(Some(call.rest()? + hint(1.0))));
    let (graph, providers) = (Graph::default(), Providers::new([provider]));
    let root = graph.tower(graph.read(0.0), 10);
    on_both_backends(|backend| {
        let mut query = Query::with_backend(&graph, &providers, backend);
        assert_eq!(query.ask(Scaled, root, (1, 1)).unwrap(), hint(11.0));
        query.clear();
        let allocations = measure(|| assert_eq!(query.ask(Scaled, root, (6, 7)).unwrap(), hint(52.0)));
        assert_eq!((allocations.count_total, query.counters().computations), (0, 22));
    });
}
