//! Times planning alone: the joins that Flink's planner is timed on, and joins of a thousand relations.

mod large;
mod peer;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use vaterite_engine_benches::{Outcome, run_main};

use crate::peer::Knowledge;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Prints the median time of each case.
#[derive(Parser)]
struct Arguments {
    /// Also run Flink's planner, at SCALE=5, and print the ratios. It needs a JDK 17 and pip
    #[arg(long)]
    flink: bool,
}

fn median_milliseconds(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

fn main() -> Outcome<ExitCode> {
    let arguments = Arguments::parse();
    run_main(move || async move {
        let flink = if arguments.flink { peer::flink_times()? } else { Vec::new() };
        for knowledge in [Knowledge::Declared, Knowledge::Analyzed] {
            println!("SQL text to the finished plan; statistics: {knowledge:?}");
            for (case, times) in peer::our_times(knowledge).await? {
                let ours = median_milliseconds(times);
                let theirs = flink.iter().find(|(name, _)| name.ends_with(&case));
                let beside =
                    theirs.map_or_else(String::new, |(_, ms)| format!("  Flink {ms:>8.1} ms  {:>6.1}x", ms / ours));
                println!("{case:<10} {ours:>8.2} ms{beside}");
            }
        }
        println!("\n{} relations: join order alone, and all phases", large::RELATIONS);
        for shape in large::SHAPES {
            let [order, all] = large::times(shape)?.map(median_milliseconds);
            println!("{:<10} {order:>8.0} ms {all:>8.0} ms", format!("{shape:?}"));
        }
        Ok(ExitCode::SUCCESS)
    })
}
