//! Files of named cases. Each starts at a comment such as `# r01: what goes wrong`, and makes its own tables.

use std::path::Path;

use super::Record;
use super::runner::{self, Outcome};
use crate::engine::{DEFAULT_TIMEOUT, Engine, Failure};

/// In a title, this lets the case end in an overflow error in place of its rows.
const OVERFLOW_ALLOWED: &str = "OR AN ERROR";

/// Some statements, and queries with their rows.
pub struct Case {
    /// A letter and a number.
    pub name: String,
    /// The rest of its first line.
    pub title: String,
    records: Vec<Record>,
}

impl Case {
    /// The cases of `script`. Messages call it `file`.
    ///
    /// # Panics
    ///
    /// If it does not parse, or has SQL ahead of its first case.
    pub fn parse_all(file: &str, script: &str) -> Vec<Self> {
        let mut cases: Vec<Self> = Vec::new();
        for record in sqllogictest::parse_with_name(script, file).unwrap_or_else(|error| panic!("{error}")) {
            match record {
                Record::Comment(lines) => cases.extend(lines.iter().filter_map(|line| Self::starting_at(line))),
                Record::Newline => {}
                record => cases.last_mut().expect("a case starts with its name").records.push(record),
            }
        }
        cases
    }

    fn starting_at(comment: &str) -> Option<Self> {
        let (name, title) = comment.trim().split_once(": ")?;
        let number = name.strip_prefix(|first: char| first.is_ascii_lowercase())?;
        let is_name = number.parse::<u32>().is_ok();
        is_name.then(|| Self { name: name.to_owned(), title: title.to_owned(), records: Vec::new() })
    }

    /// Runs the case, with its files in a temporary folder, and describes its first fault if it has one.
    pub fn fault(&self, engine: &Engine) -> Option<String> {
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let records: Vec<_> = self.records.iter().map(|record| with_files_in(folder.path(), record.clone())).collect();
        let outcomes = runner::run(&records, engine, DEFAULT_TIMEOUT);
        outcomes.iter().find_map(|outcome| self.fault_in(outcome)).map(|fault| format!("{}: {fault}", self.name))
    }

    fn fault_in(&self, outcome: &Outcome<'_>) -> Option<String> {
        match (&outcome.answer, &outcome.mismatch) {
            (Err(Failure::Error(message)), _) if self.title.contains(OVERFLOW_ALLOWED) && is_overflow(message) => None,
            (_, Some(mismatch)) => Some(mismatch.to_string()),
            // The runner takes these for the error that a record expects.
            (Err(failure @ (Failure::Panic(_) | Failure::Timeout)), None) => Some(failure.to_string()),
            (_, None) => None,
        }
    }
}

/// Tests share the working directory, so the paths in `COPY` and `CREATE EXTERNAL TABLE` are rewritten.
fn with_files_in(folder: &Path, mut record: Record) -> Record {
    if let Record::Statement { sql, .. } = &mut record
        && (sql.starts_with("COPY") || sql.starts_with("CREATE EXTERNAL"))
    {
        for start in ["TO '", "LOCATION '"] {
            *sql = sql.replace(start, &format!("{start}{}/", folder.display()));
        }
    }
    record
}

fn is_overflow(message: &str) -> bool {
    let message = message.to_lowercase();
    message.contains("overflow") || message.contains("out of range")
}
