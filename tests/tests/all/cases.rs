//! The small cases in `cases/`, through each entry point.

use datafusion::prelude::SessionConfig;
use vaterite_datafusion::Options;
use vaterite_tests::engine::{Engine, EntryPoint};
use vaterite_tests::slt::Case;

const BOUND_BY_DATAFUSION_TOO: &[EntryPoint] = &[EntryPoint::Environment, EntryPoint::Session];

fn check(file: &str, entry_points: &[EntryPoint]) {
    let script = std::fs::read_to_string(format!("{}/cases/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut faults = Vec::new();
    for case in Case::parse_all(file, &script) {
        for &entry_point in entry_points {
            let options = Options::default().with_session(SessionConfig::new().with_target_partitions(4));
            let fault = case.fault(&Engine::new(entry_point, options));
            faults.extend(fault.map(|fault| format!("{entry_point:?}, {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn sql_binds_as_the_standard_says() {
    check("binding.slt", &[EntryPoint::Environment, EntryPoint::VateriteSql]);
}

#[test]
fn bound_plans_are_repaired() {
    check("bound.slt", BOUND_BY_DATAFUSION_TOO);
}

#[test]
fn expressions_keep_their_meaning() {
    check("expressions.slt", BOUND_BY_DATAFUSION_TOO);
}

#[test]
fn operators_are_guarded() {
    check("operators.slt", BOUND_BY_DATAFUSION_TOO);
}

#[test]
fn subqueries_are_decorrelated() {
    check("subqueries.slt", BOUND_BY_DATAFUSION_TOO);
}
