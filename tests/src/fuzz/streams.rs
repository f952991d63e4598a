//! The random tables as streams, fed in small batches and in a random order.

use datafusion::prelude::SessionConfig;
use fastrand::Rng;
use rusqlite::Connection;

use super::engines::{OPTIONS, Rows, sqlite, without_panic};
use super::queries::Order;
use super::setup::Setup;
use super::sql::{Dialect, Sql};
use super::tables::{self, TABLES};
use super::{Answers, Contest};
use crate::live::Live;

const KEYS: [&str; 4] = ["PRIMARY KEY (id), ADD UNIQUE (u)", "PRIMARY KEY (id)", "UNIQUE (x, y)", ""];

pub(super) struct Streams {
    description: String,
    live: Live,
    /// It has the rows of the tables that are no streams.
    connection: Connection,
    batches: Vec<(&'static str, Vec<String>)>,
}

impl Contest for Streams {
    fn new(rng: &mut Rng) -> Self {
        let (always, partitions) = (rng.usize(..TABLES.len()), rng.usize(1..=3));
        let (mut inserts, mut streams, mut batches) = (String::new(), Vec::new(), Vec::new());
        for (position, mut rows) in tables::rows(rng).into_iter().enumerate() {
            let name = TABLES[position].0;
            if position != always && rng.u8(..4) == 0 {
                inserts += &tables::insert(name, &rows);
                continue;
            }
            streams.push(position);
            while !rows.is_empty() {
                batches.push((name, rows.split_off(rows.len().saturating_sub(rng.usize(1..=3)))));
            }
        }
        rng.shuffle(&mut batches);
        // A child may come ahead of its parent, so no foreign key holds.
        let schema = tables::schema(Dialect::Sqlite)
            .replace(", FOREIGN KEY (p) REFERENCES p (id), FOREIGN KEY (q) REFERENCES p (id)", "");
        let connection = Connection::open_in_memory().expect("SQLite needs only memory");
        connection.execute_batch(&(schema.clone() + &inserts)).expect("SQLite takes the tables");

        let options = OPTIONS.clone().with_session(SessionConfig::new().with_target_partitions(partitions));
        let mut live = Live::new(options, &(schema + &inserts));
        for position in streams {
            live.make_stream(TABLES[position].0, KEYS[position]);
        }
        Self {
            description: format!("{inserts}-- partitions: {partitions}, fed: {batches:?}"),
            live,
            connection,
            batches,
        }
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    /// The first answers that differ, or else the last.
    fn answers(&mut self, query: &Sql, _: Order, setup: &Setup) -> rusqlite::Result<Answers> {
        self.live.environment.set_planner(setup.planner());
        // It is rolled back when it is dropped.
        let transaction = self.connection.transaction()?;
        let sorted = || sqlite(&transaction, query).map(in_order);
        let mut expected = sorted()?;
        let run = || -> Result<Rows, String> {
            let mut job = self.live.try_start(&query.text(Dialect::Vaterite)).map_err(|error| error.to_string())?;
            for (table, rows) in &self.batches {
                transaction.execute_batch(&tables::insert(table, rows)).expect("SQLite takes the rows");
                expected = sorted().expect("SQLite has taken the query before");
                job.try_feed(table, rows)?;
                if job.has_begun() && job.rows() != expected {
                    return Ok(job.rows());
                }
            }
            job.try_end().map(|_| job.rows())
        };
        let actual = without_panic(run).flatten();
        Ok(Answers { expected, actual })
    }
}

fn in_order(mut rows: Rows) -> Rows {
    rows.sort();
    rows
}
