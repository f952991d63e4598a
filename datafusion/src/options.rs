//! How an environment plans.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use vaterite_metadata::{Backend, Providers};
use vaterite_planner::Planner;

use crate::CsvOptions;
use crate::catalog::CsvSettings;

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
    /// How metadata calls are dispatched.
    pub backend: Backend,
    /// Who answers them.
    pub providers: Providers,
    /// The phases, the rules and the cost model. It plans for the target partitions of DataFusion's settings.
    pub planner: Planner,
    /// How much `explain` records.
    pub trace: Trace,
    /// DataFusion's own settings.
    pub session: SessionConfig,
    /// DataFusion's memory pool and temporary files, if not its defaults.
    pub runtime: Option<Arc<RuntimeEnv>>,
    /// How CSV is read, for the tables that have no options of their own.
    pub csv: CsvOptions,
    /// How the CSV of each of these tables is read.
    pub csv_by_table: BTreeMap<String, CsvOptions>,
}

/// Who plans queries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Optimizer {
    /// Vaterite's planner.
    #[default]
    Vaterite,
    /// DataFusion with its default rules, for comparison.
    Stock,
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

/// How much `explain` records of the way to a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trace {
    /// Only the finished plan.
    #[default]
    Off,
    /// Also the plan after each phase, and the rules that fired.
    Phases,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::default(),
            mode: Mode::default(),
            state_ttl: None,
            backend: Backend::Jit,
            providers: Providers::built_in(),
            planner: Planner::new(),
            trace: Trace::default(),
            session: SessionConfig::new(),
            runtime: None,
            csv: CsvOptions::default(),
            csv_by_table: BTreeMap::new(),
        }
    }
}

impl Options {
    /// Chooses who plans.
    #[must_use]
    pub fn with_optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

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

    /// Chooses how metadata calls are dispatched.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Replaces the chain of metadata providers.
    #[must_use]
    pub fn with_providers(self, providers: Providers) -> Self {
        Self { providers, ..self }
    }

    /// Replaces the phases and rules.
    #[must_use]
    pub fn with_planner(self, planner: Planner) -> Self {
        Self { planner, ..self }
    }

    /// Chooses how much `explain` records.
    #[must_use]
    pub fn with_trace(self, trace: Trace) -> Self {
        Self { trace, ..self }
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

    /// DataFusion's settings, which carry ours to where files are opened.
    pub(crate) fn session_config(&self) -> SessionConfig {
        let csv = CsvSettings { general: self.csv.clone(), by_table: self.csv_by_table.clone() };
        self.session.clone().with_extension(Arc::new(csv))
    }
}
