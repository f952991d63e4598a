//! Random queries on tiny tables, whose answers are compared with SQLite's.
//!
//! | File | Job |
//! |---|---|
//! | `tables` | The schema, and random rows for it |
//! | `queries`, `exprs` | Random queries that have one right answer in both dialects |
//! | `dialects` | Those parts of them that SQLite needs spelled otherwise |
//! | `sql` | Their text, as a tree that knows its simpler forms |
//! | `setup` | Planners with rules switched off, other costs and other budgets |
//! | `engines`, `streams` | Running a query on both sides: over whole tables, or after each batch of a stream |
//!
//! A seed decides the tables, the query and the planner of a second run.

mod dialects;
mod engines;
mod exprs;
mod queries;
mod setup;
mod sql;
mod streams;
mod tables;

use std::fmt;

use fastrand::Rng;

use self::engines::{Answer, Engines, Rows};
use self::queries::{Generator, Order};
use self::setup::Setup;
use self::sql::{Dialect, Sql};
use self::streams::Streams;

/// Neighbouring seeds share their tables, which take longer to make than a query takes to run.
const SEEDS_PER_DATABASE: u64 = 10;

/// How many simpler queries are tried for one finding.
const SHRINKING_ATTEMPTS: usize = 300;

/// The limits that the generator does not steer clear of.
const STATED_LIMITS: [&str; 2] =
    ["cannot decorrelate a subquery that reads a value drawn by a volatile function", " on a stream: "];

/// What came of one seed.
#[derive(Debug)]
pub enum Verdict {
    /// All answers were the same, with this many rows.
    Agreed(usize),
    /// SQLite refused the query with this message, so there is nothing to compare with.
    Skipped(String),
    /// We refused the query, as `docs/planner.md` or `docs/streams.md` says that we do.
    Refused,
    /// We failed, fell back to stock planning or gave other rows.
    Disagreed(Finding),
}

/// A disagreement, made as small as it would go. It displays all that is needed to repeat it.
#[derive(Debug)]
pub struct Finding {
    seed: u64,
    tables: String,
    query: String,
    setup: Setup,
    mismatch: Answers,
}

#[derive(Debug)]
struct Answers {
    expected: Rows,
    actual: Answer,
}

impl Answers {
    fn differ(&self) -> bool {
        self.actual.as_ref() != Ok(&self.expected)
    }

    /// Shrinking must not slip from one fault to another. Names and numbers in a message may change, though.
    fn is_like(&self, other: &Self) -> bool {
        let gist = |message: &str| message.chars().filter(|c| c.is_alphabetic()).take(30).collect::<String>();
        match (&self.actual, &other.actual) {
            (Ok(_), Ok(_)) => true,
            (Err(a), Err(b)) => gist(a) == gist(b),
            _ => false,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed: {}\n{}", self.seed, self.tables)?;
        writeln!(f, "query: {}\n{:?}\nSQLite: {:?}", self.query, self.setup, self.mismatch.expected)?;
        match &self.mismatch.actual {
            Ok(rows) => writeln!(f, "Vaterite: {rows:?}"),
            Err(message) => writeln!(f, "Vaterite failed: {message}"),
        }
    }
}

/// Random rows, in Vaterite and in SQLite.
trait Contest {
    fn new(rng: &mut Rng) -> Self
    where
        Self: Sized;

    /// The rows, and the settings.
    fn describe(&self) -> String;

    fn answers(&mut self, query: &Sql, order: Order, setup: &Setup) -> rusqlite::Result<Answers>;
}

/// Checks one seed after another.
pub struct Fuzzer {
    load: fn(&mut Rng) -> Box<dyn Contest>,
    /// The tables of the last seed, with their own seed.
    loaded: Option<(u64, Box<dyn Contest>)>,
}

impl Fuzzer {
    /// Runs batch queries.
    pub fn of_tables() -> Self {
        Self { load: |rng| Box::new(Engines::new(rng)), loaded: None }
    }

    /// Makes streams of some of the tables, and compares what the changes add up to after each batch.
    pub fn of_streams() -> Self {
        Self { load: |rng| Box::new(Streams::new(rng)), loaded: None }
    }

    /// Runs the query of `seed` with the standard planner, and with a random one.
    pub fn check(&mut self, seed: u64) -> Verdict {
        let database = seed / SEEDS_PER_DATABASE;
        self.loaded.take_if(|(loaded, _)| *loaded != database);
        let (_, engines) = self.loaded.get_or_insert_with(|| (database, (self.load)(&mut Rng::with_seed(!database))));
        let mut rng = Rng::with_seed(seed);
        let ((query, order), mut rows) = (Generator::new(rng.fork()).statement(), None);
        for setup in [Setup::default(), Setup::random(&mut rng)] {
            match engines.answers(&query, order, &setup) {
                Ok(answers) if !answers.differ() => rows = Some(answers.expected.len()),
                Ok(Answers { actual: Err(message), .. }) if STATED_LIMITS.iter().any(|it| message.contains(it)) => {
                    break;
                }
                Ok(mismatch) => return Verdict::Disagreed(shrink(&mut **engines, seed, query, order, setup, mismatch)),
                Err(refusal) => return Verdict::Skipped(refusal.to_string()),
            }
        }
        rows.map_or(Verdict::Refused, Verdict::Agreed)
    }
}

fn shrink(
    engines: &mut dyn Contest,
    seed: u64,
    mut query: Sql,
    order: Order,
    mut setup: Setup,
    mut mismatch: Answers,
) -> Finding {
    let mut still_fails = |query: &Sql, setup: &Setup| {
        let found = engines.answers(query, order, setup).ok().filter(Answers::differ);
        found.filter(|found| found.is_like(&mismatch)).map(|found| mismatch = found).is_some()
    };
    let (mut variants, mut position, mut failures) = (query.variants(), 0, 0);
    for _ in 0..SHRINKING_ATTEMPTS {
        if failures >= variants.len() {
            break;
        }
        position %= variants.len();
        if still_fails(&variants[position], &setup) {
            query = variants.swap_remove(position);
            (variants, failures) = (query.variants(), 0);
        } else {
            (position, failures) = (position + 1, failures + 1);
        }
    }
    for position in (0..setup.rules_off.len()).rev() {
        let rule = setup.rules_off.remove(position);
        if !still_fails(&query, &setup) {
            setup.rules_off.insert(position, rule);
        }
    }
    Finding { seed, tables: engines.describe(), query: query.text(Dialect::Vaterite), setup, mismatch }
}
