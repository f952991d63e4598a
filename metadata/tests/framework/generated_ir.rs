//! The IR can be read, and shows that formulas are compiled in.

use vaterite_metadata::{Backend, Formula, Provider, Query, RowCount, RowWidth};

use crate::fixtures::{CLASSES, Graph, ahead_of_arithmetic, on_both_backends, rows};

#[test]
fn there_is_ir_once_a_kind_is_compiled_and_it_holds_the_formulas() {
    let graph = Graph::default();
    let read = graph.read(96.0);
    on_both_backends(|backend| {
        let eighth =
            Provider::for_host("eighth").class_formula::<RowCount>(CLASSES.read, Formula::field("weight") / 8.0);
        let plain = ahead_of_arithmetic([]);
        for (providers, expected, divides) in [(plain.with_first(eighth.unwrap()), 12.0, true), (plain, 96.0, false)] {
            assert_eq!(providers.generated_ir(RowCount), None);
            assert_eq!(rows(&Query::with_backend(&graph, &providers, backend), read), Some(expected));
            let found = providers.generated_ir(RowCount).map(|ir| (ir.contains("br_table"), ir.contains("fdiv")));
            assert_eq!(found, (backend == Backend::Jit).then_some((true, divides)));
            assert_eq!(providers.generated_ir(RowWidth), None);
        }
    });
}
