//! The default back end, and the code that chains share.

use vaterite_metadata::{Backend, Formula, Provider, Query, RowCount, RowWidth};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, arithmetic, rows};

#[test]
fn a_kind_is_compiled_once_many_queries_have_asked_it() {
    let graph = Graph::default();
    let root = graph.tower(graph.read(0.0), 999);
    let providers = ahead_of_arithmetic([arithmetic(RowWidth)]);
    let regenerations = |_| {
        let query = Query::new(&graph, &providers);
        assert_eq!((rows(&query, root), query.backend()), (Some(999.0), Backend::Auto));
        assert_eq!(query.counters().computations, 1000);
        query.counters().regenerations
    };
    assert_eq!((0..10).map(regenerations).sum::<u64>(), 0);
    assert_eq!((0..100).map(regenerations).sum::<u64>(), 1);
    assert!(providers.generated_ir(RowCount).is_some() && providers.generated_ir(RowWidth).is_none());
}

#[test]
fn chains_share_the_code_of_the_kinds_that_they_resolve_alike() {
    let graph = Graph::default();
    let read = graph.read(8.0);
    let base = ahead_of_arithmetic([arithmetic(RowWidth)]);
    let doubled = Provider::for_host("doubled").class_formula::<RowWidth>(CLASSES.read, Formula::rest() * 2.0);
    let chains = [base.clone(), base.with_first(doubled.unwrap()), base.with_last(Provider::for_host("empty"))];
    let outcomes = chains.each_ref().map(|providers| {
        let query = Query::with_backend(&graph, providers, Backend::Jit);
        (rows(&query, read), query.get(RowWidth, read).unwrap().value(), query.counters().regenerations)
    });
    assert_eq!(outcomes, [(Some(8.0), Some(8.0), 2), (Some(8.0), Some(16.0), 1), (Some(8.0), Some(8.0), 0)]);
}
