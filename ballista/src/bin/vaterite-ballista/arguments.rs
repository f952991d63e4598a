//! The command line.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use vaterite::arguments::{Input, RowFormat};
use vaterite_ballista::{ExecutorOptions, SchedulerOptions, SchedulerUrl};

const EXAMPLES: &str = "\
Examples:
  vaterite-ballista scheduler &
  vaterite-ballista executor --scheduler df://127.0.0.1:50050 &
  vaterite-ballista run --scheduler df://127.0.0.1:50050 --data tpch \"SELECT count(*) FROM orders\"";

const RUN_EXAMPLES: &str = "\
Examples:
  vaterite-ballista run --scheduler df://head:50050 --data /shared/tpch \"SELECT count(*) FROM orders\"
  vaterite-ballista run --scheduler df://head:50050 --data /shared/tpch --stats tpch.stats --parallelism 32 -f q5.sql";

const EXPLAIN_EXAMPLES: &str = "\
Examples:
  vaterite-ballista explain --scheduler df://head:50050 --stats tpch.stats --provider sizes.toml -f q5.sql
  vaterite-ballista explain --scheduler df://head:50050 --data /shared/tpch --analyze -f q5.sql";

const SCHEDULER_EXAMPLES: &str = "\
Examples:
  vaterite-ballista scheduler
  vaterite-ballista scheduler --bind 0.0.0.0 --advertise head";

const EXECUTOR_EXAMPLES: &str = "\
Examples:
  vaterite-ballista executor --scheduler df://127.0.0.1:50050 --cores 4
  vaterite-ballista executor --scheduler df://head:50050 --bind 0.0.0.0 --advertise worker1 --work-dir /scratch";

const DATA_HELP: &str =
    "Make a table of each Parquet or CSV file in DIR, which the whole cluster sees under this path; may be repeated";
const PARALLELISM_HELP: &str =
    "The partitions to plan for and to run with [default: the number of cores of this machine]";

/// Plans SQL with Vaterite, and runs it on an Apache Ballista cluster
#[derive(Parser)]
#[command(name = "vaterite-ballista", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Plan each query here, and run it on the cluster
    #[command(after_help = RUN_EXAMPLES)]
    Run {
        #[command(flatten)]
        input: ClusterInput,
        /// How rows are printed
        #[arg(long, value_enum, default_value_t)]
        format: RowFormat,
    },
    /// Print the plan that the cluster would be sent
    #[command(after_help = EXPLAIN_EXAMPLES)]
    Explain {
        #[command(flatten)]
        input: ClusterInput,
        /// How plans are printed
        #[arg(long, value_enum, default_value_t)]
        format: PlanFormat,
        /// Do run the query, and also print the stages that ran, with their rows
        #[arg(long)]
        analyze: bool,
    },
    /// Start a Ballista scheduler that keeps Vaterite's order of joins, and print its address
    #[command(after_help = SCHEDULER_EXAMPLES)]
    Scheduler(SchedulerArguments),
    /// Start a Ballista executor, and print a line once it is registered
    #[command(after_help = EXECUTOR_EXAMPLES)]
    Executor(ExecutorArguments),
}

#[derive(Args)]
#[command(mut_arg("data", |it| it.help(DATA_HELP)), mut_arg("parallelism", |it| it.help(PARALLELISM_HELP)))]
pub(crate) struct ClusterInput {
    /// The scheduler, as in df://HOST:50050
    #[arg(long, value_name = "URL")]
    pub(crate) scheduler: SchedulerUrl,
    #[command(flatten)]
    pub(crate) shared: Input,
}

#[derive(Args)]
pub(crate) struct SchedulerArguments {
    /// The address to listen on. Whoever reaches it can read the cluster's files
    #[arg(long, value_name = "IP", default_value_t = SchedulerOptions::default().address.ip())]
    pub(crate) bind: IpAddr,
    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = SchedulerOptions::default().address.port())]
    pub(crate) port: u16,
    /// The name by which executors reach this machine [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    pub(crate) advertise: Option<String>,
}

#[derive(Args)]
pub(crate) struct ExecutorArguments {
    /// The scheduler, as in df://HOST:50050
    #[arg(long, value_name = "URL")]
    pub(crate) scheduler: SchedulerUrl,
    /// The address to listen on. Whoever reaches it can read this machine's files
    #[arg(long, value_name = "IP", default_value_t = ExecutorOptions::default().ip)]
    pub(crate) bind: IpAddr,
    /// The name by which the cluster and its clients reach this machine [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    pub(crate) advertise: Option<String>,
    /// The port that serves rows, or 0 for any free one
    #[arg(long, value_name = "PORT", default_value_t)]
    pub(crate) data_port: u16,
    /// The port that takes tasks, or 0 for any free one
    #[arg(long, value_name = "PORT", default_value_t)]
    pub(crate) task_port: u16,
    /// How many partitions to work on at once [default: the number of cores]
    #[arg(long, value_name = "COUNT")]
    pub(crate) cores: Option<NonZeroUsize>,
    /// Keep shuffle files in a new folder within DIR [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) work_dir: Option<PathBuf>,
}

/// The formats that can show Ballista's stages.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum PlanFormat {
    /// A tree, with a line for each node
    #[default]
    Text,
    /// A line for each query
    Json,
}
