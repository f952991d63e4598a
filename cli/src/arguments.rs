//! The options that both commands take.

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};
use vaterite_datafusion::CsvOverride;

/// Flink's limit.
const MOST_PARTITIONS: i64 = 32_768;

/// The statements, their tables, and what they are planned with.
#[derive(Args)]
#[command(group(ArgGroup::new("script").required(true)))]
pub struct Input {
    /// Statements, separated by `;`
    #[arg(group = "script")]
    pub sql: Option<String>,
    /// Read the statements from a file, or with `-` from standard input
    #[arg(short, long, group = "script")]
    pub file: Option<PathBuf>,
    /// The tables that they read
    #[command(flatten)]
    pub tables: Tables,
    /// Use the statistics, schemas and keys that `vaterite analyze` wrote; `explain` then needs no --data
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Put the formulas of a TOML file ahead of the built-in estimates and costs; may be repeated
    #[arg(long, value_name = "FILE")]
    pub provider: Vec<PathBuf>,
    /// The partitions to plan for and to run with [default: the number of cores]
    #[arg(long, value_name = "PARTITIONS", value_parser = clap::value_parser!(u16).range(1..=MOST_PARTITIONS))]
    pub parallelism: Option<u16>,
}

/// Where tables come from.
#[derive(Args)]
pub struct Tables {
    /// Make a table of each Parquet or CSV file in DIR, and of each folder of them; may be repeated
    #[arg(long, value_name = "DIR")]
    pub data: Vec<PathBuf>,
    /// State how CSV is read, as in `delimiter=;`, `decimal=comma` or for one table `orders.dates=dmy`; may be repeated
    ///
    /// The keys are delimiter, quote, escape, encoding, header (true or false), skip (lines above the table),
    /// decimal (point or comma), dates (dmy, mdy or iso), null (spellings, between `|`), keep_empty_rows,
    /// keep_totals, keep_units and sample_rows
    #[arg(long, value_name = "[TABLE.]KEY=VALUE")]
    pub csv: Vec<CsvOverride>,
    /// Read CREATE TABLE and ALTER TABLE statements first; may be repeated
    #[arg(long, value_name = "FILE")]
    pub schema: Vec<PathBuf>,
}

/// How plans are printed.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum PlanFormat {
    /// A tree, with a line for each node
    #[default]
    Text,
    /// A line for each query
    Json,
    /// One page that works offline, with each plan as a graph, and its phases
    Html,
    /// A Graphviz graph for each query
    Dot,
}

/// How rows are printed.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum RowFormat {
    /// A table
    #[default]
    Text,
    /// A line for each query
    Json,
    /// A header, then a line for each row
    Csv,
}
