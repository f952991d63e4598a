//! DataFusion copies, prints and drops its trees by plain recursion, so the stack is made to fit them beforehand.

use std::future::poll_fn;

/// What DataFusion's deepest recursion takes for a level of a plan or an expression.
const BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };
const BYTES_FOR_ANY_STATEMENT: usize = 512 << 10;
/// Enough for any statement within the limits, and to drop one that is past them. Pages that are not used cost nothing.
const MOST_BYTES: usize = 256 << 20;

/// An amount of stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackSize(usize);

impl StackSize {
    /// Enough for a tree of so many levels.
    pub fn for_levels(levels: usize) -> Self {
        Self(levels.saturating_mul(BYTES_PER_LEVEL).saturating_add(BYTES_FOR_ANY_STATEMENT).min(MOST_BYTES))
    }

    /// Runs `work` here if the stack has this much left, and else in a fresh segment.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // Some more, so that an inner call for the same size needs no further segment.
        stacker::maybe_grow(self.0, self.0 + (4 << 20), work)
    }

    /// Keeps a value that is used, and dropped, only with this much stack.
    pub(crate) fn hold<T>(self, value: T) -> Held<T> {
        Held { size: self, value: Some(value) }
    }

    /// Polls `work` with this much stack.
    pub fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        let mut work = self.hold(Box::pin(work));
        poll_fn(move |context| work.with(|work| work.as_mut().poll(context)))
    }
}

pub(crate) struct Held<T> {
    size: StackSize,
    value: Option<T>,
}

impl<T> Held<T> {
    pub(crate) fn with<R>(&mut self, work: impl FnOnce(&mut T) -> R) -> R {
        self.size.run(|| work(self.value.as_mut().expect("it is there until the drop")))
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        self.size.run(|| self.value = None);
    }
}
