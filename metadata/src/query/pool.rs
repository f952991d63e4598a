//! Emptied memos, which spare a new query its allocations, and the reading of nodes that an earlier one has read.

use parking_lot::Mutex;
use vaterite_algebra::PlanId;

use super::memo::State;
use crate::Host;

/// More queries than this are seldom open at once.
const MOST_MEMOS: usize = 16;

pub(crate) struct Pool<H: Host>(Mutex<Vec<State<H>>>);

impl<H: Host> Pool<H> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// One that has read the graph with this `identity`, or else the one that was used last.
    #[inline]
    pub(super) fn take(&self, identity: Option<PlanId>) -> Option<State<H>> {
        let mut idle = self.0.lock();
        let last = idle.len().checked_sub(1)?;
        let position = idle.iter_mut().rposition(|state| state.graph.get_mut().identity == identity);
        Some(idle.swap_remove(position.unwrap_or(last)))
    }

    #[inline]
    pub(super) fn put(&self, state: State<H>) {
        let mut idle = self.0.lock();
        if idle.len() < MOST_MEMOS {
            idle.push(state);
        }
    }
}
