//! A class that a dispatcher has not seen costs one miss and one regeneration for each kind.

use vaterite_algebra::ClassId;
use vaterite_metadata::{Backend, Host, Provider, Providers, Query, RowCount, RowWidth};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, arithmetic, on_both_backends, rows};

#[track_caller]
fn assert_misses(query: &Query<'_, impl Host>, misses: u64) {
    let regenerations = if query.backend() == Backend::Jit { misses } else { 0 };
    assert_eq!((query.counters().misses, query.counters().regenerations), (misses, regenerations));
}

#[test]
fn between_questions() {
    on_both_backends(|backend| {
        let providers = Providers::new([arithmetic(RowCount), arithmetic(RowWidth)]);
        let graph = Graph::default();
        let read = graph.read(5.0);
        let query = Query::with_backend(&graph, &providers, backend);
        let both = |node| (rows(&query, node), query.get(RowWidth, node).unwrap().value());
        assert_eq!(both(graph.tower(read, 2)), (Some(7.0), Some(7.0)));
        assert_misses(&query, 2);

        let [late, later] = ["Late", "Later"].map(|name| ClassId::register(name, CLASSES.add, &[]));
        assert_eq!(both(graph.tower(read, 3)), (Some(8.0), Some(8.0)));
        assert_misses(&query, 2);
        let node = graph.add(late, &[read], 10.0);
        assert_eq!(rows(&query, node), Some(15.0));
        assert_misses(&query, 3);
        assert_eq!(both(node), (Some(15.0), Some(15.0)));
        assert_misses(&query, 4);
        assert_eq!(both(graph.add(later, &[node], 1.0)), (Some(16.0), Some(16.0)));
        assert_misses(&query, 4);
    });
}

/// The old code is still on the stack, and the arrays that it reads move.
#[test]
fn by_a_handler_below_generated_frames() {
    on_both_backends(|backend| {
        let expanding = Provider::<Graph>::for_host("expanding").on_class::<RowCount>(CLASSES.other, |call| {
            let late = call.plan().add(ClassId::register("Late", CLASSES.read, &[]), &[], 5.0);
            call.forward(call.plan().tower(late, 1000)).map(Some)
        });
        let providers = ahead_of_arithmetic([expanding]);
        let graph = Graph::default();
        let inputs = [graph.add(CLASSES.other, &[], 0.0), graph.read(20.0), graph.read(30.0)];
        let root = graph.tower(graph.add(CLASSES.add, &inputs, 0.0), 10);
        let query = Query::with_backend(&graph, &providers, backend);
        assert_eq!(rows(&query, root), Some(1065.0));
        assert_misses(&query, 2);
    });
}
