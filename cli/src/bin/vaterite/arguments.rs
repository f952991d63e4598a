//! The command line.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use vaterite::arguments::{Input, PlanFormat, RowFormat, Tables};
use vaterite_datafusion::AnalyzeOptions;
use vaterite_metadata::Backend;

use crate::examples;

const CHECKED_SCHEMA_HELP: &str =
    "Read CREATE TABLE and ALTER TABLE statements first, and check their constraints; may be repeated";

/// Plans SQL with compiled metadata dispatch, and runs it on DataFusion.
#[derive(Parser)]
#[command(name = "vaterite", version, after_help = examples::COMMAND)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Generate a small TPC-H, plan and run a query, and show what the metadata bought
    #[command(after_help = examples::DEMO)]
    Demo {
        /// How metadata calls are dispatched
        #[arg(long, value_enum, default_value_t = Dispatch::Jit)]
        dispatch: Dispatch,
    },
    /// Plan each query, and print the plan with each node's metadata
    #[command(after_help = examples::EXPLAIN)]
    Explain {
        #[command(flatten)]
        input: LocalInput,
        /// How plans are printed
        #[arg(long, value_enum, default_value_t)]
        format: PlanFormat,
        /// Run each query, and show each node's actual rows, time and memory; no sink is written
        #[arg(long)]
        analyze: bool,
        /// With --analyze: push no filter or limit below its node, so that no node's rows are filtered
        #[arg(long, requires = "analyze")]
        exact_rows: bool,
        /// Also show the plan after each phase, and the rules that fired
        #[arg(long)]
        phases: bool,
        /// Also show how each estimate came about: which handlers answered, from what, and what was missing
        #[arg(long)]
        why: bool,
        /// Also show the plan as numbered stages, each with its content and ship strategy
        #[arg(long)]
        stages: bool,
    },
    /// Plan and run each query
    #[command(after_help = examples::RUN)]
    Run {
        #[command(flatten)]
        input: LocalInput,
        /// How rows are printed; a stream prints a line for each change
        #[arg(long, value_enum, default_value_t)]
        format: RowFormat,
    },
    /// Run statements at a prompt with history, after those of SQL or -f; statistics and compiled code stay warm
    #[command(after_help = examples::SHELL, mut_group("script", |script| script.required(false)))]
    Shell {
        #[command(flatten)]
        input: LocalInput,
        /// How rows are printed; a stream prints a line for each change
        #[arg(long, value_enum, default_value_t)]
        format: RowFormat,
    },
    /// Collect statistics of all tables into one file, for --stats
    #[command(after_help = examples::ANALYZE, mut_arg("data", |it| it.required(true)))]
    #[command(mut_arg("schema", |it| it.help(CHECKED_SCHEMA_HELP)))]
    Analyze(Analysis),
    /// Print what a statistics file holds: rows, columns, keys and foreign keys
    #[command(after_help = examples::STATS)]
    Stats {
        /// What `vaterite analyze` wrote
        file: PathBuf,
        /// The one table to print [default: all]
        table: Option<String>,
    },
    /// Time metadata calls on the plans of your queries and with your providers, on both back ends
    #[command(after_help = examples::BENCH, mut_group("script", |script| script.required(false)))]
    #[command(mut_arg("dispatch", |it| it.hide(true)), mut_arg("optimizer", |it| it.hide(true)))]
    Bench {
        #[command(flatten)]
        input: LocalInput,
        /// How long to spend on each figure
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "200ms")]
        time: Duration,
        /// How figures are printed
        #[arg(long, value_enum, default_value_t)]
        format: TimingFormat,
    },
    /// Print a script that lets a shell complete commands and options
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell that is to read the script
        shell: Shell,
    },
}

#[derive(Args)]
pub(crate) struct Analysis {
    #[command(flatten)]
    pub(crate) tables: Tables,
    /// The file to write. It contains sampled rows of the data
    #[arg(long, value_name = "FILE")]
    pub(crate) out: PathBuf,
    /// The most rows in each table's sample
    #[arg(long, value_name = "ROWS", default_value_t = AnalyzeOptions::default().sample_rows)]
    pub(crate) sample_rows: NonZeroU32,
    /// Leave the sampled rows out of the file, at the price of worse estimates
    #[arg(long)]
    pub(crate) no_samples: bool,
    /// Chooses the sample
    #[arg(long, value_name = "NUMBER", default_value_t = AnalyzeOptions::default().seed)]
    pub(crate) seed: u64,
}

