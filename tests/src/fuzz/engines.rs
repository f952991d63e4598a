//! The same tables in Vaterite and in SQLite.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Duration;

use datafusion::prelude::SessionConfig;
use fastrand::Rng;
use rusqlite::types::Value;
use rusqlite::{Connection, Row};
use tokio::runtime::{Builder, Runtime};
use vaterite_datafusion::{AnalyzeOptions, Options, TableEnvironment};

use super::queries::Order;
use super::setup::Setup;
use super::sql::{Dialect, Sql};
use super::{Answers, Contest, tables};

/// Rows, each with spaces between its values.
pub(super) type Rows = Vec<String>;

/// Our rows, or why there are none.
pub(super) type Answer = Result<Rows, String>;

/// On tables this small, a query that takes longer is stuck.
const PATIENCE: Duration = Duration::from_secs(30);

/// Shared, so that the metadata dispatchers are compiled once.
pub(super) static OPTIONS: LazyLock<Options> = LazyLock::new(Options::default);

pub(super) struct Engines {
    description: String,
    environment: TableEnvironment,
    runtime: Runtime,
    connection: Connection,
}

impl Engines {
    fn vaterite(&mut self, query: &str, setup: &Setup) -> Answer {
        self.environment.set_planner(setup.planner());
        let run = async { tokio::time::timeout(PATIENCE, self.environment.run_script(query)).await };
        let result = without_panic(|| self.runtime.block_on(run))?
            .map_err(|_| "it did not end".to_owned())?
            .map_err(|error| error.to_string())?
            .remove(0);
        match &result.fallback {
            Some(reason) => Err(format!("fallback: {reason}")),
            None => Ok(crate::rows(&result)),
        }
    }
}

impl Contest for Engines {
    fn new(rng: &mut Rng) -> Self {
        let filled = tables::TABLES.iter().zip(tables::rows(rng));
        let inserts: String = filled.map(|((name, _), rows)| tables::insert(name, &rows)).collect();
        let connection = Connection::open_in_memory().expect("SQLite needs only memory");
        connection.execute_batch(&(tables::schema(Dialect::Sqlite) + &inserts)).expect("SQLite takes the tables");

        let (script, partitions) = (tables::schema(Dialect::Vaterite) + &inserts, rng.usize(1..=3));
        // Tiny batches make operators carry state from one to the next, as large tables do.
        let (batch_size, is_analyzed) = ([2, 8192][rng.usize(..2)], rng.u8(..4) == 0);
        let session = SessionConfig::new().with_target_partitions(partitions).with_batch_size(batch_size);
        let environment = TableEnvironment::new(OPTIONS.clone().with_session(session));
        let runtime = Builder::new_current_thread().enable_time().build().expect("a runtime can be made");
        crate::succeed(runtime.block_on(environment.run_script(&script)), &script);
        if is_analyzed {
            let statistics = crate::succeed(runtime.block_on(environment.analyze(&AnalyzeOptions::default())), &script);
            crate::succeed(runtime.block_on(environment.load_statistics(&statistics)), &script);
        }
        let description =
            format!("{script}-- partitions: {partitions}, batch size: {batch_size}, analyzed: {is_analyzed}");
        Self { description, environment, runtime, connection }
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn answers(&mut self, query: &Sql, order: Order, setup: &Setup) -> rusqlite::Result<Answers> {
        let mut expected = sqlite(&self.connection, query)?;
        let mut actual = self.vaterite(&query.text(Dialect::Vaterite), setup);
        if order == Order::Any {
            expected.sort();
            actual.iter_mut().for_each(|rows| rows.sort());
        }
        Ok(Answers { expected, actual })
    }
}

pub(super) fn without_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|panic| format!("a panic: {}", panic.downcast_ref::<String>().map_or("", String::as_str)))
}

pub(super) fn sqlite(connection: &Connection, query: &Sql) -> rusqlite::Result<Rows> {
    let mut statement = connection.prepare(&query.text(Dialect::Sqlite))?;
    let width = statement.column_count();
    let show = |row: &Row<'_>| {
        let values = (0..width).map(|column| row.get(column).map(show_value));
        Ok(values.collect::<rusqlite::Result<Vec<_>>>()?.join(" "))
    };
    statement.query_map([], show)?.collect()
}

fn show_value(value: Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Text(text) => text,
        other => format!("{other:?}"),
    }
}
