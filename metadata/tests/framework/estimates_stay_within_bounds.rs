//! No provider can take an estimate outside what is proven.

use vaterite_algebra::{AnyNode, ClassId, DataType, NodeId, Plan, Quantifier, SetKind};
use vaterite_metadata::{
    Bound, DistinctRowCount, Estimate, Formula, Kind, MaxRows, Nature, Provider, Providers, Query, Range, RowCount,
    Selectivity,
};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, dock_above, hint, on_both_backends, rows, scan};

/// Chains that say `value` for every node: as a constant, as a formula and in Rust.
fn overrides<K: Kind<Value = Estimate>>(value: f64) -> [Providers; 3] {
    let provider = || Provider::for_host("override");
    [
        provider().constant::<K, AnyNode>(hint(value)),
        provider().formula::<K, AnyNode>(Formula::from(value)).unwrap(),
        provider().on::<K, AnyNode>(move |_, _| Ok(Some(hint(value)))),
    ]
    .map(|provider| Providers::built_in().with_first(provider))
}

#[test]
fn row_counts_lie_between_the_bounds_and_are_exact_where_those_meet() {
    let plan = Plan::new();
    let two = plan.values(&[("n", DataType::Int64)], vec![vec![1.into()], vec![2.into()]]).unwrap();
    let rides = scan(&plan, 100.0);
    let some = rides.keep(&rides.columns()[..1]).unwrap().limit(0, Some(5)).unwrap();
    let two_to_seven = two.set_operation(SetKind::Union, Quantifier::All, &[some]).unwrap().node();
    for (said, held) in [(0.0, 2.0), (4.0, 4.0), (1e9, 7.0)] {
        for providers in overrides::<RowCount>(said) {
            on_both_backends(|backend| {
                let query = Query::with_backend(&plan, &providers, backend);
                assert_eq!(rows(&query, two_to_seven), Some(held));
                assert_eq!(query.get(RowCount, two.node()).unwrap(), Estimate::exact(2.0));
            });
        }
    }
}

#[test]
fn fractions_end_at_one_and_distinct_counts_at_the_most_rows() {
    let plan = Plan::new();
    let five = scan(&plan, 100.0).limit(0, Some(5)).unwrap();
    for (selective, distinct) in overrides::<Selectivity>(3.0).iter().zip(&overrides::<DistinctRowCount>(80.0)) {
        on_both_backends(|backend| {
            let query = Query::with_backend(&plan, selective, backend);
            assert_eq!(query.ask(Selectivity, five.node(), dock_above(&plan, five, 1)).unwrap(), hint(1.0));
            let query = Query::with_backend(&plan, distinct, backend);
            assert_eq!(query.ask(DistinctRowCount, five.node(), five.columns().into()).unwrap().value(), Some(5.0));
        });
    }
}

fn at_most_ten(class: ClassId) -> Provider<Graph> {
    Provider::for_host("at most ten").class_constant::<MaxRows>(class, Bound::AtMost(10))
}

#[test]
fn same_as_input_is_held_to_the_bound_of_its_own_node() {
    let (graph, providers) = (Graph::default(), ahead_of_arithmetic([at_most_ten(CLASSES.pass)]));
    let pass = graph.add(CLASSES.pass, &[graph.read(100.0)], 0.0);
    on_both_backends(|backend| assert_eq!(rows(&Query::with_backend(&graph, &providers, backend), pass), Some(10.0)));
}

#[test]
fn a_class_without_a_bound_needs_none_inside_a_group_either() {
    let (graph, providers) = (Graph::default(), ahead_of_arithmetic([at_most_ten(CLASSES.pass)]));
    let read = graph.read(100.0);
    let group = graph.add(ClassId::GROUP, &[read], 0.0);
    on_both_backends(|backend| {
        let query = Query::with_backend(&graph, &providers, backend);
        assert_eq!(rows(&query, read), Some(100.0));
        assert_eq!(rows(&query, group), Some(100.0));
    });
}

#[test]
fn the_declared_answer_in_a_cycle_is_held_too() {
    #[derive(Clone, Copy)]
    struct Survivors;

    impl Kind for Survivors {
        const NAME: &'static str = "survivors";
        const NATURE: Nature = Nature::Estimate;
        const RANGE: Range = Range::UpToRows;
        type Args = ();
        type Value = Estimate;

        fn unknown() -> Estimate {
            Estimate::UNKNOWN
        }

        fn in_cycle() -> Estimate {
            Estimate::guess(1000.0)
        }
    }

    let providers = Providers::new([at_most_ten(CLASSES.pass).class_same_as_input::<Survivors>(CLASSES.pass)]);
    let graph = Graph::default();
    let its_own_input = graph.add(CLASSES.pass, &[NodeId::new(0)], 0.0);
    on_both_backends(|backend| {
        let survivors = Query::with_backend(&graph, &providers, backend).get(Survivors, its_own_input).unwrap();
        assert!(survivors.value().is_none_or(|survivors| survivors <= 10.0), "{survivors:?} of at most 10 rows");
    });
}
