//! Append-only storage in which equal items are stored once.

use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::HashTable;
use once_cell::race::OnceBox;
use parking_lot::Mutex;

/// So many items, which is all of them for most plans, are found without locating a bucket.
const HEAD: usize = 2048;

/// Reading takes no lock, and references stay valid while items are added.
pub(crate) struct Arena<T> {
    head: Box<[OnceBox<T>; HEAD]>,
    tail: boxcar::Vec<T>,
    /// Every index below this is filled.
    len: AtomicUsize,
    /// Held while an item is added.
    index: Mutex<HashTable<(u64, u32)>>,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        let head = Box::new([const { OnceBox::new() }; HEAD]);
        Self { head, tail: boxcar::Vec::new(), len: AtomicUsize::new(0), index: Mutex::default() }
    }
}

impl<T> Arena<T> {
    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        match self.head.get(index) {
            Some(cell) => cell.get(),
            None => self.get_from_tail(index),
        }
    }

    #[cold]
    #[inline(never)]
    fn get_from_tail(&self, index: usize) -> Option<&T> {
        self.tail.get(index - HEAD)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    /// Adds an item that `intern` will never find. `make` gets its index, and may not add to this arena.
    pub(crate) fn push(&self, make: impl FnOnce(u32) -> T) -> u32 {
        let _adding = self.index.lock();
        self.append(make)
    }

    fn append(&self, make: impl FnOnce(u32) -> T) -> u32 {
        let index = self.len();
        let item = make(index as u32);
        match self.head.get(index) {
            Some(cell) => _ = cell.set(Box::new(item)),
            None => _ = self.tail.push(item),
        }
        self.len.store(index + 1, Ordering::Release);
        index as u32
    }

    pub(crate) fn find(&self, hash: u64, is_same: impl Fn(&T) -> bool) -> Option<u32> {
        self.find_in(&self.index.lock(), hash, is_same)
    }

    fn find_in(&self, table: &HashTable<(u64, u32)>, hash: u64, is_same: impl Fn(&T) -> bool) -> Option<u32> {
        let found = table.find(hash, |&(other, index)| other == hash && self.get(index as usize).is_some_and(&is_same));
        found.map(|&(_, index)| index)
    }

    /// `make` runs under the lock, so it may read this arena but not add to it.
    pub(crate) fn intern(&self, hash: u64, is_same: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> u32 {
        let mut table = self.index.lock();
        self.find_in(&table, hash, is_same).unwrap_or_else(|| {
            let index = self.append(|_| make());
            table.insert_unique(hash, (hash, index), |&(hash, _)| hash);
            index
        })
    }
}
