//! Random queries on tiny tables, whose answers are compared with SQLite's.
//!
//! | File | Job |
//! |---|---|
//! | `tables` | The schema, and random rows for it |
//! | `queries`, `exprs` | Random queries that have one right answer in both dialects |
//! | `dialects` | Those parts of them that SQLite needs spelled otherwise |
//! | `sql` | Their text, as a tree that knows its simpler forms |
//! | `setup` | Planners with rules switched off, other costs and other budgets |
//! | `engines` | Running a query on both sides |
//!
//! A seed decides the tables, the query and the planner of a second run.

mod dialects;
mod engines;
mod exprs;
mod queries;
mod setup;
mod sql;
mod tables;

use std::fmt;

use fastrand::Rng;

use self::engines::{Answer, Engines, Rows};
use self::queries::{Generator, Order};
use self::setup::Setup;
use self::sql::{Dialect, Sql};

/// Neighbouring seeds share their tables, which take longer to make than a query takes to run.
const SEEDS_PER_DATABASE: u64 = 10;

/// How many simpler queries are tried for one finding.
const SHRINKING_ATTEMPTS: usize = 300;

/// The one limit of decorrelation that the generator does not steer clear of.
const STATED_LIMIT: &str = "cannot decorrelate a subquery that reads a value drawn by a volatile function";

/// What came of one seed.
#[derive(Debug)]
pub enum Verdict {
    /// All answers were the same, with this many rows.
    Agreed(usize),
    /// SQLite refused the query with this message, so there is nothing to compare with.
    Skipped(String),
    /// We refused to decorrelate the query, as `docs/planner.md` says that we do.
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
    mismatch: Mismatch,
}

#[derive(Debug)]
struct Mismatch {
    expected: Rows,
    actual: Answer,
}

impl Mismatch {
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

/// Checks one seed after another.
#[derive(Default)]
pub struct Fuzzer {
    /// The tables of the last seed, with their own seed.
    loaded: Option<(u64, Engines)>,
}

impl Fuzzer {
    /// Runs the query of `seed` with the standard planner, and with a random one.
    pub fn check(&mut self, seed: u64) -> Verdict {
        let database = seed / SEEDS_PER_DATABASE;
        self.loaded.take_if(|(loaded, _)| *loaded != database);
        let (_, engines) = self.loaded.get_or_insert_with(|| (database, Engines::new(&mut Rng::with_seed(!database))));
        let mut rng = Rng::with_seed(seed);
        let (query, order) = Generator::new(rng.fork()).statement();
        for setup in [Setup::default(), Setup::random(&mut rng)] {
            match compare(engines, &query, order, &setup) {
                Ok(None) => {}
                Ok(Some(Mismatch { actual: Err(message), .. })) if message == STATED_LIMIT => return Verdict::Refused,
                Ok(Some(mismatch)) => {
                    return Verdict::Disagreed(shrink(engines, seed, query, order, setup, mismatch));
                }
                Err(refusal) => return Verdict::Skipped(refusal.to_string()),
            }
        }
        Verdict::Agreed(engines.sqlite(&query.text(Dialect::Sqlite)).map_or(0, |rows| rows.len()))
    }
}

fn compare(engines: &mut Engines, query: &Sql, order: Order, setup: &Setup) -> rusqlite::Result<Option<Mismatch>> {
    let mut expected = engines.sqlite(&query.text(Dialect::Sqlite))?;
    let mut actual = engines.vaterite(&query.text(Dialect::Vaterite), setup);
    if order == Order::Any {
        expected.sort();
        actual.iter_mut().for_each(|rows| rows.sort());
    }
    Ok((actual.as_ref() != Ok(&expected)).then_some(Mismatch { expected, actual }))
}

fn shrink(
    engines: &mut Engines,
    seed: u64,
    mut query: Sql,
    order: Order,
    mut setup: Setup,
    mut mismatch: Mismatch,
) -> Finding {
    let mut still_fails = |query: &Sql, setup: &Setup| {
        let found = compare(engines, query, order, setup).ok().flatten();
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
