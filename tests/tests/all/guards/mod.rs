//! Each guard gives the right rows through both entry points, and stock DataFusion still has its fault.
//!
//! A test is named after its file in `datafusion/bridge/src/guards/`. When an upgrade makes it fail with "stock is
//! right", that guard can go.

pub(crate) mod fallback;
mod functions;
mod operators;
mod parquet;
mod stock_rules;
mod waits;

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;
use vaterite_datafusion::{Options, TableEnvironment, WithVaterite};
use vaterite_tests::engine::{DEFAULT_TIMEOUT, Engine, Failure};
use vaterite_tests::rows_of;

/// How long a plan of a few rows is given before it counts as stuck. A slow machine can only make the test pass.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// The same tables in stock DataFusion and behind both entry points.
struct Engines {
    stock: Engine,
    environment: Engine,
    session: Engine,
    folder: TempDir,
}

fn four_partitions() -> SessionConfig {
    SessionConfig::new().with_target_partitions(4)
}

fn limited_to(bytes: usize) -> Arc<RuntimeEnv> {
    RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().unwrap()
}

/// The rows, sorted as text.
fn answer(engine: &Engine, sql: &str) -> Result<Vec<String>, Failure> {
    let mut rows: Vec<String> = engine.run(sql, DEFAULT_TIMEOUT)?.iter().flat_map(rows_of).collect();
    rows.sort();
    Ok(rows)
}

fn context_of(engine: &Engine) -> &SessionContext {
    match engine {
        Engine::Session(context) | Engine::VateriteSql(context) => context,
        Engine::Environment(_) => panic!("an environment has no session"),
    }
}

impl Engines {
    fn new() -> Self {
        Self::with(four_partitions(), Arc::default())
    }

    fn with(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Self {
        let builder = || {
            SessionStateBuilder::new_with_default_features()
                .with_config(config.clone())
                .with_runtime_env(runtime.clone())
        };
        let mut options = Options::default().with_session(config.clone());
        options.runtime = Some(runtime.clone());
        Self {
            stock: Engine::Session(builder().build().into()),
            environment: Engine::Environment(Arc::new(TableEnvironment::new(options))),
            session: Engine::Session(builder().with_vaterite().build().into()),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn ours(&self) -> [&Engine; 2] {
        [&self.environment, &self.session]
    }

    #[track_caller]
    fn execute(&self, sql: &str) {
        for engine in [&self.stock, &self.environment, &self.session] {
            answer(engine, sql).unwrap();
        }
    }

    /// The folder of a table's files.
    fn folder_of(&self, table: &str) -> std::path::PathBuf {
        let folder = self.folder.path().join(table);
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    #[track_caller]
    fn register(&self, table: &str, columns: &str) {
        let folder = self.folder_of(table);
        self.execute(&format!(
            "CREATE EXTERNAL TABLE {table} {columns} STORED AS PARQUET LOCATION '{}/'",
            folder.display()
        ));
    }

    /// Writes a file with the rows of each query.
    #[track_caller]
    fn write(&self, table: &str, queries: impl IntoIterator<Item = impl AsRef<str>>) {
        let writer = Engine::Session(SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1)));
        for (number, query) in queries.into_iter().enumerate() {
            let file = self.folder_of(table).join(format!("{number}.parquet"));
            answer(&writer, &format!("COPY ({}) TO '{}'", query.as_ref(), file.display())).unwrap();
        }
    }

    #[track_caller]
    fn parquet(&self, table: &str, queries: impl IntoIterator<Item = impl AsRef<str>>) {
        self.write(table, queries);
        self.register(table, "");
    }

    /// A table of four files, with `columns` for each `value` below `rows`.
    #[track_caller]
    fn four_files(&self, table: &str, columns: &str, rows: usize) {
        let file = |part| format!("SELECT {columns} FROM range({}, {})", part * rows / 4, (part + 1) * rows / 4);
        self.parquet(table, (0..4).map(file));
    }

    #[track_caller]
    fn check(&self, sql: &str, expected: &[&str]) {
        for engine in self.ours() {
            assert_eq!(answer(engine, sql).unwrap_or_else(|error| panic!("{error}\nin: {sql}")), expected, "{sql}");
        }
    }

    /// [`check`](Self::check), for a query that stock gets wrong or fails on.
    #[track_caller]
    fn check_fault(&self, sql: &str, expected: &[&str]) {
        self.check(sql, expected);
        assert!(!answer(&self.stock, sql).is_ok_and(|rows| rows == expected), "stock is right: {sql}");
    }

    /// For a query that must fail with `cause`, and that stock has rows for.
    #[track_caller]
    fn check_error(&self, sql: &str, cause: &str) {
        for engine in self.ours() {
            let outcome = answer(engine, sql);
            assert!(matches!(&outcome, Err(Failure::Error(it)) if it.contains(cause)), "{sql} gave {outcome:?}");
        }
        assert!(!matches!(answer(&self.stock, sql), Err(Failure::Error(_))), "stock is right: {sql}");
    }
}
