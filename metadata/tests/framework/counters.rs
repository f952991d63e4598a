//! What a query says that it has done.

use std::time::Duration;

use vaterite_metadata::{Backend, Counters, Query};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, on_both_backends, rows};

fn work(query: &Query<'_, Graph>) -> (u64, u64, u64) {
    let Counters { calls, hits, computations, .. } = query.counters();
    (calls, hits, computations)
}

#[test]
fn calls_are_hits_or_computations_and_outlast_clearing() {
    let (graph, providers) = (Graph::default(), ahead_of_arithmetic([]));
    let read = graph.read(3.0);
    let root = graph.add(CLASSES.add, &[read, read], 0.0);
    on_both_backends(|backend| {
        let mut query = Query::with_backend(&graph, &providers, backend);
        assert_eq!(query.counters(), Counters::default());
        assert_eq!((rows(&query, root), work(&query)), (Some(6.0), (3, 1, 2)));
        assert_eq!((rows(&query, root), work(&query)), (Some(6.0), (4, 2, 2)));
        query.clear();
        assert_eq!((rows(&query, root), work(&query)), (Some(6.0), (7, 3, 4)));
    });
}

#[test]
fn only_the_first_query_of_a_chain_compiles() {
    let graph = Graph::default();
    let read = graph.read(3.0);
    on_both_backends(|backend| {
        let providers = ahead_of_arithmetic([]);
        let [first, second] = [providers.clone(), providers].map(|providers| {
            let query = Query::with_backend(&graph, &providers, backend);
            assert_eq!(rows(&query, read), Some(3.0));
            let counters = query.counters();
            (counters.misses, counters.regenerations, counters.compile_time > Duration::ZERO)
        });
        let compiles = backend == Backend::Jit;
        assert_eq!(first, (1, compiles.into(), compiles));
        assert_eq!(second, (0, 0, false));
    });
}
