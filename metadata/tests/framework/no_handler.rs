//! A class that no provider handles is an error that names the kind and the class.

use vaterite_metadata::{Backend, ErrorKind, Providers, Query, RowCount, RowWidth};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, on_both_backends, rows};

#[test]
fn asking_again_does_not_regenerate() {
    let graph = Graph::default();
    let (other, read) = (graph.add(CLASSES.other, &[], 0.0), graph.read(4.0));
    let above = graph.tower(other, 3);
    on_both_backends(|backend| {
        let query = Query::with_backend(&graph, &ahead_of_arithmetic([]), backend);
        for node in [other, above, other] {
            let error = query.get(RowCount, node).unwrap_err();
            assert!(
                matches!(error.kind(), ErrorKind::NoHandler { kind: "row_count", class } if *class == CLASSES.other)
            );
            assert_eq!(
                error.to_string(),
                "no provider handles the metadata kind `row_count` for the node class `Other`"
            );
        }
        assert_eq!(rows(&query, read), Some(4.0));
        assert_eq!((query.counters().misses, query.counters().regenerations), (1, u64::from(backend == Backend::Jit)));
    });
}

#[test]
fn a_kind_that_the_chain_lacks_compiles_nothing() {
    let graph = Graph::default();
    let read = graph.read(4.0);
    on_both_backends(|backend| {
        for providers in [ahead_of_arithmetic([]), Providers::new([])] {
            let query = Query::with_backend(&graph, &providers, backend);
            let error = query.get(RowWidth, read).unwrap_err();
            assert_eq!(
                error.to_string(),
                "no provider handles the metadata kind `row_width` for the node class `Read`"
            );
            assert_eq!(query.counters().regenerations, 0);
        }
    });
}
