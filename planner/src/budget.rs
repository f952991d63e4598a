//! How far the cost-based steps go.

use std::time::Duration;

/// Limits on searching. By default they count work and not time, so that a plan does not depend on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Joins are ordered exhaustively, by DPhyp, if they form no more connected sets of relations than this.
    pub connected_sets: usize,
    /// Otherwise by linearized dynamic programming, if there are no more relations than this. At most 64 count.
    /// Otherwise greedily.
    pub linearized_relations: usize,
    /// The rule matches that a [`Volcano`](crate::Volcano) search tries, and likewise the alternatives that it prices.
    /// By default that is 10,000, and 200 for each node of the plan.
    pub search_steps: Option<usize>,
    /// After so long, each choice by cost takes the first plan that it finds, and joins are ordered greedily.
    ///
    /// Rewrites still run to their end, since a plan without them may never finish. For a hard stop, use a
    /// [`Cancellation`](crate::Cancellation).
    pub time: Option<Duration>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { connected_sets: 600, linearized_relations: 64, search_steps: None, time: None }
    }
}

impl Budget {
    /// Sets [`connected_sets`](Self::connected_sets).
    #[must_use]
    pub fn with_connected_sets(self, connected_sets: usize) -> Self {
        Self { connected_sets, ..self }
    }

    /// Sets [`linearized_relations`](Self::linearized_relations).
    #[must_use]
    pub fn with_linearized_relations(self, linearized_relations: usize) -> Self {
        Self { linearized_relations, ..self }
    }

    /// Sets [`search_steps`](Self::search_steps).
    #[must_use]
    pub fn with_search_steps(self, steps: usize) -> Self {
        Self { search_steps: Some(steps), ..self }
    }

    /// Sets [`time`](Self::time).
    #[must_use]
    pub fn with_time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    pub(crate) fn steps_for(&self, nodes: usize) -> usize {
        self.search_steps.unwrap_or(10_000 + 200 * nodes)
    }
}
