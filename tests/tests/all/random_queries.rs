//! A fixed range of random queries, against SQLite. The `fuzz` program runs any other range.

use vaterite_tests::fuzz::{Fuzzer, Verdict};

const SEEDS: u64 = 200;

#[test]
fn random_queries_give_the_rows_that_sqlite_gives() {
    let (mut fuzzer, mut refusals, mut with_rows) = (Fuzzer::default(), Vec::new(), 0);
    for seed in 0..SEEDS {
        match fuzzer.check(seed) {
            Verdict::Agreed(rows) => with_rows += u64::from(rows > 0),
            Verdict::Skipped(refusal) => refusals.push(refusal),
            Verdict::Refused => refusals.push(format!("we refused seed {seed}")),
            Verdict::Disagreed(finding) => panic!("{finding}"),
        }
    }
    // Empty answers agree too easily.
    assert!(with_rows >= SEEDS / 2, "only {with_rows} queries had rows");
    assert!(refusals.len() as u64 <= SEEDS / 50, "too many were refused: {refusals:?}");
}
