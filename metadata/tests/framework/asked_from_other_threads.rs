//! Eight threads that share a plan and a chain get the answers of the thread that built them.

use std::sync::Barrier;

use vaterite_algebra::Scan;
use vaterite_metadata::{Formula, Provider, Providers, Query, RowCount};

use crate::fixtures::on_both_backends;
use crate::random::{self, all_answers};

#[test]
fn with_a_custom_provider_and_cycles() {
    let chain = || {
        let growth = Provider::for_host("growth").formula::<RowCount, Scan>(Formula::rest() + 77.0).unwrap();
        Providers::built_in().with_first(growth)
    };
    let expected = all_answers(&Query::new(&random::plan(5, true), &chain()), 0);
    assert_ne!(expected, all_answers(&Query::new(&random::plan(5, true), &Providers::built_in()), 0));
    on_both_backends(|backend| {
        let plan = random::plan(5, true);
        let providers = chain();
        let start = Barrier::new(8);
        let ask = |order| {
            start.wait();
            assert_eq!(all_answers(&Query::with_backend(&plan, &providers, backend), order), expected);
        };
        std::thread::scope(|scope| (0..8).for_each(|order| _ = scope.spawn(move || ask(order))));
    });
}
