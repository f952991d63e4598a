//! Adding to each sample the rows that other stored rows refer to, children before parents.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use parking_lot::Mutex;

use super::profile::Profile;
use super::references::Edge;
use super::rows::Rows;
use crate::Result;
use crate::engine::scan::{Chunk, Scanner, Visitor};
use crate::hashing::NULL;
use crate::record::Link;

/// A table stores at most this many times its sample, enough for a dimension that twenty references lead to.
const MOST_GROWTH: u64 = 24;
/// Nor does it grow by more than this for each sampled row, uncompressed: 59 MiB by default.
const MOST_BYTES_PER_SAMPLED_ROW: u64 = 2048;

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
    let edges = acyclic(tables, edges);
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

/// The rows that may be added to a table's sample.
fn budget(table: &Profile) -> u64 {
    let bytes: u64 = table.columns.iter().map(|column| column.measures.bytes).sum();
    let sampled = table.sample.len() as u64;
    let width = bytes.div_ceil(table.rows.max(1)).max(1);
    (sampled * MOST_GROWTH).min(sampled * MOST_BYTES_PER_SAMPLED_ROW / width).min(u64::from(u32::MAX) - sampled)
}

/// The edges to parents that are not sampled whole, without those that would close a cycle.
fn acyclic<'a>(tables: &[Profile], edges: &'a [Edge]) -> Vec<&'a Edge> {
    let mut kept: Vec<&Edge> = Vec::new();
    for edge in edges.iter().filter(|edge| !tables[edge.parent].is_sampled_whole()) {
        let mut reached = vec![false; tables.len()];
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
