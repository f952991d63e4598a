//! Random queries on tiny tables, whose answers are compared with SQLite's.
//!
//! | File | Job |
//! |---|---|
//! | `tables` | The schema, and random rows for it |
//! | `queries`, `exprs` | Random queries that have one right answer in both dialects |
//! | `dialects` | Those parts of them that SQLite needs spelled otherwise |
//! | `sql` | Their text, as a tree that knows its simpler forms |
//! | `engines` | Running a query on both sides |
//!
//! A seed decides the tables, the query and the rules that are switched off for a second run.

mod dialects;
mod engines;
mod exprs;
mod queries;
mod sql;
mod tables;

use std::fmt;

use fastrand::Rng;
use vaterite_planner::Planner;

use self::engines::{Answer, Engines, Rows};
use self::queries::{Generator, Order};
use self::sql::{Dialect, Sql};

/// Neighbouring seeds share their tables, which take longer to make than a query takes to run.
const SEEDS_PER_DATABASE: u64 = 10;

/// How many simpler queries are tried for one finding.
const SHRINKING_ATTEMPTS: usize = 300;

/// Without this pass, a correlated subquery cannot run at all.
const REQUIRED_PASS: &str = "Decorrelate";

/// What came of one seed.
#[derive(Debug)]
pub enum Verdict {
    /// All answers were the same, with this many rows.
    Agreed(usize),
    /// SQLite refused the query with this message, so there is nothing to compare with.
    Skipped(String),
    /// We failed, fell back to stock planning or gave other rows.
    Disagreed(Finding),
}

/// A disagreement, made as small as it would go. It displays all that is needed to repeat it.
#[derive(Debug)]
pub struct Finding {
    seed: u64,
    tables: String,
    query: String,
    rules_off: Vec<String>,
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
        writeln!(f, "query: {}\nrules off: {:?}\nSQLite: {:?}", self.query, self.rules_off, self.mismatch.expected)?;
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
    /// Runs the query of `seed` with all rules, and with a random subset of them.
    pub fn check(&mut self, seed: u64) -> Verdict {
        let database = seed / SEEDS_PER_DATABASE;
        self.loaded.take_if(|(loaded, _)| *loaded != database);
        let (_, engines) = self.loaded.get_or_insert_with(|| (database, Engines::new(&mut Rng::with_seed(!database))));
        let mut rng = Rng::with_seed(seed);
        let (query, order) = Generator::new(rng.fork()).statement();
        for rules_off in [Vec::new(), some_rules(&mut rng)] {
            match compare(engines, &query, order, &rules_off) {
                Ok(None) => {}
                Ok(Some(mismatch)) => {
                    return Verdict::Disagreed(shrink(engines, seed, query, order, rules_off, mismatch));
                }
                Err(refusal) => return Verdict::Skipped(refusal.to_string()),
            }
        }
        Verdict::Agreed(engines.sqlite(&query.text(Dialect::Sqlite)).map_or(0, |rows| rows.len()))
    }
}

fn some_rules(rng: &mut Rng) -> Vec<String> {
    let (planner, percent) = (Planner::new(), [10, 30, 60, 100][rng.usize(..4)]);
    let optional = planner.rule_names().into_iter().filter(|&name| name != REQUIRED_PASS);
    optional.filter(|_| rng.u32(..100) < percent).map(str::to_owned).collect()
}

fn compare(
    engines: &mut Engines,
    query: &Sql,
    order: Order,
    rules_off: &[String],
) -> rusqlite::Result<Option<Mismatch>> {
    let mut expected = engines.sqlite(&query.text(Dialect::Sqlite))?;
    let mut actual = engines.vaterite(&query.text(Dialect::Vaterite), rules_off);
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
    mut rules_off: Vec<String>,
    mut mismatch: Mismatch,
) -> Finding {
    let mut still_fails = |query: &Sql, rules_off: &[String]| {
        let found = compare(engines, query, order, rules_off).ok().flatten();
        found.filter(|found| found.is_like(&mismatch)).map(|found| mismatch = found).is_some()
    };
    let (mut variants, mut position, mut failures) = (query.variants(), 0, 0);
    for _ in 0..SHRINKING_ATTEMPTS {
        if failures >= variants.len() {
            break;
        }
        position %= variants.len();
        if still_fails(&variants[position], &rules_off) {
            query = variants.swap_remove(position);
            (variants, failures) = (query.variants(), 0);
        } else {
            (position, failures) = (position + 1, failures + 1);
        }
    }
    for position in (0..rules_off.len()).rev() {
        let rule = rules_off.remove(position);
        if !still_fails(&query, &rules_off) {
            rules_off.insert(position, rule);
        }
    }
    Finding { seed, tables: engines.describe(), query: query.text(Dialect::Vaterite), rules_off, mismatch }
}
