//! The random tables as streams, fed in small batches and in a random order.

use std::panic::{AssertUnwindSafe, catch_unwind};

use datafusion::prelude::SessionConfig;
use fastrand::Rng;
use rusqlite::Connection;

use super::oracle::{self, Rows};
use super::queries::{Order, Query};
use super::setup::Setup;
use super::sql::Dialect;
use super::tables::{self, Data, Row, TABLES, Table};
use super::{Answers, Harness, OPTIONS};
use crate::engine::Failure;
use crate::live::Live;

pub(super) struct Streams {
    description: String,
    live: Live,
    /// It has the rows of the tables that are no streams.
    connection: Connection,
    batches: Vec<(&'static str, Vec<Row>)>,
}

impl Streams {
    pub(super) fn new(rng: &mut Rng, data: &Data) -> Self {
        let connection = oracle::connect();
        // A child may come ahead of its parent, so no foreign key is declared.
        let mut statements: Vec<_> = TABLES.iter().map(Table::create).collect();
        let mut streams = Vec::new();
        let mut batches = Vec::new();
        let always_a_stream = TABLES[rng.usize(..TABLES.len())].name;
        for (table, rows) in TABLES.iter().zip(&data.rows) {
            if table.name != always_a_stream && rng.u8(..4) == 0 {
                statements.extend(tables::insert(table.name, rows, Dialect::Vaterite));
                oracle::insert(&connection, table.name, rows);
            } else {
                streams.push(table);
                batches.extend(rows.chunks(rng.usize(1..=3)).map(|batch| (table.name, batch.to_vec())));
            }
        }
        rng.shuffle(&mut batches);

        let script = statements.join(";\n");
        let partitions = rng.usize(1..=3);
        let options = OPTIONS.clone().with_session(SessionConfig::new().with_target_partitions(partitions));
        let mut live = Live::new(options, &script);
        for table in streams {
            live.make_stream(table.name, &table.keys.join(", ADD "));
        }
        let fed: Vec<_> = batches.iter().map(|(table, rows)| (table, show_rows(rows))).collect();
        let description = format!("{script};\n-- partitions: {partitions}, fed: {fed:?}");
        Self { description, live, connection, batches }
    }
}

impl Harness for Streams {
    fn describe(&self) -> String {
        self.description.clone()
    }

    /// The first answers that differ, or else the last.
    fn answers(&mut self, query: &Query, setup: &Setup) -> rusqlite::Result<Answers> {
        self.live.environment.set_planner(setup.planner());
        // It is rolled back when it is dropped.
        let transaction = self.connection.transaction()?;
        let mut expected = oracle::answer(&transaction, query, Order::Any)?;
        let run = || -> Result<Rows, Failure> {
            let mut job = self.live.try_start(&query.sql.text(Dialect::Vaterite)).map_err(Failure::error)?;
            for (table, rows) in &self.batches {
                oracle::insert(&transaction, table, rows);
                expected = oracle::answer(&transaction, query, Order::Any).expect("SQLite has taken the query before");
                job.try_feed(table, &show_rows(rows)).map_err(Failure::Error)?;
                let actual = oracle::normalized(job.rows(), Order::Any);
                if job.has_begun() && actual != expected {
                    return Ok(actual);
                }
            }
            job.try_end().map_err(Failure::Error)?;
            Ok(oracle::normalized(job.rows(), Order::Any))
        };
        let actual = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| Err(Failure::panic(&*payload)));
        Ok(Answers { expected, actual })
    }
}

fn show_rows(rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| tables::show_row(row, Dialect::Vaterite)).collect()
}
