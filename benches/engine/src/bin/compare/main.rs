//! Times Vaterite and its peers on the same queries, planning included, in warm processes.

mod side;
mod summary;
mod worker;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use clap::Parser;
use vaterite_datafusion::{Optimizer, Options, Statistics, TableEnvironment};
use vaterite_engine_benches::{Outcome, query_files, run_main};

use self::side::{Extent, Side, Timing};
use self::worker::Worker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUERIES_PER_TURN: usize = 4;

/// The sides take turns on a few queries at a time, and each query keeps its best time. Stock runs as two sides, and
/// the command fails if those differ by more than 5 %, or if a query falls back or returns another number of rows.
#[derive(Parser)]
struct Arguments {
    /// Files of SQL, or folders of them
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    /// A folder of tables
    #[arg(long, value_name = "DIR", required_unless_present = "schema")]
    data: Option<PathBuf>,
    /// CREATE TABLE statements, for tables without data
    #[arg(long, value_name = "FILE", conflicts_with = "data", requires = "plan_only")]
    schema: Option<PathBuf>,
    /// Statistics from `vaterite analyze`. Vaterite then runs as two sides: `ours` with them, and `plain` without
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Stop at the executable plan
    #[arg(long)]
    plan_only: bool,
    /// Also time DuckDB, through its Python package
    #[arg(long, requires = "data", conflicts_with = "plan_only")]
    duckdb: bool,
    /// How often each side runs each query
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Stop a query after so long, and count that as its time. Each side then has a process of its own
    #[arg(long, value_name = "SECONDS")]
    stop_after: Option<u64>,
    /// Be the process of this side
    #[arg(long, hide = true)]
    serve: Option<String>,
}

fn main() -> Outcome<ExitCode> {
    let arguments = Arguments::parse();
    run_main(|| compare(arguments))
}

impl Arguments {
    async fn side(&self, name: &str) -> Outcome<Side> {
        if self.stop_after.is_some() && self.serve.is_none() {
            let mut command = Command::new(env::current_exe()?);
            command.args(["--serve", name]).args(env::args_os().skip(1));
            return self.apart(command);
        }
        let optimizer = if matches!(name, "stock" | "again") { Optimizer::Stock } else { Optimizer::Vaterite };
        let statistics = self.stats.as_ref().filter(|_| name == "ours");
        let environment = TableEnvironment::new(Options::default().with_optimizer(optimizer));
        self.data.iter().try_for_each(|folder| environment.register_folder(folder))?;
        if let Some(path) = &self.schema {
            environment.declare_script(&fs::read_to_string(path)?).await?;
        }
        if let Some(path) = statistics {
            environment.load_statistics(&Statistics::read(path)?).await?;
        }
        Ok(Side::Here(Box::new(environment), if self.plan_only { Extent::Planning } else { Extent::Rows }))
    }

    fn apart(&self, command: Command) -> Outcome<Side> {
        let limit = self.stop_after.map_or(Duration::MAX, Duration::from_secs);
        Ok(Side::Apart(Box::new(Worker::new(command, limit)?)))
    }

    async fn sides(&self) -> Outcome<Vec<(&'static str, Side)>> {
        let mut sides = Vec::new();
        for name in ["stock", "again", "ours"].into_iter().chain(self.stats.as_ref().map(|_| "plain")) {
            sides.push((name, self.side(name).await?));
        }
        if let Some(data) = self.data.as_ref().filter(|_| self.duckdb) {
            let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/duckdb/run"));
            command.arg(data);
            sides.push(("duckdb", self.apart(command)?));
        }
        Ok(sides)
    }
}

async fn compare(arguments: Arguments) -> Outcome<ExitCode> {
    if let Some(name) = &arguments.serve {
        return arguments.side(name).await?.serve().await.map(|()| ExitCode::SUCCESS);
    }
    let (names, mut sides): (Vec<_>, Vec<_>) = arguments.sides().await?.into_iter().unzip();
    println!("{:<8}{}", "ms", names.iter().map(|name| format!(" {name:>9} {:>9}", "planning")).collect::<String>());
    let mut all = Vec::new();
    for turn in query_files(&arguments.queries)?.chunks(QUERIES_PER_TURN) {
        let mut bests = vec![vec![Timing::NONE; sides.len()]; turn.len()];
        for round in 0..usize::from(arguments.rounds) {
            for side in (0..names.len()).map(|side| (side + round) % names.len()) {
                for (file, best) in turn.iter().zip(&mut bests) {
                    let timing = sides[side].time(file).await;
                    best[side].lower_to(timing.map_err(|error| format!("{}: {error}", file.display()))?);
                }
            }
        }
        for (file, best) in turn.iter().zip(bests) {
            let query = file.file_stem().unwrap_or_default().display().to_string();
            let counts: Vec<_> = names.iter().zip(&best).filter_map(|(name, it)| Some((name, it.rows?))).collect();
            if counts.iter().any(|(_, rows)| *rows != counts[0].1) {
                return Err(format!("{query}: the sides have other numbers of rows: {counts:?}").into());
            }
            println!("{query:<8}{}", best.iter().map(|timing| format!(" {timing}")).collect::<String>());
            all.push((query, best));
        }
    }
    Ok(summary::print(&names, &all))
}
