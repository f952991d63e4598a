//! The long mode of the random queries: `fuzz FIRST_SEED COUNT [streams]` prints each disagreement with SQLite.

use std::process::ExitCode;

use vaterite_tests::fuzz::{Fuzzer, Outcome};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let on_streams = arguments.pop_if(|last| last == "streams").is_some();
    let numbers: Result<Vec<u64>, _> = arguments.iter().map(|argument| argument.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: fuzz FIRST_SEED COUNT [streams]");
        return ExitCode::from(2);
    };
    let mut fuzzer = if on_streams { Fuzzer::of_streams() } else { Fuzzer::of_tables() };
    let [mut agreed, mut refused, mut skipped, mut disagreed] = [0_u64; 4];
    for seed in first..first.saturating_add(count) {
        match fuzzer.check(seed) {
            Outcome::Agreed(_) => agreed += 1,
            Outcome::Refused(refusal) => {
                refused += 1;
                // Streams refuse many queries by design.
                if !on_streams {
                    eprintln!("Vaterite refused seed {seed}: {refusal}");
                }
            }
            Outcome::Skipped(refusal) => {
                skipped += 1;
                eprintln!("SQLite refused seed {seed}: {refusal}");
            }
            Outcome::Disagreed(finding) => {
                disagreed += 1;
                println!("{finding}");
            }
        }
        if (seed - first + 1).is_multiple_of(1000) {
            eprintln!("at seed {seed}, {disagreed} disagreed, {refused} refused by us, {skipped} by SQLite");
        }
    }
    println!("{agreed} agreed, {disagreed} disagreed, {refused} refused by us, {skipped} by SQLite");
    if disagreed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
