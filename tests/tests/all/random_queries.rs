//! A fixed range of random queries, against SQLite. The `fuzz` program runs any other range.

use vaterite_tests::fuzz::{Fuzzer, Verdict};

const SEEDS: u64 = 250;

#[test]
fn random_queries_give_the_rows_that_sqlite_gives() {
    let (mut fuzzer, mut refusals) = (Fuzzer::default(), Vec::new());
    for seed in 0..SEEDS {
        match fuzzer.check(seed) {
            Verdict::Agreed => {}
            Verdict::Skipped(refusal) => refusals.push(refusal),
            Verdict::Disagreed(finding) => panic!("{finding}"),
        }
    }
    assert!(refusals.len() as u64 <= SEEDS / 50, "SQLite refused too many: {refusals:?}");
}
