//! A host that reports wrong ids or classes gets errors or wrong answers, and nothing worse.

use std::cell::RefCell;

use fastrand::Rng;
use vaterite_algebra::{ClassId, Filter, NodeId};
use vaterite_metadata::{ErrorKind, Estimate, Host, Provider, Providers, Query, RowCount};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, arithmetic, hint, on_both_backends, rows};
use crate::random::{number, pick};

#[test]
fn an_id_past_the_end_is_an_error() {
    let providers = ahead_of_arithmetic([]);
    // Around the end of a block of slots, and where an index could wrap.
    for wrong in [3, 63, 64, 1 << 31, u32::MAX - 1].map(NodeId::new) {
        let graph = Graph::default();
        let read = graph.read(1.0);
        let readers = [CLASSES.add, CLASSES.pass].map(|class| graph.add(class, &[wrong], 0.0));
        on_both_backends(|backend| {
            let query = Query::with_backend(&graph, &providers, backend);
            let mut errors = vec![query.invalidate(wrong).unwrap_err()];
            errors.extend([wrong, readers[0], readers[1]].map(|node| query.get(RowCount, node).unwrap_err()));
            for error in errors {
                assert!(matches!(error.kind(), ErrorKind::UnknownNode(node) if *node == wrong), "{error}");
            }
            assert_eq!(rows(&query, read), Some(1.0));
        });
    }
}

#[test]
fn a_missing_input_is_unknown() {
    let (graph, providers) = (Graph::default(), ahead_of_arithmetic([]));
    let pass = graph.add(CLASSES.pass, &[], 0.0);
    on_both_backends(|backend| assert_eq!(rows(&Query::with_backend(&graph, &providers, backend), pass), None));
}

#[test]
fn a_typed_handler_never_sees_a_node_of_another_type() {
    let providers = Providers::new([Provider::for_host("typed").on::<RowCount, Filter>(|_, _| Ok(Some(hint(1.0))))]);
    let graph = Graph::default();
    let impostor = graph.add(ClassId::of::<Filter>(), &[], 0.0);
    on_both_backends(|backend| {
        let error = Query::with_backend(&graph, &providers, backend).get(RowCount, impostor).unwrap_err();
        assert_eq!(error.to_string(), "node 0 is said to be a `Filter`, but its operator is not one");
    });
}

/// Never says the same twice.
struct Fickle(RefCell<Rng>);

impl Host for Fickle {
    fn node_count(&self) -> usize {
        self.0.borrow_mut().usize(..150)
    }

    fn class(&self, _: NodeId) -> ClassId {
        pick(&mut self.0.borrow_mut(), &[CLASSES.read, CLASSES.add, CLASSES.pass, CLASSES.other, ClassId::GROUP])
    }

    fn inputs(&self, _: NodeId) -> impl IntoIterator<Item = NodeId> {
        let mut rng = self.0.borrow_mut().fork();
        (0..rng.u8(..5)).map(move |_| NodeId::new(if rng.u8(..30) == 0 { rng.u32(..) } else { rng.u32(..150) }))
    }

    fn field(&self, _: NodeId, _: &str) -> Option<f64> {
        Some(number(&mut self.0.borrow_mut()))
    }
}

#[test]
fn changing_answers_give_errors_or_estimates_in_range() {
    let providers = Providers::new([arithmetic(RowCount)]);
    on_both_backends(|backend| {
        let (mut answers, mut errors) = (0, 0);
        for seed in 0..30 {
            let mut rng = Rng::with_seed(seed);
            let host = Fickle(rng.fork().into());
            let query = Query::with_backend(&host, &providers, backend);
            for _ in 0..100 {
                let changed = query.invalidate(NodeId::new(rng.u32(..160)));
                match changed.and_then(|()| query.get(RowCount, NodeId::new(rng.u32(..160)))) {
                    Ok(rows) => {
                        assert!(rows.value().is_none_or(|rows| (0.0..=Estimate::MAX).contains(&rows)), "seed {seed}");
                        answers += 1;
                    }
                    Err(error) => {
                        let is_expected =
                            matches!(error.kind(), ErrorKind::UnknownNode(_) | ErrorKind::NoHandler { .. });
                        assert!(is_expected, "seed {seed}: {error}");
                        errors += 1;
                    }
                }
            }
        }
        assert!(answers > 100 && errors > 100, "{answers} answers and {errors} errors");
    });
}
