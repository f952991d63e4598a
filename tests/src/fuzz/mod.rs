//! Random queries on small tables, whose answers are compared with SQLite's.
//!
//! | File | Job |
//! |---|---|
//! | `values`, `tables` | The types, the schema, and random rows for it |
//! | `queries`, `exprs` | Random queries that have one right answer in both dialects |
//! | `dialects`, `functions` | Those parts of them that SQLite needs spelled otherwise |
//! | `sql` | Their text, as a tree that knows its simpler forms |
//! | `setup` | Planners with rules switched off, other costs and other budgets |
//! | `storage` | The tables in memory or as Parquet files |
//! | `oracle` | SQLite's answers |
//! | `batch`, `streams` | Running a query on both sides: over whole tables, or after each batch of a stream |
//! | `shrink` | Making a disagreement small |
//!
//! A seed decides the tables, the entry point and its settings, the query, and the planner of a second run.

mod batch;
mod dialects;
mod exprs;
mod functions;
mod oracle;
mod queries;
mod setup;
mod shrink;
mod sql;
mod storage;
mod streams;
mod tables;
mod values;

use std::fmt;
use std::sync::LazyLock;

use fastrand::Rng;
use vaterite_datafusion::Options;

use self::batch::Batch;
use self::oracle::Rows;
use self::queries::Query;
use self::setup::Setup;
use self::shrink::Mismatch;
use self::sql::Dialect;
use self::streams::Streams;
use self::tables::{Data, Scale};
use crate::engine::Failure;

/// Neighbouring seeds share their tables, which take longer to make than a query takes to run.
const SEEDS_PER_DATABASE: u64 = 20;

/// A finding shows this many rows of each side, around the first difference.
const SHOWN_ROWS: usize = 12;

/// The limits that the generator does not steer clear of.
const STATED_LIMITS: [&str; 3] = [
    "cannot decorrelate a subquery that reads a value drawn by a volatile function",
    "cannot decorrelate a subquery in the volatile condition of a full join",
    " on a stream: ",
];

/// Shared, so that the metadata dispatchers are compiled once.
static OPTIONS: LazyLock<Options> = LazyLock::new(Options::default);

/// What came of one seed.
#[derive(Debug)]
pub enum Outcome {
    /// All answers were the same, with this many rows.
    Agreed(usize),
    /// SQLite refused the query with this message, so there is nothing to compare with.
    Skipped(String),
    /// A session's binder refused the query with this message, or we did, as `docs/planner.md` or `docs/streams.md` says.
    Refused(String),
    /// We failed, timed out, fell back to stock planning or gave other rows.
    Disagreed(Box<Finding>),
}

/// A disagreement, made as small as it would go. It displays all that is needed to repeat it.
#[derive(Debug)]
pub struct Finding {
    seed: u64,
    tables: String,
    query: String,
    setup: Setup,
    answers: Answers,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed: {}\n{}", self.seed, self.tables)?;
        writeln!(f, "query: {}\n{:?}\n{}", self.query, self.setup, self.answers)
    }
}

#[derive(Debug)]
struct Answers {
    expected: Rows,
    actual: Result<Rows, Failure>,
}

impl Answers {
    fn differ(&self) -> bool {
        self.actual.as_ref() != Ok(&self.expected)
    }

    /// The message of a failure that is no fault of ours.
    fn refusal(&self) -> Option<&str> {
        match &self.actual {
            Err(Failure::Binder(message)) => Some(message),
            Err(Failure::Error(message)) if STATED_LIMITS.iter().any(|limit| message.contains(limit)) => Some(message),
            _ => None,
        }
    }
}

impl fmt::Display for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actual = match &self.actual {
            Ok(rows) => rows,
            Err(failure) => return write!(f, "Vaterite failed: {failure}"),
        };
        let equal = self.expected.iter().zip(actual).take_while(|(a, b)| a == b).count();
        let start = equal.saturating_sub(SHOWN_ROWS / 2);
        let excerpt = |rows: &Rows| {
            let shown: Vec<_> = rows.iter().skip(start).take(SHOWN_ROWS).collect();
            format!("{} rows, from row {}: {shown:?}", rows.len(), start + 1)
        };
        write!(f, "SQLite: {}\nVaterite: {}", excerpt(&self.expected), excerpt(actual))
    }
}

/// The same rows, in Vaterite and in SQLite.
trait Harness {
    /// The rows, and the settings.
    fn describe(&self) -> String;

    fn answers(&mut self, query: &Query, setup: &Setup) -> rusqlite::Result<Answers>;
}

/// The tables of some neighbouring seeds.
struct Database {
    number: u64,
    data: Data,
    harness: Box<dyn Harness>,
}

/// Checks one seed after another.
pub struct Fuzzer {
    /// Each database has one of these.
    scales: &'static [Scale],
    load: fn(&mut Rng, &Data) -> Box<dyn Harness>,
    /// That of the last seed.
    database: Option<Database>,
}

impl Fuzzer {
    /// Runs batch queries.
    pub fn of_tables() -> Self {
        let scales = &[Scale::TINY, Scale::TINY, Scale::SMALL, Scale::SMALL, Scale::LARGE];
        Self { scales, load: |rng, data| Box::new(Batch::new(rng, data)), database: None }
    }

    /// Makes streams of some of the tables, and compares what the changes add up to after each batch.
    pub fn of_streams() -> Self {
        Self { scales: &[Scale::TINY], load: |rng, data| Box::new(Streams::new(rng, data)), database: None }
    }

    /// Runs the query of `seed` with the standard planner, and with a random one.
    pub fn check(&mut self, seed: u64) -> Outcome {
        let Database { data, harness, .. } = self.database(seed / SEEDS_PER_DATABASE);
        let mut rng = Rng::with_seed(seed);
        let query = Query::random(&mut rng, data);
        let mut rows = None;
        for setup in [Setup::default(), Setup::random(&mut rng)] {
            let answers = match harness.answers(&query, &setup) {
                Ok(answers) => answers,
                Err(refusal) => return Outcome::Skipped(refusal.to_string()),
            };
            if let Some(message) = answers.refusal() {
                return rows.map_or_else(|| Outcome::Refused(message.to_owned()), Outcome::Agreed);
            }
            if answers.differ() {
                let mut mismatch = Mismatch { query, setup, answers };
                mismatch.shrink(&mut **harness);
                let Mismatch { query, setup, answers } = mismatch;
                let query = query.sql.text(Dialect::Vaterite);
                return Outcome::Disagreed(Box::new(Finding {
                    seed,
                    tables: harness.describe(),
                    query,
                    setup,
                    answers,
                }));
            }
            rows = Some(answers.expected.len());
        }
        Outcome::Agreed(rows.expect("the query has run"))
    }

    fn database(&mut self, number: u64) -> &mut Database {
        self.database.take_if(|database| database.number != number);
        self.database.get_or_insert_with(|| {
            let mut rng = Rng::with_seed(!number);
            let scale = self.scales[rng.usize(..self.scales.len())];
            let data = Data::random(&mut rng, scale);
            Database { number, harness: (self.load)(&mut rng, &data), data }
        })
    }
}
