//! Operators whose algorithm is chosen. Each is a sub-class of the operator that it computes.

use crate::{Aggregate, ExprId, Join, Operator, Plan, Side, Sort};

/// A join that loads one input into a hash table and streams the other past it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct HashJoin {
    /// What it computes.
    pub join: Join,
    /// The input that is loaded.
    pub build: Side,
    /// How rows that match come to meet.
    pub shipping: Shipping,
}

/// How the rows of a join's inputs come to meet, when those are spread over parallel partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shipping {
    /// Each partition of the streamed input sees all of the loaded one.
    Broadcast,
    /// Both inputs are partitioned by their keys.
    Repartition,
}

/// A join that loads one input and compares each of its rows with each row of the other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct NestedLoopJoin {
    /// What it computes.
    pub join: Join,
    /// The input that is loaded.
    pub build: Side,
}

/// A join that steps through two inputs which are partitioned and sorted by its keys, ascending with NULLs last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MergeJoin {
    /// What it computes.
    pub join: Join,
}

/// An aggregate that keeps its groups in a hash table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct HashAggregate {
    /// What it computes.
    pub aggregate: Aggregate,
    /// Whether it moves rows itself.
    pub phases: Phases,
}

/// How an aggregate deals with parallel partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phases {
    /// The rows of a group are in one partition already.
    One,
    /// Each partition aggregates its own rows, and the partial results are then exchanged and merged.
    ///
    /// Those have types that only the engine knows, so both phases are one node.
    Two,
}

/// A sort that the query did not ask for: the operator above needs each of its partitions in this order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PartitionSort {
    /// What it computes.
    pub sort: Sort,
}

/// A sort whose input is in order already. It stays in the plan, to say that the order must be kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Presorted {
    /// What it computes.
    pub sort: Sort,
}

impl HashJoin {
    /// Computes `join`, with `build` broadcast into the hash table.
    pub fn new(join: Join, build: Side) -> Self {
        Self { join, build, shipping: Shipping::Broadcast }
    }

    /// Chooses how rows that match come to meet.
    #[must_use]
    pub fn with_shipping(self, shipping: Shipping) -> Self {
        Self { shipping, ..self }
    }
}

impl NestedLoopJoin {
    /// Computes `join`, with `build` held in memory.
    pub fn new(join: Join, build: Side) -> Self {
        Self { join, build }
    }
}

impl MergeJoin {
    /// Computes `join`.
    pub fn new(join: Join) -> Self {
        Self { join }
    }
}

impl HashAggregate {
    /// Computes `aggregate` in so many phases.
    pub fn new(aggregate: Aggregate, phases: Phases) -> Self {
        Self { aggregate, phases }
    }
}

impl PartitionSort {
    /// Computes `sort` within each partition.
    pub fn new(sort: Sort) -> Self {
        Self { sort }
    }
}

impl Presorted {
    /// Stands for `sort`.
    pub fn new(sort: Sort) -> Self {
        Self { sort }
    }
}

impl Operator for HashJoin {
    const NAME: &'static str = "HashJoin";
    computes!(join: Join);

    fn describe(&self, plan: &Plan) -> String {
        let shipping = if self.shipping == Shipping::Repartition { ", repartitioned" } else { "" };
        describe_with_build(&self.join, self.build, plan) + shipping
    }
}

impl Operator for NestedLoopJoin {
    const NAME: &'static str = "NestedLoopJoin";
    computes!(join: Join);

    fn describe(&self, plan: &Plan) -> String {
        describe_with_build(&self.join, self.build, plan)
    }
}

impl Operator for MergeJoin {
    const NAME: &'static str = "MergeJoin";
    computes!(join: Join);
}

impl Operator for HashAggregate {
    const NAME: &'static str = "HashAggregate";
    computes!(aggregate: Aggregate);

    fn describe(&self, plan: &Plan) -> String {
        self.aggregate.describe(plan) + if self.phases == Phases::Two { ", in two phases" } else { "" }
    }
}

impl Operator for PartitionSort {
    const NAME: &'static str = "PartitionSort";
    computes!(sort: Sort);
}

impl Operator for Presorted {
    const NAME: &'static str = "Presorted";
    computes!(sort: Sort);
}

pub(super) fn describe_with_build(join: &Join, build: Side, plan: &Plan) -> String {
    format!("{}, build {}", join.describe(plan), if build == Side::Left { "left" } else { "right" })
}
