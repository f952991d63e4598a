//! The rows that one side of a join keeps.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use smallvec::SmallVec;

use crate::state::{Bytes, heap_bytes};

pub(super) type RowId = u32;

/// A number before this round, and after it. Between rounds the two are equal.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub(super) before: i64,
    pub(super) after: i64,
}

/// All copies of one row.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) row: Bytes,
    /// It has none if a NULL in its key rules out any match.
    pub(super) key: Option<Bytes>,
    /// Its position among the rows of its key.
    place: usize,
    pub(super) copies: Count,
    /// The rows of the other side that it matches.
    pub(super) matches: Count,
    /// Whether this round has a change for it.
    pub(super) is_changed: bool,
    /// The clock of the last round that had one.
    pub(super) touched: i64,
}

#[derive(Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    free: Vec<RowId>,
    by_row: HashTable<RowId>,
    by_key: HashMap<Bytes, SmallVec<[RowId; 4]>>,
    hasher: RandomState,
    heap: usize,
}

impl Entry {
    fn weight(&self) -> usize {
        heap_bytes(&self.row) + self.key.as_deref().map_or(0, |key| size_of::<RowId>() + 2 * heap_bytes(key))
    }
}

impl Table {
    /// The entry of `row`, and whether it is new.
    pub(super) fn entry(&mut self, row: &[u8], key: Option<&[u8]>) -> (RowId, bool) {
        let hash = self.hasher.hash_one(row);
        if let Some(&id) = self.by_row.find(hash, |&id| *self.entries[id as usize].row == *row) {
            return (id, false);
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() as RowId - 1
        });
        let place = key.map_or(0, |key| {
            let rows = self.by_key.entry(key.into()).or_default();
            rows.push(id);
            rows.len() - 1
        });
        self[id] = Entry { row: row.into(), key: key.map(Into::into), place, ..Entry::default() };
        self.heap += self[id].weight();
        self.by_row.insert_unique(hash, id, |&id| self.hasher.hash_one(&*self.entries[id as usize].row));
        (id, true)
    }

    pub(super) fn with_key(&self, key: Option<&Bytes>) -> &[RowId] {
        key.and_then(|key| self.by_key.get(key)).map_or(&[], |rows| rows)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = RowId> {
        self.by_row.iter().copied()
    }

    pub(super) fn remove(&mut self, id: RowId) {
        let entry = std::mem::take(&mut self[id]);
        self.heap -= entry.weight();
        self.free.push(id);
        if let Ok(found) = self.by_row.find_entry(self.hasher.hash_one(&*entry.row), |&known| known == id) {
            found.remove();
        }
        let Some((key, rows)) = entry.key.and_then(|key| self.by_key.get_mut(&key).map(|rows| (key, rows))) else {
            return;
        };
        rows.swap_remove(entry.place);
        match rows.get(entry.place) {
            Some(&moved) => self.entries[moved as usize].place = entry.place,
            None if rows.is_empty() => _ = self.by_key.remove(&key),
            None => {}
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>()
            + self.free.capacity() * size_of::<RowId>()
            + self.by_row.allocation_size()
            + self.by_key.allocation_size()
            + self.heap
    }
}

impl Index<RowId> for Table {
    type Output = Entry;

    fn index(&self, id: RowId) -> &Entry {
        &self.entries[id as usize]
    }
}

impl IndexMut<RowId> for Table {
    fn index_mut(&mut self, id: RowId) -> &mut Entry {
        &mut self.entries[id as usize]
    }
}
