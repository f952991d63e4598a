//! Adding to each sample the rows that other stored rows refer to, children before parents.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use parking_lot::Mutex;

use super::profile::Profile;
use super::references::Edge;
use super::rows::Rows;
use super::scan::{Chunk, Scanner, Visitor};
use crate::Result;
use crate::hashing::NULL;
use crate::record::Link;

/// A table stores at most this many times its sample, enough for a dimension that twenty references lead to.
const MOST_GROWTH: u64 = 24;
/// Nor does it grow by more than this for each sampled row, uncompressed: 59 MiB by default.
const MOST_BYTES_PER_SAMPLED_ROW: u64 = 2048;

/// A table with a skewed key is stored whole up to this size for each sampled row, uncompressed: 29 MiB by default.
const WHOLE_BYTES_PER_SAMPLED_ROW: u64 = 1024;
/// All such tables together may be as large as this many of the largest.
const MOST_WHOLE_TABLES: u64 = 3;

/// What is stored of a table.
pub(super) struct Synopsis {
    pub(super) rows: Rows,
    /// The links along which all partners of `rows` are stored.
    pub(super) links: Vec<Link>,
}

/// A synopsis for each table. Of `edges`, the earlier ones are served first.
pub(super) async fn gather(scanner: &Scanner, tables: &[Profile], edges: &[Edge]) -> Result<Vec<Synopsis>> {
    let mut synopses: Vec<_> =
        tables.iter().map(|it| Synopsis { rows: it.sample.clone(), links: Vec::new() }).collect();
    let mut is_whole: Vec<bool> = tables.iter().map(Profile::is_sampled_whole).collect();
    for index in small_and_skewed(tables, edges) {
        synopses[index].rows = fetch(scanner, &tables[index], None).await?;
        is_whole[index] = true;
    }
    let edges = acyclic(&is_whole, edges);
    let mut waiting: Vec<usize> = (0..tables.len()).collect();
    while let Some(next) = waiting
        .iter()
        .position(|&table| !edges.iter().any(|edge| edge.parent == table && waiting.contains(&edge.child)))
    {
        let parent = waiting.remove(next);
        let table = &tables[parent];
        let budget = budget(&tables[parent]);
        let mut wanted: BTreeMap<Vec<usize>, HashSet<u64>> = BTreeMap::new();
        let mut count = 0;
        for edge in edges.iter().filter(|edge| edge.parent == parent) {
            let known = wanted.get(&edge.link.parent_columns);
            let hashes = synopses[edge.child].rows.hashes(&edge.link.columns)?.into_iter();
            let new: HashSet<u64> =
                hashes.filter(|it| *it != NULL && !known.is_some_and(|set| set.contains(it))).collect();
            // A link is stored whole or not at all: the partners that fit would be no fair sample.
            if (count + new.len() as u64).min(table.rows) <= budget {
                count += new.len() as u64;
                wanted.entry(edge.link.parent_columns.clone()).or_default().extend(new);
                synopses[edge.child].links.push(edge.link.clone());
            }
        }
        if count > 0 {
            // The rest costs little more, and then a join on any key finds its partners.
            let wanted = (count * 2 < table.rows || table.rows > budget).then_some(wanted);
            synopses[parent].rows = fetch(scanner, table, wanted).await?;
        }
    }
    Ok(synopses)
}

/// The tables to store whole, the smallest first. On a skewed key a few rows decide a join, and a sample may miss them.
fn small_and_skewed(tables: &[Profile], edges: &[Edge]) -> Vec<usize> {
    let most_bytes = |table: &Profile| table.sample.len() as u64 * WHOLE_BYTES_PER_SAMPLED_ROW;
    // A link that outgrows its parent's budget would be dropped.
    let fits_parent = |edge: &Edge| {
        let child = &tables[edge.child];
        let keys = edge.link.columns.iter().fold(1, |keys: u64, &column| keys.saturating_mul(child.distinct(column)));
        keys.min(child.rows).min(tables[edge.parent].rows) <= budget(&tables[edge.parent])
    };
    let is_wanted = |&index: &usize| {
        let table = &tables[index];
        !table.is_sampled_whole()
            && table.bytes() <= most_bytes(table)
            && u32::try_from(table.rows).is_ok()
            && table.skewed_keys().next().is_some()
            && edges.iter().filter(|edge| edge.child == index).all(fits_parent)
    };
    let mut chosen: Vec<usize> = (0..tables.len()).filter(is_wanted).collect();
    chosen.sort_by_key(|&index| tables[index].bytes());
    let mut total = 0;
    chosen.retain(|&index| {
        total += tables[index].bytes();
        total <= MOST_WHOLE_TABLES * most_bytes(&tables[index])
    });
    chosen
}

/// The rows that may be added to a table's sample.
fn budget(table: &Profile) -> u64 {
    let sampled = table.sample.len() as u64;
    let width = table.bytes().div_ceil(table.rows.max(1)).max(1);
    (sampled * MOST_GROWTH).min(sampled * MOST_BYTES_PER_SAMPLED_ROW / width).min(u64::from(u32::MAX) - sampled)
}

/// The edges to parents that are not stored whole, without those that would close a cycle.
fn acyclic<'a>(is_whole: &[bool], edges: &'a [Edge]) -> Vec<&'a Edge> {
    let mut kept: Vec<&Edge> = Vec::new();
    for edge in edges.iter().filter(|edge| !is_whole[edge.parent]) {
        let mut reached = vec![false; is_whole.len()];
        let mut open = vec![edge.parent];
        while let Some(table) = open.pop() {
            if !std::mem::replace(&mut reached[table], true) {
                open.extend(kept.iter().filter(|other| other.child == table).map(|other| other.parent));
            }
        }
        if !reached[edge.child] {
            kept.push(edge);
        }
    }
    kept
}

struct Fetch {
    width: usize,
    /// The hashes of each key, or `None` for all rows.
    wanted: Option<BTreeMap<Vec<usize>, HashSet<u64>>>,
    sampled: HashSet<u64>,
    found: Mutex<Vec<Rows>>,
}

impl Visitor for Fetch {
    fn columns(&self) -> Vec<usize> {
        (0..self.width).collect()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        let mut is_wanted = vec![self.wanted.is_none(); chunk.batch.num_rows()];
        for (key, wanted) in self.wanted.iter().flatten() {
            is_wanted.iter_mut().zip(chunk.hashes(key)?).for_each(|(it, hash)| *it |= wanted.contains(&hash));
        }
        let is_new = |offset: u32| !self.sampled.contains(&(chunk.first + u64::from(offset)));
        let offsets = (0u32..).zip(is_wanted).filter(|&(offset, is_wanted)| is_wanted && is_new(offset));
        let rows = Rows::pick(chunk, offsets.map(|(offset, _)| offset).collect())?;
        if rows.len() > 0 {
            self.found.lock().push(rows);
        }
        Ok(())
    }
}

/// The sample, then the other rows that are wanted in the order of the table, in which they compress best.
async fn fetch(scanner: &Scanner, table: &Profile, wanted: Option<BTreeMap<Vec<usize>, HashSet<u64>>>) -> Result<Rows> {
    let sampled = table.sample.numbers.iter().copied().collect();
    let pass = Fetch { width: table.columns.len(), wanted, sampled, found: Mutex::default() };
    let mut parts = scanner.scan(&table.source, pass).await?.found.into_inner();
    parts.sort_unstable_by_key(|part| part.numbers.first().copied());
    parts.insert(0, table.sample.clone());
    Rows::concat(&parts)
}
