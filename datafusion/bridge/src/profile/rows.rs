//! Row counters.

use hashbrown::HashSet;
use parking_lot::Mutex;

/// How many rows a node yielded when its query ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ActualRows {
    /// It ran to its end, and this is the size of its result.
    Complete(u64),
    /// Its reader stopped after so many rows, as a limit does. Its result may have more.
    AtLeast(u64),
    /// A runtime filter, or a filter or a limit that was pushed below its node, left it so many of its rows.
    Filtered(u64),
    /// It ran several times, as in a recursive query, and this is the sum.
    Repeated(u64),
    /// No row was asked of it.
    NotRun,
}

impl ActualRows {
    /// The figure that the node's estimate compares with, if there is one.
    pub fn complete(self) -> Option<u64> {
        match self {
            Self::Complete(rows) => Some(rows),
            _ => None,
        }
    }

    /// The rows that it yielded, however far it ran.
    pub fn seen(self) -> u64 {
        match self {
            Self::Complete(rows) | Self::AtLeast(rows) | Self::Filtered(rows) | Self::Repeated(rows) => rows,
            Self::NotRun => 0,
        }
    }

    /// Orders counts by how much they say about the size of the result.
    pub(super) fn completeness(self) -> (u8, u64) {
        match self {
            Self::NotRun => (0, 0),
            Self::Filtered(rows) => (1, rows),
            Self::AtLeast(rows) => (2, rows),
            Self::Repeated(rows) => (3, rows),
            Self::Complete(rows) => (4, rows),
        }
    }
}

/// Counts the rows of one operator, over all its partitions.
#[derive(Debug, Default)]
pub(super) struct RowCounter(Mutex<Counts>);

#[derive(Debug, Default)]
struct Counts {
    rows: u64,
    partitions: usize,
    started: HashSet<usize>,
    finished: usize,
    is_repeated: bool,
    /// The rows after which a partition ends, if a limit was pushed into the operator.
    limit: Option<u64>,
}

impl RowCounter {
    pub(super) fn start(&self, partition: usize, partitions: usize) {
        let mut counts = self.0.lock();
        counts.partitions = partitions;
        counts.is_repeated |= !counts.started.insert(partition);
    }

    pub(super) fn add(&self, rows: usize) {
        self.0.lock().rows += rows as u64;
    }

    pub(super) fn finish(&self) {
        self.0.lock().finished += 1;
    }

    pub(super) fn set_limit(&self, rows: usize) {
        let mut counts = self.0.lock();
        counts.limit = Some(counts.limit.unwrap_or(u64::MAX).min(rows as u64));
    }

    pub(super) fn rows(&self) -> ActualRows {
        let counts = self.0.lock();
        if counts.started.is_empty() {
            ActualRows::NotRun
        } else if counts.limit.is_some_and(|limit| counts.rows >= limit) {
            ActualRows::Filtered(counts.rows)
        } else if counts.is_repeated {
            ActualRows::Repeated(counts.rows)
        } else if counts.finished == counts.partitions {
            ActualRows::Complete(counts.rows)
        } else {
            ActualRows::AtLeast(counts.rows)
        }
    }
}
