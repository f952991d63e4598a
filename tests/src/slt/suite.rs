//! DataFusion's own sqllogictest files, in a session with Vaterite and in one without.

use std::path::Path;
use std::time::Duration;
use std::{env, fmt, io};

use datafusion::prelude::SessionConfig;
use sqllogictest::{Location, ParseError, QueryExpect, StatementExpect};
use vaterite_datafusion::{Optimizer, Options};

use super::runner::{self, Outcome};
use super::{Record, ordering};
use crate::engine::{Engine, EntryPoint, Failure};

/// The files were recorded with this many.
const PARTITIONS: usize = 4;

/// How paths start that lead into DataFusion's repository, or to generated data.
const MISSING_DATA: [&str; 3] = ["'../", "'data/", "'test_files/tpch/data/"];

/// Who has the answer that a record expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    /// Vaterite and stock.
    Both,
    /// Neither, mostly for want of a function or a table.
    Neither,
    /// Vaterite alone.
    OnlyVaterite,
    /// Stock. Vaterite's answer differs only where SQL leaves a choice.
    Equivalent,
    /// Stock, which fails as expected. Vaterite runs the statement.
    Accepted,
    /// Stock alone.
    OnlyStock,
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Both => "right under both",
            Self::Neither => "right under neither",
            Self::OnlyVaterite => "right under Vaterite alone",
            Self::Equivalent => "right but for the order of rows, or ties at a limit",
            Self::Accepted => "run by Vaterite, where an error is expected",
            Self::OnlyStock => "right under stock alone",
        })
    }
}

/// What came of one record.
pub struct Comparison {
    /// Who was right.
    pub agreement: Agreement,
    /// The place of the record, its SQL, and how Vaterite's answer differs. Empty if it does not.
    pub details: String,
}

/// The records of a file that are to be run.
pub struct TestFile {
    records: Vec<Record>,
}

impl TestFile {
    /// Reads a file with those that it includes, and keeps the statements and queries.
    pub fn read(path: &Path) -> Result<Self, ParseError> {
        let mut records: Vec<Record> = sqllogictest::parse_file(path)?;
        records.retain(|record| sql_of(record).is_some_and(|(_, sql)| !is_explain(sql) && !leaves_its_folder(sql)));
        Ok(Self { records })
    }

    /// Whether it reads data that does not come with the files.
    pub fn lacks_data(&self) -> bool {
        let mut statements = self.records.iter().filter_map(sql_of);
        statements.any(|(_, sql)| MISSING_DATA.iter().any(|start| sql.contains(start)))
    }

    /// Runs the file on both sides. Its paths are relative, so this changes the working directory meanwhile.
    pub fn compare(&self, timeout: Duration) -> io::Result<Vec<Comparison>> {
        let stock = self.run(Optimizer::Stock, timeout)?;
        let ours = self.run(Optimizer::Vaterite, timeout)?;
        let compare = |(ours, stock)| Comparison { agreement: agreement(ours, stock), details: details(ours) };
        Ok(ours.iter().zip(&stock).map(compare).collect())
    }

    fn run(&self, optimizer: Optimizer, timeout: Duration) -> io::Result<Vec<Outcome<'_>>> {
        let previous = env::current_dir()?;
        let scratch = tempfile::tempdir()?;
        // As deep as in DataFusion's repository, so that `../..` stays within the scratch folder.
        let folder = scratch.path().join("datafusion/sqllogictest");
        std::fs::create_dir_all(&folder)?;
        env::set_current_dir(folder)?;

        let session = SessionConfig::new().with_target_partitions(PARTITIONS);
        let options = Options::default().with_optimizer(optimizer).with_session(session);
        let outcomes = runner::run(&self.records, &Engine::new(EntryPoint::Session, options), timeout);
        env::set_current_dir(previous)?;
        Ok(outcomes)
    }
}

fn sql_of(record: &Record) -> Option<(&Location, &str)> {
    match record {
        Record::Statement { loc, sql, .. } | Record::Query { loc, sql, .. } => Some((loc, sql)),
        _ => None,
    }
}

fn is_explain(sql: &str) -> bool {
    let mut code = sql.lines().map(str::trim_start).filter(|line| !line.starts_with("--"));
    code.next().is_some_and(|line| line.to_lowercase().starts_with("explain"))
}

/// Whether it names a URL or an absolute path as a place for data.
fn leaves_its_folder(sql: &str) -> bool {
    let sql = sql.trim_start().to_lowercase();
    let names_files = sql.starts_with("copy") || sql.contains("external table");
    names_files && (sql.contains("://") || sql.contains(" '/"))
}

fn expects_error(record: &Record) -> bool {
    matches!(
        record,
        Record::Statement { expected: StatementExpect::Error(_), .. }
            | Record::Query { expected: QueryExpect::Error(_), .. }
    )
}

fn is_right(outcome: &Outcome<'_>) -> bool {
    match outcome.answer {
        // The wording of an error depends on the rule that raised it, so it is not compared.
        Err(Failure::Binder(_) | Failure::Error(_)) => expects_error(outcome.record),
        Err(Failure::Panic(_) | Failure::Timeout) => false,
        Ok(_) => outcome.mismatch.is_none(),
    }
}

fn agreement(ours: &Outcome<'_>, stock: &Outcome<'_>) -> Agreement {
    let (_, sql) = sql_of(ours.record).expect("it ran SQL");
    match (is_right(ours), is_right(stock)) {
        (true, true) => Agreement::Both,
        (false, false) => Agreement::Neither,
        (true, false) => Agreement::OnlyVaterite,
        (false, true) => match (&ours.answer, &stock.answer) {
            (Ok(_), Err(_)) => Agreement::Accepted,
            (Ok(actual), Ok(expected)) if ordering::is_equivalent(sql, expected, actual) => Agreement::Equivalent,
            _ => Agreement::OnlyStock,
        },
    }
}

fn details(outcome: &Outcome<'_>) -> String {
    let (place, sql) = sql_of(outcome.record).expect("it ran SQL");
    match (&outcome.answer, &outcome.mismatch) {
        (Err(failure), _) => format!("{place}\n{failure}\n[SQL] {sql}"),
        (Ok(_), Some(mismatch)) => format!("{place}\n{}", mismatch.kind()),
        (Ok(_), None) => String::new(),
    }
}
