//! The quick soak. It measures the whole process, so no other test here may allocate much.

#![cfg(target_os = "linux")]

use vaterite_benches::soak::{Soak, Usage, check_level};

#[test]
fn memory_and_code_level_off() {
    let usages = Soak { rounds: 10, queries_per_round: 200 }.run(|_, _| {}).unwrap();
    check_level(&usages).unwrap_or_else(|growth| panic!("{growth}: {usages:#?}"));
}

#[test]
fn steady_growth_of_any_figure_is_noticed() {
    let rounds = |resident: u64, mappings: u64, code: u64| {
        let usage =
            |n| Usage { resident_kib: 9000 + resident * n, code_mappings: 9 + mappings * n, code_kib: 99 + code * n };
        check_level(&(0..10).map(usage).collect::<Vec<_>>()).is_ok()
    };
    assert_eq!([rounds(0, 0, 0), rounds(1000, 0, 0), rounds(0, 3, 0), rounds(0, 0, 12)], [true, false, false, false]);
}
