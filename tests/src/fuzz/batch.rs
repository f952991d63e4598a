//! Batch queries, through a random entry point with random settings.

use std::num::NonZeroU32;

use datafusion::prelude::SessionConfig;
use fastrand::Rng;
use rusqlite::Connection;
use vaterite_datafusion::{AnalyzeOptions, Options};

use super::queries::Query;
use super::setup::Setup;
use super::sql::Dialect;
use super::storage::Storage;
use super::tables::{Data, TABLES};
use super::{Answers, Harness, OPTIONS, oracle};
use crate::engine::{DEFAULT_TIMEOUT, Engine, EntryPoint, Failure};
use crate::rows_of;

#[derive(Clone, Copy, Debug)]
struct Settings {
    entry_point: EntryPoint,
    partitions: usize,
    batch_size: usize,
    /// The size of a table's sample, if the tables are analyzed.
    sample_rows: Option<NonZeroU32>,
}

impl Settings {
    fn random(rng: &mut Rng) -> Self {
        Self {
            entry_point: if rng.bool() { EntryPoint::Environment } else { EntryPoint::Session },
            partitions: [1, 2, 3, 4, 7][rng.usize(..5)],
            // Tiny batches make operators carry state from one to the next, as large tables do.
            batch_size: [2, 7, 8192, 8192][rng.usize(..4)],
            sample_rows: NonZeroU32::new([0, 0, 0, 4, 1000][rng.usize(..5)]),
        }
    }

    fn options(self) -> Options {
        let session = SessionConfig::new().with_target_partitions(self.partitions).with_batch_size(self.batch_size);
        OPTIONS.clone().with_session(session)
    }

    fn load(self, storage: &Storage) -> Result<Engine, Failure> {
        let engine = Engine::new(self.entry_point, self.options());
        for statement in &storage.definitions {
            // Not a binder's refusal of the query, which would be no finding.
            engine.run(statement, DEFAULT_TIMEOUT).map_err(|failure| Failure::Error(format!("set-up: {failure}")))?;
        }
        if let Some(sample_rows) = self.sample_rows {
            let mut options = AnalyzeOptions::default();
            options.sample_rows = sample_rows;
            engine.analyze(options)?;
        }
        Ok(engine)
    }
}

pub(super) struct Batch {
    settings: Settings,
    storage: Storage,
    /// Loaded by the first query, and again after a panic or a time-out.
    engine: Option<Engine>,
    connection: Connection,
}

impl Batch {
    pub(super) fn new(rng: &mut Rng, data: &Data) -> Self {
        let connection = oracle::connect();
        for (table, rows) in TABLES.iter().zip(&data.rows) {
            oracle::insert(&connection, table.name, rows);
        }
        let settings = Settings::random(rng);
        Self { settings, storage: Storage::random(rng, data, settings.entry_point), engine: None, connection }
    }

    fn run(&mut self, query: &Query, setup: &Setup) -> Result<oracle::Rows, Failure> {
        let mut engine = self.engine.take().map_or_else(|| self.settings.load(&self.storage), Ok)?;
        engine.set_planner(self.settings.options().with_planner(setup.planner()));
        let batches = engine.run(&query.sql.text(Dialect::Vaterite), DEFAULT_TIMEOUT);
        if !matches!(batches, Err(Failure::Panic(_) | Failure::Timeout)) {
            self.engine = Some(engine);
        }
        Ok(oracle::normalized(batches?.iter().flat_map(rows_of).collect(), query.order))
    }
}

impl Harness for Batch {
    fn describe(&self) -> String {
        format!("{}\n-- {:?}", self.storage.script(), self.settings)
    }

    fn answers(&mut self, query: &Query, setup: &Setup) -> rusqlite::Result<Answers> {
        let expected = oracle::answer(&self.connection, query, query.order)?;
        Ok(Answers { expected, actual: self.run(query, setup) })
    }
}
