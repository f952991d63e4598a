//! What runs the queries.

use std::path::Path;
use std::time::Instant;
use std::{fmt, fs};

use vaterite_datafusion::{Statement, TableEnvironment};
use vaterite_engine_benches::Outcome;

use crate::worker::Worker;

pub(crate) enum Side {
    Here(Box<TableEnvironment>, Extent),
    Apart(Box<Worker>),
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
    pub(crate) async fn time(&mut self, file: &Path) -> Outcome<Timing> {
        match self {
            Self::Here(environment, extent) => time_here(environment, *extent, &fs::read_to_string(file)?).await,
            Self::Apart(worker) => worker.time(file),
        }
    }

    /// Acts as the process of a [`Worker`].
    pub(crate) async fn serve(mut self) -> Outcome<()> {
        for file in std::io::stdin().lines() {
            let Timing { total, planning, rows } = self.time(Path::new(&file?)).await?;
            println!("{total} {} {planning}", rows.unwrap_or(0));
        }
        Ok(())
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
