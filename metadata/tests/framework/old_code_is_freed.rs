//! Neither a replaced dispatcher nor a dropped chain stays in memory.

use std::sync::Arc;

use vaterite_algebra::ClassId;
use vaterite_metadata::{Provider, Query, RowCount};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, hint, on_both_backends, rows};

#[test]
fn handlers_live_as_long_as_the_last_query_of_their_chain() {
    let graph = Graph::default();
    let read = graph.read(1.0);
    on_both_backends(|backend| {
        let state = Arc::new(8.0);
        let watched = Arc::downgrade(&state);
        let provider =
            Provider::for_host("stateful").on_class::<RowCount>(CLASSES.read, move |_| Ok(Some(hint(*state))));
        let query = Query::with_backend(&graph, &ahead_of_arithmetic([provider]), backend);
        assert_eq!((rows(&query, read), watched.strong_count()), (Some(8.0), 1));
        drop(query);
        assert_eq!(watched.strong_count(), 0);
    });
}

/// A generation owns several allocations, so keeping old ones would show.
#[test]
fn regenerating_frees_as_much_as_it_allocates() {
    const GENERATIONS: i64 = 30;
    on_both_backends(|backend| {
        let graph = Graph::default();
        let query = Query::with_backend(&graph, &ahead_of_arithmetic([]), backend);
        let regenerate = |_| {
            let node = graph.add(ClassId::register("Passing", CLASSES.read, &[]), &[], 2.0);
            allocation_counter::measure(|| assert_eq!(rows(&query, node), Some(2.0))).count_current
        };
        let kept: Vec<i64> = (0..=GENERATIONS).map(regenerate).collect();
        assert_eq!(query.counters().misses, kept.len() as u64);
        assert!(kept[1..].iter().sum::<i64>() < GENERATIONS, "allocations kept by each generation: {kept:?}");
    });
}
