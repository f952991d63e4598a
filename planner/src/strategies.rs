//! What an engine's settings let the planner choose.

/// The choices that are open for batch plans. By default all are that need nothing special of an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Strategies {
    /// Whether joins are reordered, and may load their right input. Otherwise they run as they were written.
    pub reorder_joins: bool,
    /// Whether a hash join is considered where a merge join would do.
    pub prefer_hash_joins: bool,
    /// Whether the inputs of a join may be partitioned by its keys.
    pub repartition_joins: bool,
    /// Whether rows may be partitioned by the keys of an aggregate.
    pub repartition_aggregates: bool,
    /// Whether rows may be partitioned by the keys of a window.
    pub repartition_windows: bool,
    /// Whether the engine evaluates `Try`, `Prefilter` and `Recheck` [expressions](vaterite_algebra::ExprKind).
    /// Without them, a condition that may fail is not pushed below what guards it. It is off by default.
    pub catch_errors: bool,
    /// Whether the engine runs [`HoldError`](vaterite_algebra::HoldError) and [`RaiseError`](vaterite_algebra::RaiseError).
    /// Without them, a subquery that may fail first asks by an `EXISTS` whether it is needed. It is off by default.
    pub hold_errors: bool,
    /// Whether the engine computes a block once for all its readers. Without that, a query that must read the same
    /// volatile rows twice is an error.
    pub materialize: bool,
    /// Whether the engine runs an [`IndexJoin`](vaterite_algebra::IndexJoin). It is off by default.
    pub index_joins: bool,
    /// The bytes that all operators together may hold. What may not fit is then left to operators that spill:
    /// repartitioned hash joins, nested loops, and groupings in the place of `DISTINCT` calls.
    pub memory_limit: Option<u64>,
}

impl Default for Strategies {
    fn default() -> Self {
        Self {
            reorder_joins: true,
            prefer_hash_joins: true,
            repartition_joins: true,
            repartition_aggregates: true,
            repartition_windows: true,
            catch_errors: false,
            hold_errors: false,
            materialize: true,
            index_joins: false,
            memory_limit: None,
        }
    }
}
