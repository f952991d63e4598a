//! Puts the random rows into tables of Vaterite: in memory, or in Parquet files.

use std::path::Path;

use datafusion::prelude::SessionConfig;
use fastrand::Rng;
use tempfile::TempDir;
use vaterite_datafusion::Optimizer;

use super::OPTIONS;
use super::sql::Dialect;
use super::tables::{self, Data, Row, TABLES, Table};
use crate::engine::{DEFAULT_TIMEOUT, Engine, EntryPoint};

/// The statements that make the tables, and the files that they read.
pub(super) struct Storage {
    folder: TempDir,
    /// These wrote the files. Stock DataFusion has run them.
    writes: Vec<String>,
    /// These are for the engine under test.
    pub(super) definitions: Vec<String>,
}

impl Storage {
    pub(super) fn random(rng: &mut Rng, data: &Data, entry_point: EntryPoint) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let mut storage = Self { folder, writes: Vec::new(), definitions: Vec::new() };
        let parquet_percent = [0, 50, 100][rng.usize(..3)];
        for (table, rows) in TABLES.iter().zip(&data.rows) {
            if rng.u8(..100) < parquet_percent {
                storage.add_parquet_table(rng, table, rows);
            } else {
                storage.add_memory_table(rng, table, rows);
            }
            // DataFusion's own DDL has no foreign keys.
            if entry_point == EntryPoint::Environment {
                let add = |key: &&str| format!("ALTER TABLE {} ADD {key}", table.name);
                storage.definitions.extend(table.foreign_keys.iter().map(add));
            }
        }
        storage.write_files();
        storage
    }

    /// All statements, with paths from the working directory.
    pub(super) fn script(&self) -> String {
        let statements = [&self.writes[..], &self.definitions].concat().join(";\n");
        statements.replace(&self.folder.path().display().to_string(), ".") + ";"
    }

    fn add_memory_table(&mut self, rng: &mut Rng, table: &Table, rows: &[Row]) {
        self.definitions.push(table.create());
        let batches = rows.chunks(part_size(rng, rows.len(), 2));
        self.definitions.extend(batches.filter_map(|batch| tables::insert(table.name, batch, Dialect::Vaterite)));
    }

    fn add_parquet_table(&mut self, rng: &mut Rng, table: &Table, rows: &[Row]) {
        let definition = table.definition();
        let source = format!("{}_rows", table.name);
        self.writes.push(format!("CREATE TABLE {source} {definition}"));
        self.writes.extend(tables::insert(&source, rows, Dialect::Vaterite));

        let folder = self.folder.path().join(table.name);
        let file_rows = part_size(rng, rows.len(), 4);
        // A table without rows has one file without rows.
        for offset in (0..rows.len().max(1)).step_by(file_rows) {
            let query = format!("SELECT * FROM {source} LIMIT {file_rows} OFFSET {offset}");
            self.writes.push(copy(&query, &folder.join(format!("{offset}.parquet")), part_size(rng, file_rows, 5)));
        }
        let location = folder.display();
        let name = table.name;
        self.definitions
            .push(format!("CREATE EXTERNAL TABLE {name} {definition} STORED AS PARQUET LOCATION '{location}/'"));
    }

    fn write_files(&self) {
        // On one partition, rows keep their order.
        let session = SessionConfig::new().with_target_partitions(1);
        let options = OPTIONS.clone().with_optimizer(Optimizer::Stock).with_session(session);
        let writer = Engine::new(EntryPoint::Session, options);
        for statement in &self.writes {
            writer.run(statement, DEFAULT_TIMEOUT).unwrap_or_else(|failure| panic!("{failure}\nin: {statement}"));
        }
    }
}

fn copy(query: &str, file: &Path, row_group_rows: usize) -> String {
    format!("COPY ({query}) TO '{}' OPTIONS ('format.max_row_group_size' '{row_group_rows}')", file.display())
}

/// A size that cuts `rows` into at most `max_parts`.
fn part_size(rng: &mut Rng, rows: usize, max_parts: usize) -> usize {
    rows.div_ceil(rng.usize(1..=max_parts)).max(1)
}
