//! The steps that a plan is made of, and the trait that prices them.

use std::fmt::Debug;
use std::num::NonZeroU32;
use std::sync::Arc;

use vaterite_algebra::Shipping;
use vaterite_metadata::Backend;

use super::Costs;
use crate::{Error, Result};

/// Prices the steps of a plan from the sizes of their inputs.
pub trait CostEstimator: Debug + Send + Sync {
    /// Moving `input` to the partitions of its reader, once.
    fn ship(&self, strategy: ShipStrategy, input: Size) -> Costs;

    /// Preparing `input` within each partition, once.
    fn local(&self, strategy: LocalStrategy, input: Size) -> Costs;

    /// Running an operator, as often as the weight of `setting` says.
    fn driver(&self, driver: Driver, setting: Setting) -> Costs;

    /// The weights of network, disk and CPU in one sum, or `None` to compare them in that order.
    fn weights(&self) -> Option<[f64; 3]>;

    /// What runs the plan, which limits the strategies on offer.
    fn topology(&self) -> Topology;

    /// The same estimator for a query on `backend`, if its prices are [formulas](vaterite_metadata::Calculation).
    ///
    /// The built-in ones interpret theirs until they are told so.
    fn on_backend(&self, _backend: Backend) -> Option<Arc<dyn CostEstimator>> {
        None
    }
}

/// What runs a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Topology {
    /// Threads that share memory, as in DataFusion. A broadcast input exists once, and may keep its unmatched rows.
    OneProcess,
    /// Workers that share nothing. Each gets a copy of a broadcast input, a result with several readers is computed
    /// once, and a loop caches what does not change.
    Cluster,
}

/// The estimated size of a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    rows: f64,
    bytes: f64,
    is_guess: bool,
}

impl Size {
    /// A size that rests on statistics, hints or the plan itself.
    pub fn new(rows: f64, bytes: f64) -> Self {
        Self { rows, bytes, is_guess: false }
    }

    /// A size that rests on no statistics.
    pub fn guess(rows: f64, bytes: f64) -> Self {
        Self { rows, bytes, is_guess: true }
    }

    /// The number of rows.
    pub fn rows(self) -> f64 {
        self.rows
    }

    /// The bytes of all rows.
    pub fn bytes(self) -> f64 {
        self.bytes
    }

    /// The mean bytes of a row.
    pub fn width(self) -> f64 {
        if self.rows > 0.0 { self.bytes / self.rows } else { 0.0 }
    }

    /// This size, unless it is a guess.
    pub fn known(self) -> Option<Self> {
        (!self.is_guess).then_some(self)
    }

    /// The size of `factor` times as many rows.
    #[must_use]
    pub fn times(self, factor: f64) -> Self {
        Self { rows: self.rows * factor, bytes: self.bytes * factor, ..self }
    }
}

/// How rows get from one operator's partitions to the next one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ShipStrategy {
    /// They stay where they are.
    Forward,
    /// To any partition.
    Random,
    /// By the hash of a key.
    Hash,
    /// By a function of the user's.
    Custom,
    /// By ranges of a key, which are found by sampling.
    Range,
    /// To each of so many receivers.
    Broadcast(NonZeroU32),
    /// Evenly, even if they could stay.
    ForcedRebalance,
    /// All to one partition.
    Gather,
}

impl ShipStrategy {
    /// A broadcast to `replication` receivers. It fails if there are none.
    pub fn broadcast(replication: u32) -> Result<Self> {
        NonZeroU32::new(replication).map(Self::Broadcast).ok_or(Error::ZeroReplication)
    }
}

/// What is done to rows within a partition, before an operator reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LocalStrategy {
    /// They are sorted.
    Sort,
    /// They are sorted, and those with equal keys are combined on the way.
    CombiningSort,
    /// All are stored before the first is passed on.
    Dam,
}

/// An operator's algorithm, with the sizes that it works on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Driver {
    /// Passing rows on, as a union or a limit does.
    Free,
    /// Reading a table.
    Scan {
        /// What is read.
        output: Size,
    },
    /// Evaluating expressions on each row.
    Map {
        /// The rows.
        input: Size,
        /// The terms of all expressions.
        terms: u32,
    },
    /// Copying the rows that a filter or a join lets through.
    Output {
        /// Those rows.
        output: Size,
    },
    /// Grouping rows.
    Aggregate {
        /// The rows.
        input: Size,
        /// The groups that they form, in all partitions together.
        groups: Size,
    },
    /// Stepping through two sorted inputs.
    MergeJoin {
        /// The inputs.
        inputs: [Size; 2],
    },
    /// A hybrid hash join.
    HashJoin {
        /// The loaded input, with all its copies.
        build: Size,
        /// The streamed input.
        probe: Size,
        /// Whose rows without a match matter.
        unmatched: Unmatched,
        /// Whether the table is whole or partitioned.
        shipping: Shipping,
        /// Whether it outlives a round of a loop.
        table: HashTable,
    },
    /// Comparing each row of `outer`, as it comes, with all of `inner`.
    StreamedLoops {
        /// The streamed input.
        outer: Size,
        /// The stored input.
        inner: Size,
    },
    /// Comparing each memory-sized block of `outer` with all of `inner`.
    BlockedLoops {
        /// The input that is cut into blocks.
        outer: Size,
        /// The input that is read for each block.
        inner: Size,
    },
}

/// The inputs of a hash join whose rows without a match have to be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unmatched {
    /// Neither, as in an inner join.
    Neither,
    /// The loaded input, whose matches are marked for a last pass over it.
    Build,
    /// The streamed input.
    Probe,
    /// Both, as in a full join.
    Both,
}

/// How long a hash table lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HashTable {
    /// It is built each time that the join runs.
    Rebuilt,
    /// It is built once for all rounds of a loop.
    Cached,
    /// It is built each time, within one process and for one integer key, which can index an array.
    Indexed,
}

/// What an operator runs with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// The number of partitions.
    pub parallelism: NonZeroU32,
    /// The bytes of memory that the operator may use.
    pub memory: f64,
    /// How often it runs: more than once on a dynamic path, which is what depends on a loop's variable.
    pub weight: f64,
}

impl Default for Setting {
    fn default() -> Self {
        Self { parallelism: NonZeroU32::MIN, memory: 128.0 * 1024.0 * 1024.0, weight: 1.0 }
    }
}

impl Setting {
    /// Gives the operator so many bytes.
    #[must_use]
    pub fn with_memory(self, memory: f64) -> Self {
        Self { memory, ..self }
    }

    /// Runs the operator so many times.
    #[must_use]
    pub fn with_weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }
}
