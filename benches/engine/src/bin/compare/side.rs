//! What runs the queries.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use vaterite_datafusion::{Statement, TableEnvironment};
use vaterite_engine_benches::Outcome;

pub(crate) enum Side {
    Here(Box<TableEnvironment>, Extent),
    DuckDb(Child),
}

/// How far a query is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Planning,
    Rows,
}

/// In milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub(crate) total: f64,
    /// Infinite if it is not known.
    pub(crate) planning: f64,
    /// There are none if the query was stopped.
    pub(crate) rows: Option<usize>,
}

impl Timing {
    pub(crate) const NONE: Self = Self { total: f64::INFINITY, planning: f64::INFINITY, rows: None };

    pub(crate) fn lower_to(&mut self, other: Self) {
        *self = Self {
            total: self.total.min(other.total),
            planning: self.planning.min(other.planning),
            rows: self.rows.or(other.rows),
        };
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let planning = if self.planning.is_finite() { format!("{:.2}", self.planning) } else { "-".to_owned() };
        write!(f, "{:>9.1} {planning:>9}", self.total)
    }
}

impl Side {
    /// Its process ends with its input, and so with ours.
    pub(crate) fn duckdb(data: &Path) -> Outcome<Self> {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/duckdb/run"));
        Ok(Self::DuckDb(command.arg(data).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    /// A query that is stopped at `limit` counts as taking that long. DuckDB is not stopped.
    pub(crate) async fn time(&mut self, file: &Path, limit: Duration) -> Outcome<Timing> {
        match self {
            Self::Here(environment, extent) => {
                let stopped = Timing { total: limit.as_secs_f64() * 1e3, ..Timing::NONE };
                let script = fs::read_to_string(file)?;
                let timing = tokio::time::timeout(limit, time_here(environment, *extent, &script)).await;
                let timing = timing.unwrap_or(Ok(stopped))?;
                Ok(if timing.total < stopped.total { timing } else { stopped })
            }
            Self::DuckDb(process) => {
                let (input, output) = process.stdin.as_mut().zip(process.stdout.as_mut()).ok_or("there is no pipe")?;
                writeln!(input, "{}", file.display())?;
                let answer = BufReader::new(output).lines().next().ok_or("DuckDB has stopped")??;
                let (total, rows) = answer.split_once(' ').ok_or_else(|| format!("DuckDB printed `{answer}`"))?;
                Ok(Timing { total: total.parse()?, rows: Some(rows.parse()?), ..Timing::NONE })
            }
        }
    }
}

async fn time_here(environment: &TableEnvironment, extent: Extent, script: &str) -> Outcome<Timing> {
    let (start, mut execution, mut rows) = (Instant::now(), 0.0, 0);
    let milliseconds = |since: Instant| since.elapsed().as_secs_f64() * 1e3;
    for statement in Statement::split(script) {
        let Some(run) = environment.run(&statement).await? else { continue };
        if let Some(reason) = run.fallback() {
            return Err(format!("left to stock planning: {reason}").into());
        }
        let planned = Instant::now();
        if extent == Extent::Rows {
            rows += run.collect().await?.row_count();
            execution += milliseconds(planned);
        }
    }
    let total = milliseconds(start);
    Ok(Timing { total, planning: total - execution, rows: Some(rows) })
}
