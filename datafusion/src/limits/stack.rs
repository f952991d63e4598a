//! DataFusion copies, prints and drops its trees by plain recursion, so the stack is made to fit them beforehand.

use std::future::poll_fn;

/// What DataFusion's deepest recursion takes for a level of a plan or an expression.
const BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };
const BYTES_FOR_ANY_STATEMENT: usize = 512 << 10;
/// Enough for any statement within the limits, and to drop one that is past them. Pages that are not used cost nothing.
const MOST_BYTES: usize = 256 << 20;

/// An amount of stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Room(usize);

impl Room {
    pub(crate) fn for_levels(levels: usize) -> Self {
        Self(levels.saturating_mul(BYTES_PER_LEVEL).saturating_add(BYTES_FOR_ANY_STATEMENT).min(MOST_BYTES))
    }

    /// Runs `work` here if the stack has this much left, and else in a fresh segment.
    pub(crate) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // Some more, so that an inner call for the same room needs no further segment.
        stacker::maybe_grow(self.0, self.0 + (4 << 20), work)
    }

    /// Likewise, each time that `work` is polled, and when it is dropped.
    pub(crate) fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        let mut held = Held { room: self, work: Some(Box::pin(work)) };
        poll_fn(move |context| held.poll(context))
    }
}

struct Held<F> {
    room: Room,
    work: Option<std::pin::Pin<Box<F>>>,
}

impl<F: Future> Held<F> {
    fn poll(&mut self, context: &mut std::task::Context<'_>) -> std::task::Poll<F::Output> {
        self.room.run(|| {
            let polled = self.work.as_mut().expect("a future is not polled after its end").as_mut().poll(context);
            self.work.take_if(|_| polled.is_ready());
            polled
        })
    }
}

impl<F> Drop for Held<F> {
    fn drop(&mut self) {
        if let Some(unfinished) = self.work.take() {
            self.room.run(|| drop(unfinished));
        }
    }
}
