//! Times Vaterite and stock DataFusion on the same queries, planning included, in one warm process.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use vaterite_datafusion::{Optimizer, Options, Statistics, TableEnvironment};
use vaterite_engine_benches::{Outcome, query_files, run_main};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUERIES_PER_TURN: usize = 4;
/// How far stock may be from itself before the machine counts as too noisy.
const TOLERATED_DRIFT: f64 = 0.05;

/// The sides take turns on a few queries at a time, and each query keeps its best time. Stock runs as two sides, and
/// the command fails if those differ by more than 5 %, or if a query falls back or returns another number of rows.
#[derive(Parser)]
struct Arguments {
    /// Files of SQL, or folders of them
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    /// A folder of tables
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Statistics from `vaterite analyze`, for Vaterite alone
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// How often each side runs each query
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

/// A query's best times on one side, in milliseconds.
#[derive(Clone, Copy)]
struct Best {
    total: f64,
    planning: f64,
    rows: usize,
}

fn main() -> Outcome<ExitCode> {
    let arguments = Arguments::parse();
    run_main(|| compare(arguments))
}

async fn compare(arguments: Arguments) -> Outcome<ExitCode> {
    let optimizers = [Optimizer::Vaterite, Optimizer::Stock, Optimizer::Stock];
    let sides = optimizers.map(|optimizer| TableEnvironment::new(Options::default().with_optimizer(optimizer)));
    sides.iter().try_for_each(|side| side.register_folder(&arguments.data))?;
    if let Some(path) = &arguments.stats {
        sides[0].load_statistics(&Statistics::read(path)?).await?;
    }

    println!(
        "{:<12} {:>10} {:>10} {:>10} {:>7}   planning: {:>8} {:>8}",
        "query", "ours ms", "stock ms", "again ms", "speed", "ours", "stock"
    );
    let mut all = Vec::new();
    for turn in query_files(&arguments.queries)?.chunks(QUERIES_PER_TURN) {
        let mut bests = vec![[Best { total: f64::INFINITY, planning: f64::INFINITY, rows: 0 }; 3]; turn.len()];
        for round in 0..usize::from(arguments.rounds) {
            for side in (0..sides.len()).map(|side| (side + round) % sides.len()) {
                for (file, best) in turn.iter().zip(&mut bests) {
                    let timed = time(&sides[side], &fs::read_to_string(file)?, &mut best[side]).await;
                    timed.map_err(|error| format!("{}: {error}", file.display()))?;
                }
            }
        }
        for (file, [ours, stock, again]) in turn.iter().zip(&bests) {
            let name = file.file_stem().unwrap_or_default().display().to_string();
            if ours.rows != stock.rows {
                return Err(format!("{name}: {} rows, and stock has {}", ours.rows, stock.rows).into());
            }
            let (times, speed) =
                (format!("{:>10.1} {:>10.1} {:>10.1}", ours.total, stock.total, again.total), stock.total / ours.total);
            println!("{name:<12} {times} {speed:>6.2}x {:>20.1} {:>8.1}", ours.planning, stock.planning);
        }
        all.extend(bests);
    }
    Ok(summarize(&all))
}

async fn time(side: &TableEnvironment, script: &str, best: &mut Best) -> Outcome {
    let (mut planning, mut execution, mut rows) = (0.0, 0.0, 0);
    for result in side.run_script(script).await? {
        if let Some(reason) = &result.fallback {
            return Err(format!("left to stock planning: {reason}").into());
        }
        planning += result.planning.as_secs_f64() * 1e3;
        execution += result.execution.as_secs_f64() * 1e3;
        rows += result.row_count();
    }
    *best = Best { total: best.total.min(planning + execution), planning: best.planning.min(planning), rows };
    Ok(())
}

fn summarize(all: &[[Best; 3]]) -> ExitCode {
    let seconds = |side: usize| all.iter().map(|best| best[side].total).sum::<f64>() / 1e3;
    let mean = |side: usize| {
        (all.iter().map(|best| (best[1].total / best[side].total).ln()).sum::<f64>() / all.len() as f64).exp()
    };
    let median_planning = |side: usize| {
        let mut times: Vec<f64> = all.iter().map(|best| best[side].planning).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    for (name, side) in [("Vaterite", 0), ("Stock again", 2)] {
        let (own, stock) = (seconds(side), seconds(1));
        println!(
            "{name}: {own:.2} s against {stock:.2} s, {:.2}x in total, {:.2}x in geometric mean",
            stock / own,
            mean(side)
        );
    }
    println!("Median planning: {:.1} ms against {:.1} ms", median_planning(0), median_planning(1));
    if [seconds(1) / seconds(2), mean(2)].iter().any(|ratio| (ratio - 1.0).abs() > TOLERATED_DRIFT) {
        eprintln!("compare: stock differs from itself, so the machine is too busy for these figures");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