/// The shared options, and those for a query that runs in this process.
#[derive(Args)]
pub(crate) struct LocalInput {
    #[command(flatten)]
    pub(crate) shared: Input,
    /// Plan with the row counts in FILE; `explain --analyze` adds to it, and creates it
    #[arg(long, value_name = "FILE")]
    pub(crate) feedback: Option<PathBuf>,
    /// How metadata calls are dispatched
    #[arg(long, value_enum, default_value_t)]
    pub(crate) dispatch: Dispatch,
    /// Who plans
    #[arg(long, value_enum, default_value_t)]
    pub(crate) optimizer: Optimizer,
    /// What queries are planned as; one that reads an unbounded table is always a stream
    #[arg(long, value_enum, default_value_t)]
    pub(crate) mode: Mode,
    /// Let a stream forget a key that has not changed for so long, as in `30s` or `2h`
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(crate) state_ttl: Option<Duration>,
    /// Let a source that has been silent for so long no longer hold back the watermark, as in `10s`
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(crate) idle_time: Option<Duration>,
    /// The most memory for operators and the state of streams, as in `512M` or `4G` [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    pub(crate) memory_limit: Option<usize>,
    /// What plans are priced for
    #[arg(long, value_enum, default_value_t)]
    pub(crate) cost_model: CostModel,
    /// When a sub-plan with several readers is computed once
    #[arg(long, value_enum, default_value_t)]
    pub(crate) share: Share,
    /// End each search after so many steps, with the best plan so far
    #[arg(long, value_name = "STEPS")]
    pub(crate) search_budget: Option<usize>,
    /// After so long, as in `50ms`, take the best plan so far [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(crate) planning_budget: Option<Duration>,
    /// Switch off the rule of this name; may be repeated
    #[arg(long, value_name = "RULE")]
    pub(crate) disable_rule: Vec<String>,
}

/// Every unit is a power of 1,024, however it is spelled.
fn bytes(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().zip(0..).find(|(it, _)| **it == unit.trim_end_matches(['I', 'B']));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some((_, power))) if number > 0.0 => Ok((number * 1024f64.powi(power)) as usize),
        _ => Err("expected a size, as in 512M or 4G"),
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Mode {
    /// The result, once all input is read
    #[default]
    Batch,
    /// A line for each change of the result; files and tables are replayed in order
    Stream,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum CostModel {
    /// DataFusion's operators in this process, in nanoseconds
    #[default]
    Local,
    /// A cluster, by Flink's formulas: network first, then disk, then CPU
    Distributed,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Share {
    /// If the plan then costs less
    #[default]
    Cost,
    /// Whenever it is more than a scan
    Always,
    /// Each reader computes it anew
    Never,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Dispatch {
    /// Plain Rust, and machine code for each kind of metadata once that pays
    #[default]
    Auto,
    /// Machine code, generated at the first call of each kind
    Jit,
    /// Plain Rust, with the same answers
    Portable,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Optimizer {
    /// Vaterite's planner
    #[default]
    Vaterite,
    /// DataFusion with its default rules and settings, for comparison
    Stock,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum TimingFormat {
    /// A table
    #[default]
    Text,
    /// A line for each kind and back end
    Json,
}

impl From<CostModel> for vaterite_planner::cost::CostModel {
    fn from(model: CostModel) -> Self {
        match model {
            CostModel::Local => Self::local(),
            CostModel::Distributed => Self::distributed(),
        }
    }
}

impl From<Mode> for vaterite_datafusion::Mode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Batch => Self::Batch,
            Mode::Stream => Self::Stream,
        }
    }
}

impl From<Share> for vaterite_planner::Share {
    fn from(share: Share) -> Self {
        match share {
            Share::Cost => Self::Cost,
            Share::Always => Self::Always,
            Share::Never => Self::Never,
        }
    }
}

impl From<Dispatch> for Backend {
    fn from(dispatch: Dispatch) -> Self {
        match dispatch {
            Dispatch::Auto => Self::Auto,
            Dispatch::Jit => Self::Jit,
            Dispatch::Portable => Self::Portable,
        }
    }
}

impl From<Optimizer> for vaterite_datafusion::Optimizer {
    fn from(optimizer: Optimizer) -> Self {
        match optimizer {
            Optimizer::Vaterite => Self::Vaterite,
            Optimizer::Stock => Self::Stock,
        }
    }
}
