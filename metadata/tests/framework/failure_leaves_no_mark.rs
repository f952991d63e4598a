//! After a handler fails or panics once, the same question is answered as if it never had.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use vaterite_algebra::{ClassId, NodeId};
use vaterite_metadata::{Backend, Error, Formula, Provider, Query, RowCount};

use crate::fixtures::{CLASSES, Graph, Spy, ahead_of_arithmetic, nodes, on_a_small_stack, on_both_backends, rows};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Error,
    Panic,
}

const FAULTS: [Fault; 2] = [Fault::Error, Fault::Panic];

/// Fails for the first `Read`, and declines from then on.
fn failing_once(fault: Fault) -> Provider<Graph> {
    let has_failed = AtomicBool::new(false);
    Provider::for_host("flaky").on_class::<RowCount>(CLASSES.read, move |_| match fault {
        _ if has_failed.swap(true, Ordering::Relaxed) => Ok(None),
        Fault::Error => Err(Error::handler("the catalog is away")),
        Fault::Panic => resume_unwind(Box::new(fault)),
    })
}

#[track_caller]
fn assert_fails(query: &Query<'_, Graph>, node: NodeId, fault: Fault) {
    let outcome = catch_unwind(AssertUnwindSafe(|| query.get(RowCount, node)));
    match fault {
        Fault::Error => assert_eq!(outcome.unwrap().unwrap_err().to_string(), "the catalog is away"),
        Fault::Panic => assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&fault)),
    }
}

fn for_each_fault(case: impl Fn(Backend, Fault)) {
    on_both_backends(|backend| FAULTS.into_iter().for_each(|fault| case(backend, fault)));
}

#[test]
fn only_the_questions_that_were_open_run_again() {
    let graph = Graph::default();
    let sibling = graph.add(CLASSES.add, &[], 5.0);
    let read = graph.read(100.0);
    let root = graph.add(CLASSES.add, &[sibling, read], 0.0);
    for_each_fault(|backend, fault| {
        let spy = Spy::default();
        let providers = ahead_of_arithmetic([spy.on(RowCount), failing_once(fault)]);
        let query = Query::with_backend(&graph, &providers, backend);
        assert_fails(&query, root, fault);
        assert_eq!(spy.take(), [sibling, read, root]);
        assert_eq!(rows(&query, root), Some(105.0));
        assert_eq!(spy.take(), [read, root]);
    });
}

#[test]
fn through_formulas_rust_handlers_and_the_rest_of_the_chain() {
    let graph = Graph::default();
    let classes = [CLASSES.pass, CLASSES.other, CLASSES.add, ClassId::GROUP].repeat(2);
    let root = classes.into_iter().fold(graph.read(100.0), |input, class| graph.add(class, &[input], 0.0));
    for_each_fault(|backend, fault| {
        let between = Provider::for_host("between")
            .on_class::<RowCount>(CLASSES.other, |call| call.forward(call.input(0)).map(Some))
            .on_class::<RowCount>(CLASSES.add, |call| call.rest().map(Some))
            .class_formula::<RowCount>(CLASSES.read, Formula::rest() * 2.0)
            .unwrap();
        let providers = ahead_of_arithmetic([between, failing_once(fault)]);
        let query = Query::with_backend(&graph, &providers, backend);
        assert_fails(&query, root, fault);
        assert_eq!(rows(&query, root), Some(200.0));
    });
}

#[test]
fn through_many_stack_segments() {
    on_a_small_stack(|| {
        let graph = Graph::default();
        let root = graph.tower(graph.read(0.0), 30_000);
        for_each_fault(|backend, fault| {
            let query = Query::with_backend(&graph, &ahead_of_arithmetic([failing_once(fault)]), backend);
            assert_fails(&query, root, fault);
            assert_eq!(rows(&query, root), Some(30_000.0));
        });
    });
}

#[test]
fn while_a_cycle_is_still_open() {
    let graph = Graph::default();
    let read = graph.read(100.0);
    let head = graph.add(CLASSES.add, &[NodeId::new(2), read], 0.0);
    graph.add(CLASSES.pass, &[head], 0.0);
    graph.tower(read, 1);
    for_each_fault(|backend, fault| {
        let spy = Spy::default();
        let providers = ahead_of_arithmetic([spy.on(RowCount), failing_once(fault)]);
        let query = Query::with_backend(&graph, &providers, backend);
        assert_fails(&query, head, fault);
        spy.take();
        let answers: Vec<_> = nodes(&graph).into_iter().map(|node| rows(&query, node)).collect();
        assert_eq!(answers, [Some(100.0), None, None, Some(101.0)]);
        assert_eq!(spy.take(), nodes(&graph));
    });
}
