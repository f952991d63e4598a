//! A growable array with a layout that generated code can read.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::cell::Cell;

/// A type whose value with all bits zero is valid.
///
/// # Safety
///
/// That must be so, and the type must have a size.
pub(crate) unsafe trait Zeroable: Copy {}

// SAFETY: any bits are a number.
unsafe impl Zeroable for u32 {}
// SAFETY: likewise.
unsafe impl Zeroable for f64 {}

/// Items are copied in and out and never borrowed, so the array may move while it is shared.
/// It never shrinks, so an index that was valid stays valid.
#[repr(C)]
pub(crate) struct Array<T: Zeroable> {
    pub(crate) items: Cell<*mut T>,
    pub(crate) len: Cell<usize>,
}

impl<T: Zeroable> Array<T> {
    pub(crate) fn new() -> Self {
        Self { items: Cell::new(std::ptr::dangling_mut()), len: Cell::new(0) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.get()
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<T> {
        // SAFETY: all `len` items are initialized, and no reference to any of them exists.
        (index < self.len()).then(|| unsafe { self.items.get().add(index).read() })
    }

    /// Does nothing past the end.
    #[inline]
    pub(crate) fn set(&self, index: usize, item: T) {
        if index < self.len() {
            // SAFETY: the index is within the allocation, and no reference to the item exists.
            unsafe { self.items.get().add(index).write(item) }
        }
    }

    /// Appends zeros until there are at least `len` items.
    #[inline]
    pub(crate) fn grow(&self, len: usize) {
        if len > self.len() {
            self.reallocate(len.next_power_of_two().max(64));
        }
    }

    /// The system maps zeroed pages only once they are touched, so a few items far apart cost little.
    #[cold]
    fn reallocate(&self, len: usize) {
        let layout = Layout::array::<T>(len).expect("the indexes have 32 bits");
        // SAFETY: `len` and the size of an item are not zero.
        let items = unsafe { alloc_zeroed(layout) }.cast::<T>();
        if items.is_null() {
            handle_alloc_error(layout);
        }
        let old = Self { items: self.items.replace(items).into(), len: self.len.replace(len).into() };
        // SAFETY: the two allocations are apart, and the new one is the longer.
        unsafe { items.copy_from_nonoverlapping(old.items.get(), old.len()) }
    }
}

impl<T: Zeroable> Drop for Array<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the array is empty, or owns `len` items from the global allocator.
        drop(unsafe { Vec::from_raw_parts(self.items.get(), self.len(), self.len()) });
    }
}
