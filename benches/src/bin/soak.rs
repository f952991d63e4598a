//! The long soak: 100,000 queries. It fails if memory or generated code does not level off.

use vaterite_benches::soak::{Failure, Soak, check_level};

const SOAK: Soak = Soak { rounds: 50, queries_per_round: 2000 };

fn main() -> Result<(), Failure> {
    println!("queries  resident KiB  code KiB  mappings");
    let usages = SOAK.run(|round, usage| {
        let queries = (round as u64 + 1) * SOAK.queries_per_round;
        println!("{queries:7}  {:12}  {:8}  {:8}", usage.resident_kib, usage.code_kib, usage.code_mappings);
    })?;
    check_level(&usages)
}
