//! How an environment plans.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use vaterite_bridge::{Counting, Optimizer, Trace};
use vaterite_files::{CsvOptions, CsvOverride, CsvSettings};
use vaterite_metadata::{Backend, Providers};
use vaterite_planner::Planner;

use crate::Result;

/// The settings of a [`TableEnvironment`](crate::TableEnvironment).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Who plans.
    pub optimizer: Optimizer,
    /// What queries are planned as.
    pub mode: Mode,
    /// How long a stream keeps the state of a key after its last change, if not for ever.
    pub state_ttl: Option<Duration>,
    /// How long a source may be silent before it no longer holds back the watermark, if not for ever.
    pub idle_time: Option<Duration>,
    /// Whether a query may name a file or a folder as a table, as in `FROM 'rides.parquet'`.
    pub paths_as_tables: bool,
    /// How metadata calls are dispatched.
    pub backend: Backend,
    /// Who answers them.
    pub providers: Providers,
    /// The phases, the rules and the cost model. It plans for the target partitions of DataFusion's settings.
    pub planner: Planner,
    /// How much `explain` records.
    pub trace: Trace,
    /// Which plan `explain_analyze` counts rows in.
    pub counting: Counting,
    /// DataFusion's own settings.
    pub session: SessionConfig,
    /// DataFusion's memory pool and temporary files, if not its defaults.
    pub runtime: Option<Arc<RuntimeEnv>>,
    /// How CSV is read, for the tables that have no options of their own.
    pub csv: CsvOptions,
    /// How the CSV of each of these tables is read.
    pub csv_by_table: BTreeMap<String, CsvOptions>,
}

/// What queries are planned as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// As batch jobs, unless they read an unbounded table.
    #[default]
    Batch,
    /// As streams. Files and tables in memory are replayed in order.
    Stream,
}

impl Default for Options {
    fn default() -> Self {
        let vaterite_bridge::Options { optimizer, backend, providers, planner, trace, counting } = Default::default();
        Self {
            optimizer,
            mode: Mode::default(),
            state_ttl: None,
            idle_time: None,
            paths_as_tables: false,
            backend,
            providers,
            planner,
            trace,
            counting,
            session: SessionConfig::new(),
            runtime: None,
            csv: CsvOptions::default(),
            csv_by_table: BTreeMap::new(),
        }
    }
}

impl From<&Options> for vaterite_bridge::Options {
    fn from(options: &Options) -> Self {
        let Options { optimizer, backend, trace, counting, .. } = *options;
        Self {
            optimizer,
            backend,
            providers: options.providers.clone(),
            planner: options.planner.clone(),
            trace,
            counting,
        }
    }
}

vaterite_bridge::planning_setters!(Options);

impl Options {
    /// Chooses what queries are planned as.
    #[must_use]
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Lets streams forget a key that has not changed for so long. Its next row then counts as its first.
    #[must_use]
    pub fn with_state_ttl(self, time_to_live: Duration) -> Self {
        Self { state_ttl: Some(time_to_live), ..self }
    }

    /// Lets a source that has been silent for so long follow the watermark of the others. Its rows may then be late.
    #[must_use]
    pub fn with_idle_time(self, idle_time: Duration) -> Self {
        Self { idle_time: Some(idle_time), ..self }
    }

    /// Lets a query read any file that the process can, as in `FROM 'rides.parquet'`.
    #[must_use]
    pub fn with_paths_as_tables(self) -> Self {
        Self { paths_as_tables: true, ..self }
    }

    /// Replaces DataFusion's settings.
    #[must_use]
    pub fn with_session(self, session: SessionConfig) -> Self {
        Self { session, ..self }
    }

    /// Runs queries within the memory pool of `runtime`, and spills to its temporary files.
    #[must_use]
    pub fn with_runtime(self, runtime: Arc<RuntimeEnv>) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// States how CSV is read, where it is not to be found out from the files.
    #[must_use]
    pub fn with_csv(self, csv: CsvOptions) -> Self {
        Self { csv, ..self }
    }

    /// Like [`with_csv`](Self::with_csv) for one table, in place of those options.
    #[must_use]
    pub fn with_csv_for(mut self, table: &str, csv: CsvOptions) -> Self {
        self.csv_by_table.insert(table.to_owned(), csv);
        self
    }

    /// Sets these options of CSV. Those for one table go on top of those for all, in whatever order they come.
    pub fn with_csv_overrides(self, overrides: &[CsvOverride]) -> Result<Self> {
        let CsvSettings { general, by_table } = self.csv_settings().with_overrides(overrides)?;
        Ok(Self { csv: general, csv_by_table: by_table, ..self })
    }

    fn csv_settings(&self) -> CsvSettings {
        CsvSettings { general: self.csv.clone(), by_table: self.csv_by_table.clone() }
    }

    /// DataFusion's settings, which carry ours to where files are opened.
    pub(crate) fn session_config(&self) -> SessionConfig {
        self.session.clone().with_extension(Arc::new(self.csv_settings()))
    }
}
