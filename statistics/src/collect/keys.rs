//! Finding the sets of columns that are unique. The sample proposes, and the whole table decides.

use hashbrown::HashSet;

use super::combinations::{self, MOST_HASHES, Slice};
use super::profile::Profile;
use super::scan::Scanner;
use crate::Result;
use crate::hashing::{self, Family, NULL};

/// A sketched count is within four standard errors of the truth.
const SKETCH_TOLERANCE: f64 = 0.967;
/// Wider keys are rare, and the sets to try grow as a power of the width.
const WIDEST_KEY: usize = 3;
/// Keys are usually among a table's first columns.
const MOST_KEY_PARTS: usize = 32;
/// Of each width, the sets that are tried on the table, and the composite keys that are kept.
const MOST_CANDIDATES: usize = 64;
const MOST_COMPOSITE_KEYS: usize = 6;
/// A slice of this many hashes refutes nearly every false key, and all candidates fit into one pass.
const SCREENED_HASHES: u64 = MOST_HASHES / MOST_CANDIDATES as u64;

/// The sets of columns, each ascending, that hold no combination twice.
#[derive(Default)]
pub(super) struct Keys {
    /// Those that a constraint names.
    pub(super) named: Vec<Vec<usize>>,
    /// Those that were found. They hold no NULL either.
    pub(super) likely: Vec<Vec<usize>>,
}

impl Keys {
    pub(super) fn all(&self) -> impl Iterator<Item = &Vec<usize>> {
        self.named.iter().chain(self.likely.iter().filter(|key| !self.named.contains(key)))
    }
}

pub(super) fn ascending(columns: &[usize]) -> Vec<usize> {
    let mut columns = columns.to_vec();
    columns.sort_unstable();
    columns
}

/// `referred` has the columns of `table` that declared foreign keys refer to, which need not be unique.
pub(super) async fn find(scanner: &Scanner, table: &Profile, referred: Vec<Vec<usize>>) -> Result<Keys> {
    use vaterite_algebra::Enforcement::Enforced;
    let declared = |keep: fn(&vaterite_algebra::TableKey) -> bool| {
        table.table.keys.iter().filter(move |key| keep(key)).map(|key| ascending(&key.columns))
    };
    // Enforced keys have been checked.
    let mut keys = Keys { named: declared(|key| key.enforcement == Enforced).collect(), likely: Vec::new() };
    let mut doubtful: Vec<_> = declared(|_| true).chain(referred).filter(|set| !keys.named.contains(set)).collect();
    doubtful.sort_unstable();
    doubtful.dedup();
    keys.named.extend(unique(scanner, table, doubtful, Slice::first(table.rows, MOST_HASHES)).await?);
    // In a single row, everything is unique.
    if table.rows < 2 {
        return Ok(keys);
    }

    let is_filled = |column: usize| table.columns[column].measures.nulls == 0;
    let is_key_part = |column: usize| is_filled(column) && !matches!(table.family(column), Family::Only(_));
    let hashes = |column| Ok(if is_filled(column) { table.sample.hashes(&[column])? } else { Vec::new() });
    let hashes = (0..table.columns.len()).map(hashes).collect::<Result<Vec<_>>>()?;
    for width in 1..=WIDEST_KEY {
        // Three columns are often unique by accident, so they are the last resort.
        if width == WIDEST_KEY && keys.all().next().is_some() {
            break;
        }
        let parts: Vec<usize> = match width {
            1 => (0..table.columns.len()).filter(|&it| is_filled(it)).collect(),
            _ => (0..table.columns.len()).filter(|&it| is_key_part(it)).take(MOST_KEY_PARTS).collect(),
        };
        let candidates = candidates(table, &keys, subsets(&parts, width), &hashes);
        let screen = Slice::first(table.rows, SCREENED_HASHES);
        let mut found = unique(scanner, table, candidates, screen).await?;
        if width > 1 {
            found.truncate(MOST_COMPOSITE_KEYS);
        }
        if !screen.is_everything() {
            found = unique(scanner, table, found, Slice::first(table.rows, MOST_HASHES)).await?;
        }
        keys.likely.extend(found);
    }
    Ok(keys)
}

/// The sets that may be minimal keys, the most likely first.
fn candidates(table: &Profile, known: &Keys, mut sets: Vec<Vec<usize>>, hashes: &[Vec<u64>]) -> Vec<Vec<usize>> {
    let combinations = |set: &[usize]| set.iter().map(|&column| table.distinct(column) as f64).product::<f64>();
    let is_minimal = |set: &[usize]| !known.all().any(|key| key.iter().all(|column| set.contains(column)));
    sets.retain(|set| combinations(set) >= SKETCH_TOLERANCE * table.rows as f64 && is_minimal(set));
    // The fewer combinations a set could have, the less likely it is unique by accident.
    sets.sort_by(|a, b| combinations(a).total_cmp(&combinations(b)));
    let mut seen = HashSet::new();
    let is_unique_in_sample = |set: &Vec<usize>| {
        seen.clear();
        hashing::combined(set.iter().map(|&column| &hashes[column])).into_iter().all(|it| it != NULL && seen.insert(it))
    };
    sets.into_iter().filter(is_unique_in_sample).take(MOST_CANDIDATES).collect()
}

fn subsets(columns: &[usize], size: usize) -> Vec<Vec<usize>> {
    let Some(rest) = size.checked_sub(1) else { return vec![Vec::new()] };
    let starting_at =
        |at: usize| subsets(&columns[at + 1..], rest).into_iter().map(move |tail| [vec![columns[at]], tail].concat());
    (0..columns.len()).flat_map(starting_at).collect()
}

/// Those of `sets` that have no duplicate in `slice`.
async fn unique(scanner: &Scanner, table: &Profile, sets: Vec<Vec<usize>>, slice: Slice) -> Result<Vec<Vec<usize>>> {
    let counts = combinations::count(scanner, table, &sets, slice).await?;
    Ok(sets.into_iter().zip(counts).filter(|(_, count)| count.repeated.is_empty()).map(|(set, _)| set).collect())
}
