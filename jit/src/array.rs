//! A growable array with a layout that generated code can read.

use std::cell::Cell;
use std::mem::ManuallyDrop;

/// Items are copied in and out and never borrowed, so the array may move while it is shared.
/// It never shrinks, so an index that was valid stays valid.
#[repr(C)]
pub(crate) struct Array<T: Copy> {
    pub(crate) items: Cell<*mut T>,
    pub(crate) len: Cell<usize>,
    capacity: Cell<usize>,
}

impl<T: Copy> Array<T> {
    pub(crate) fn new() -> Self {
        Self { items: Cell::new(std::ptr::dangling_mut()), len: Cell::new(0), capacity: Cell::new(0) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.get()
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<T> {
        // SAFETY: the first `len` items are initialized, and no reference to any of them exists.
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

    /// Appends copies of `fill` until there are at least `len` items.
    #[inline]
    pub(crate) fn grow(&self, len: usize, fill: T) {
        if len > self.len() {
            // If `resize` panics it has changed nothing, and the buffer stays ours.
            let mut items = self.as_vec();
            items.resize(len, fill);
            self.items.set(items.as_mut_ptr());
            self.len.set(items.len());
            self.capacity.set(items.capacity());
        }
    }

    fn as_vec(&self) -> ManuallyDrop<Vec<T>> {
        // SAFETY: the three parts are those of an empty vector, or were last taken from a vector in `grow`.
        ManuallyDrop::new(unsafe { Vec::from_raw_parts(self.items.get(), self.len(), self.capacity.get()) })
    }
}

impl<T: Copy> Drop for Array<T> {
    fn drop(&mut self) {
        drop(ManuallyDrop::into_inner(self.as_vec()));
    }
}
