//! Runs records on an engine.

use std::future::ready;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner, TestError};

use super::Record;
use super::values::Table;
use crate::engine::{Engine, Failure};

/// What came of a statement or a query.
pub(super) struct Outcome<'a> {
    pub(super) record: &'a Record,
    pub(super) answer: Result<Table, Failure>,
    /// How the answer differs from the record's, if it does.
    pub(super) mismatch: Option<TestError>,
}

#[derive(Clone)]
struct Connection {
    engine: Engine,
    timeout: Duration,
    /// The runner keeps no answer that it finds wrong, so each is also sent here.
    answers: Sender<Result<Table, Failure>>,
}

impl DB for Connection {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let batches = self.engine.run(sql, self.timeout);
        let answer = batches.and_then(|batches| Table::new(&batches).map_err(Failure::error));
        self.answers.send(answer.clone()).expect("the receiver outlives the runner");
        let Table { columns, rows } = answer?;
        if columns.is_empty() {
            return Ok(DBOutput::StatementComplete(0));
        }
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; columns.len()], rows })
    }
}

/// Runs all of `records`, whatever fails. Those that run no SQL have no outcome.
pub(super) fn run<'a>(records: &'a [Record], engine: &Engine, timeout: Duration) -> Vec<Outcome<'a>> {
    let (sender, answers) = channel();
    let connection = Connection { engine: engine.clone(), timeout, answers: sender };
    let mut runner = Runner::new(|| ready(Ok::<_, Failure>(connection.clone())));
    let run_record = |record: &'a Record| {
        let mismatch = runner.run(record.clone()).err();
        Some(Outcome { record, answer: answers.try_iter().last()?, mismatch })
    };
    records.iter().filter_map(run_record).collect()
}
