//! Append-only storage in which equal items are stored once.

use hashbrown::HashTable;
use parking_lot::Mutex;

/// Reading takes no lock, and references stay valid while items are added.
pub(crate) struct Arena<T> {
    items: boxcar::Vec<T>,
    index: Mutex<HashTable<(u64, u32)>>,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self { items: boxcar::Vec::new(), index: Mutex::default() }
    }
}

impl<T> Arena<T> {
    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        self.items.get(index)
    }

    /// Items are added under the lock, so every index below this is filled.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items.count()
    }

    /// Adds an item that `intern` will never find.
    pub(crate) fn push(&self, item: T) -> u32 {
        let _in_order = self.index.lock();
        self.items.push(item) as u32
    }

    pub(crate) fn find(&self, hash: u64, is_same: impl Fn(&T) -> bool) -> Option<u32> {
        self.find_in(&self.index.lock(), hash, is_same)
    }

    fn find_in(&self, table: &HashTable<(u64, u32)>, hash: u64, is_same: impl Fn(&T) -> bool) -> Option<u32> {
        let found = table.find(hash, |&(other, index)| other == hash && is_same(&self.items[index as usize]));
        found.map(|&(_, index)| index)
    }

    /// `make` runs under the lock, so it may read this arena but not add to it.
    pub(crate) fn intern(&self, hash: u64, is_same: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> u32 {
        let mut table = self.index.lock();
        self.find_in(&table, hash, is_same).unwrap_or_else(|| {
            let index = self.items.push(make()) as u32;
            table.insert_unique(hash, (hash, index), |&(hash, _)| hash);
            index
        })
    }
}
