//! Counting the distinct combinations of columns by sorting their hashes.
//!
//! Memory is bounded by looking at one slice of the hashes at a time. Equal values fall into the same slice, so a
//! slice shows its own duplicates exactly, and is a fair sample of the rest.

use parking_lot::Mutex;

use super::profile::Profile;
use super::scan::{Chunk, Scanner, Visitor, on_all_cores, spawn};
use crate::Result;
use crate::hashing::{self, NULL};

/// The hashes that one pass holds: 128 MiB.
pub(super) const MOST_HASHES: u64 = 1 << 24;

/// One of several equal parts of all hashes.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    index: u64,
    count: u64,
}

/// What was seen of a set of columns, without the rows that hold a NULL in it.
pub(super) struct Count {
    /// Scaled up from the slice to the table.
    pub(super) distinct: u64,
    /// The ascending hashes, or the first few, that occur more than once.
    pub(super) repeated: Vec<u64>,
}

/// Enough that they are not all collisions.
const MOST_REPEATED: usize = 16;

impl Slice {
    /// The first of the slices that cut `rows` hashes into parts of about `size`.
    pub(super) fn first(rows: u64, size: u64) -> Self {
        Self { index: 0, count: rows.div_ceil(size).max(1) }
    }

    /// All of them.
    pub(super) fn all(rows: u64, size: u64) -> impl Iterator<Item = Self> {
        let count = Self::first(rows, size).count;
        (0..count).map(move |index| Self { index, count })
    }

    pub(super) fn is_everything(self) -> bool {
        self.count == 1
    }

    pub(super) fn contains(self, hash: u64) -> bool {
        hash != NULL && (u128::from(hash) * u128::from(self.count)) >> 64 == u128::from(self.index)
    }
}

struct Pass {
    slice: Slice,
    sets: Vec<(Vec<usize>, Mutex<Vec<u64>>)>,
}

impl Visitor for Pass {
    fn columns(&self) -> Vec<usize> {
        self.sets.iter().flat_map(|(columns, _)| columns).copied().collect()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        let mut columns = hashbrown::HashMap::new();
        for (set, found) in &self.sets {
            for &position in set {
                if !columns.contains_key(&position) {
                    columns.insert(position, hashing::of_column(chunk.column(position))?);
                }
            }
            let mut hashes = hashing::combined(set.iter().map(|position| &columns[position]));
            hashes.retain(|&hash| self.slice.contains(hash));
            found.lock().append(&mut hashes);
        }
        Ok(())
    }
}

/// A count for each of `sets`, in as few passes as memory allows.
pub(super) async fn count(scanner: &Scanner, table: &Profile, sets: &[Vec<usize>], slice: Slice) -> Result<Vec<Count>> {
    let hashes_per_set = table.rows.div_ceil(slice.count).max(1);
    let mut counts = Vec::with_capacity(sets.len());
    for sets in sets.chunks((MOST_HASHES / hashes_per_set).max(1) as usize) {
        let sets = sets.iter().map(|set| (set.clone(), Mutex::default())).collect();
        let pass = scanner.scan(&table.source, Pass { slice, sets }).await?;
        let rows = table.rows;
        let sorts =
            pass.sets.into_iter().map(|(_, found)| spawn(move || Ok(count_hashes(found.into_inner(), slice, rows))));
        counts.extend(on_all_cores(sorts.collect()).await?);
    }
    Ok(counts)
}

fn count_hashes(mut hashes: Vec<u64>, slice: Slice, rows: u64) -> Count {
    hashes.sort_unstable();
    let runs = || hashes.chunk_by(u64::eq);
    Count {
        distinct: (runs().count() as u64 * slice.count).min(rows),
        repeated: runs().filter(|run| run.len() > 1).map(|run| run[0]).take(MOST_REPEATED).collect(),
    }
}
