//! Threads that all miss on one dispatcher get right answers, and only one of them compiles.

use std::sync::Barrier;

use vaterite_algebra::ClassId;
use vaterite_metadata::{Backend, Query};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, on_both_backends, rows};

#[test]
fn on_an_empty_dispatcher_and_on_each_new_class() {
    on_both_backends(|backend| {
        let providers = ahead_of_arithmetic([]);
        for _ in 0..5 {
            let class = ClassId::register("Contended", CLASSES.read, &[]);
            let start = Barrier::new(8);
            let ask = |thread: u32| {
                let graph = Graph::default();
                let root = graph.tower(graph.add(class, &[], thread.into()), 20);
                let query = Query::with_backend(&graph, &providers, backend);
                start.wait();
                assert_eq!(rows(&query, root), Some(f64::from(thread + 20)));
                query.counters().regenerations
            };
            let regenerations: u64 = std::thread::scope(|scope| {
                let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || ask(thread))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).sum()
            });
            assert_eq!(regenerations, u64::from(backend == Backend::Jit));
        }
    });
}
