//! Scores Vaterite's row estimates, made from statistics files alone, beside those of other engines.

mod score;
mod session;
mod workload;

use std::fs;
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{ArgGroup, Parser};
use tempfile::TempDir;
use vaterite_datafusion::{AnalyzeOptions, Explanation, Options, Samples, Statistics, TableEnvironment};
use vaterite_engine_benches::{Outcome, run_main};

use crate::score::Estimator;
use crate::workload::{Case, PEERS};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Prints the q-error of row estimates for each data set, with keys declared and without, beside the peers'.
#[derive(Parser)]
#[command(group(ArgGroup::new("source").required(true).multiple(true)))]
struct Arguments {
    /// A folder with cardinality/SET.tsv, and optionally keys/SET.sql and postgres-fk/SET.tsv
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads"), hide_default_value = true)]
    workloads: PathBuf,
    /// Analyze the tables in DIR/SET first, and check that a session over them gets the same estimates
    #[arg(long, value_name = "DIR", group = "source")]
    data: Option<PathBuf>,
    /// Keep the statistics as DIR/SET.keys.stats and DIR/SET.nokeys.stats; without --data, reuse those files
    #[arg(long, value_name = "DIR", group = "source")]
    stats: Option<PathBuf>,
    /// With --data, the most rows in a table's uniform sample
    #[arg(long, value_name = "ROWS")]
    sample_rows: Option<NonZeroU32>,
    /// With --data, keep no sampled rows
    #[arg(long)]
    no_samples: bool,
    /// Score just this data set; may be repeated
    #[arg(long, value_name = "SET")]
    only: Vec<String>,
    /// Also score each class of queries
    #[arg(long)]
    classes: bool,
    /// Also list the N queries with the largest error
    #[arg(long, value_name = "N")]
    worst: Option<usize>,
}

fn main() -> ExitCode {
    let Err(cause) = start(Arguments::parse()) else { return ExitCode::SUCCESS };
    if cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {cause}");
    ExitCode::FAILURE
}

fn start(arguments: Arguments) -> Outcome {
    run_main(move || async move { score_all(&arguments).await })
}

async fn score_all(arguments: &Arguments) -> Outcome {
    let scratch = TempDir::new()?;
    let stats = arguments.stats.as_deref().unwrap_or(scratch.path());
    let data_sets = match &arguments.only[..] {
        [] => workload::data_sets(&arguments.workloads)?,
        only => only.to_vec(),
    };
    let mut options = AnalyzeOptions::default();
    options.sample_rows = arguments.sample_rows.unwrap_or(options.sample_rows);
    options.samples = if arguments.no_samples { Samples::Omit } else { Samples::Keep };
    for data_set in &data_sets {
        let cases = workload::cases(&arguments.workloads, data_set)?;
        let keys = arguments.workloads.join("keys").join(format!("{data_set}.sql"));
        let declared = keys.exists().then_some(("Vaterite, keys declared", "keys", Some(&*keys)));
        let mut estimators = Vec::new();
        for (name, suffix, schema) in declared.into_iter().chain([("Vaterite, no keys", "nokeys", None)]) {
            let file = stats.join(format!("{data_set}.{suffix}.stats"));
            if let Some(data) = &arguments.data {
                fs::create_dir_all(stats).map_err(|cause| format!("cannot make {}: {cause}", stats.display()))?;
                analyze(&data.join(data_set), schema, &options, &file).await?;
            }
            let estimator = estimate(name, &file, &cases).await?;
            if let Some(data) = &arguments.data {
                session::check(&data.join(data_set), &file, &cases, &estimator.estimates).await?;
            }
            estimators.push(estimator);
        }
        report(arguments, data_set, &cases, estimators, &mut io::stdout().lock())?;
    }
    Ok(())
}

async fn analyze(data: &Path, schema: Option<&Path>, options: &AnalyzeOptions, file: &Path) -> Outcome {
    let (environment, start) = (TableEnvironment::new(Options::default()), Instant::now());
    environment.register_folder(data)?;
    if let Some(schema) = schema {
        let declared = environment.declare_script(&workload::read_text(schema)?).await;
        declared.map_err(|cause| format!("{}: {cause}", schema.display()))?;
    }
    environment.analyze(options).await?.write(file)?;
    let megabytes = fs::metadata(file)?.len() as f64 / 1e6;
    eprintln!("wrote {} in {:.1?}, {megabytes:.1} MB", file.display(), start.elapsed());
    Ok(())
}

/// Explains each case in an environment that has the statistics in `file`, and no data.
async fn estimate(name: &'static str, file: &Path, cases: &[Case]) -> Outcome<Estimator> {
    let environment = TableEnvironment::new(Options::default());
    environment.load_statistics(&Statistics::read(file)?).await?;
    let mut estimates = Vec::new();
    for case in cases {
        let explained = explain(&environment, case).await.inspect_err(|cause| eprintln!("{}: {cause}", case.id));
        estimates.push(explained.ok().and_then(|explanation| explanation.plan.rows));
    }
    // The first pass has compiled the dispatchers and decoded the samples.
    let mut times = Vec::new();
    for case in cases {
        times.extend(explain(&environment, case).await.map(|it| it.planning.as_secs_f64() * 1000.0));
    }
    Ok(Estimator { name, estimates, planning_ms: score::median(times) })
}

async fn explain(environment: &TableEnvironment, case: &Case) -> Outcome<Explanation> {
    let explanation = environment.explain_script(&case.sql).await?.pop().ok_or("it is no query")?;
    match &explanation.fallback {
        Some(reason) => Err(format!("left to stock planning: {reason}").into()),
        None => Ok(explanation),
    }
}

fn report(
    arguments: &Arguments,
    data_set: &str,
    cases: &[Case],
    mut estimators: Vec<Estimator>,
    out: &mut impl Write,
) -> io::Result<()> {
    let ours = estimators.len();
    for (position, (_, name)) in PEERS.into_iter().enumerate() {
        let estimates: Vec<_> = cases.iter().map(|case| case.peers[position]).collect();
        if estimates.iter().any(Option::is_some) {
            estimators.push(Estimator { name, estimates, planning_ms: None });
        }
    }
    score::table(data_set, None, cases, &estimators, out)?;
    let mut classes = Vec::new();
    for case in cases.iter().filter(|_| arguments.classes) {
        if !classes.contains(&&case.class) {
            classes.push(&case.class);
            score::table(&format!("{data_set}, {}", case.class), Some(&case.class), cases, &estimators, out)?;
        }
    }
    let Some(count) = arguments.worst else { return Ok(()) };
    estimators[..ours].iter().try_for_each(|estimator| score::worst(count, cases, estimator, out))
}
