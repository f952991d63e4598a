//! A fixed range of random queries, against SQLite. The `fuzz` program runs any other range.

use vaterite_tests::fuzz::{Fuzzer, Outcome};

const SEEDS: u64 = 200;

/// The numbers of queries that had rows, and of those that one side refused.
fn check_seeds(mut fuzzer: Fuzzer) -> (u64, u64) {
    let mut with_rows = 0;
    let mut refused = 0;
    for seed in 0..SEEDS {
        match fuzzer.check(seed) {
            Outcome::Agreed(rows) => with_rows += u64::from(rows > 0),
            Outcome::Skipped(_) | Outcome::Refused(_) => refused += 1,
            Outcome::Disagreed(finding) => panic!("{finding}"),
        }
    }
    (with_rows, refused)
}

#[test]
fn random_queries_give_the_rows_that_sqlite_gives() {
    // Empty answers agree too easily.
    let (with_rows, refused) = check_seeds(Fuzzer::of_tables());
    assert!(with_rows >= SEEDS / 2 && refused <= SEEDS / 50, "{with_rows} had rows, and {refused} were refused");
}

#[test]
fn the_changes_of_random_queries_add_up_to_the_batch_answer_after_every_batch() {
    // Full sorts and most functions with OVER do not run on a stream.
    let (with_rows, refused) = check_seeds(Fuzzer::of_streams());
    assert!(with_rows >= SEEDS / 3 && refused <= SEEDS / 3, "{with_rows} had rows, and {refused} were refused");
}

#[test]
fn seeds_that_need_a_rare_guard_agree() {
    // The first two need `constant_call`, as their planners leave constants unfolded. The last needs `false_keys`.
    for seed in [45_762, 84_509, 149_033, 2_047_249] {
        let outcome = Fuzzer::of_tables().check(seed);
        assert!(matches!(outcome, Outcome::Agreed(_)), "{outcome:?}");
    }
}
