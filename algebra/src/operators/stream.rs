//! The operators of the stream convention. Each is a sub-class of the operator that it keeps up to date.

use super::exactly;
use crate::{
    Aggregate, ColumnId, Exchange, ExprId, Group, Join, Limit, Node, NodeId, Operator, Plan, Project, Scan,
    SetOperation, Sink, SortKey,
};

/// Declares a sub-class that holds nothing but its parent.
macro_rules! stream_operator {
    ($(#[$doc:meta])* $name:ident { $parent:ident: $class:ty }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub struct $name {
            /// What it computes.
            pub $parent: $class,
        }

        impl $name {
            /// Computes the given operator.
            pub fn new($parent: $class) -> Self {
                Self { $parent }
            }
        }

        impl Operator for $name {
            const NAME: &'static str = stringify!($name);
            computes!($parent: $class);
        }
    };
}

stream_operator! {
    /// Moves changes between partitions. It keeps the order of each key's changes, and passes on the lowest watermark.
    StreamExchange { exchange: Exchange }
}

stream_operator! {
    /// An aggregate with a window among its keys. It emits a group once, when the watermark passes the window's end.
    StreamWindowAggregate { aggregate: Aggregate }
}

stream_operator! {
    /// A join of two streams, which keeps all rows of both.
    StreamJoin { join: Join }
}

stream_operator! {
    /// A join of a stream with a table. The table is read first, and no row of the stream is kept.
    StreamTableJoin { join: Join }
}

stream_operator! {
    /// A join of two streams whose times are close. It keeps a row until the watermark rules out further matches.
    StreamIntervalJoin { join: Join }
}

stream_operator! {
    /// `UNION ALL` of streams.
    StreamUnion { union: SetOperation }
}

stream_operator! {
    /// Hands the changes of its input to their consumer.
    StreamSink { sink: Sink }
}

/// Reads a stream in order, and derives its watermark.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamScan {
    /// What it computes.
    pub scan: Scan,
    /// Whether the batches of the source are dealt out to the partitions in turn. A source only ever inserts.
    pub is_rebalanced: bool,
}

impl StreamScan {
    /// Computes `scan`, in one partition.
    pub fn new(scan: Scan) -> Self {
        Self { scan, is_rebalanced: false }
    }

    /// Deals the batches out to all partitions.
    #[must_use]
    pub fn rebalanced(self) -> Self {
        Self { is_rebalanced: true, ..self }
    }
}

impl Operator for StreamScan {
    const NAME: &'static str = "StreamScan";
    computes!(scan: Scan);

    fn describe(&self, plan: &Plan) -> String {
        self.scan.describe(plan) + if self.is_rebalanced { ", rebalanced" } else { "" }
    }
}

/// An aggregate that emits a group anew whenever it changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamGroupAggregate {
    /// What it computes.
    pub aggregate: Aggregate,
    /// The calls that may ignore retractions, as `max` may over a value that only grows. They keep no values.
    pub monotonic_calls: Vec<ColumnId>,
}

impl StreamGroupAggregate {
    /// Computes `aggregate`.
    pub fn new(aggregate: Aggregate, monotonic_calls: Vec<ColumnId>) -> Self {
        Self { aggregate, monotonic_calls }
    }
}

impl Operator for StreamGroupAggregate {
    const NAME: &'static str = "StreamGroupAggregate";
    computes!(aggregate: Aggregate);

    fn describe(&self, plan: &Plan) -> String {
        match &self.monotonic_calls[..] {
            [] => self.aggregate.describe(plan),
            calls => format!("{}, monotonic [{}]", self.aggregate.describe(plan), plan.show_columns(calls.to_vec())),
        }
    }
}

/// A filter and the projection above it, as one operator.
///
/// It is a group whose one member is those two over the same input, so that every kind of metadata sees through it.
#[derive(Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamCalc {
    /// Only rows for which this is true pass.
    pub predicate: Option<ExprId>,
    /// What is output of them.
    pub project: Project,
    unfused: Group,
}

impl StreamCalc {
    /// Stands for the node `unfused`, which computes `project` over the rows that `predicate` keeps.
    pub fn new(predicate: Option<ExprId>, project: Project, unfused: NodeId) -> Self {
        Self { predicate, project, unfused: Group::of(unfused) }
    }
}

impl Operator for StreamCalc {
    const NAME: &'static str = "StreamCalc";
    type Parent = Group;

    fn parent(&self) -> &Group {
        &self.unfused
    }

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        self.project.output(inputs)
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.predicate.into_iter().for_each(&mut *visit);
        self.project.expressions(visit);
    }

    fn describe(&self, plan: &Plan) -> String {
        let filter = self.predicate.map_or_else(String::new, |predicate| plan.show(predicate) + "; ");
        filter + &self.project.describe(plan)
    }
}

/// Keeps the first rows of each partition in an order: a limit over a sort, or a filter on `row_number`.
///
/// Like [`StreamCalc`], it is a group whose one member is what it replaces.
#[derive(Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamTopN {
    /// Rows that agree on these columns are ranked together.
    pub partition_by: Vec<ColumnId>,
    /// Their order. Without keys it is that of arrival, if rows are only inserted.
    pub order_by: Vec<SortKey>,
    /// The ranks that are kept.
    pub limit: Limit,
    /// A new column with the rank, from 1, if that is output.
    pub rank: Option<ColumnId>,
    unfused: Group,
}

impl StreamTopN {
    /// Stands for the node `unfused`, which keeps the same rows.
    pub fn new(
        partition_by: Vec<ColumnId>,
        order_by: Vec<SortKey>,
        limit: Limit,
        rank: Option<ColumnId>,
        unfused: NodeId,
    ) -> Self {
        Self { partition_by, order_by, limit, rank, unfused: Group::of(unfused) }
    }
}

impl Operator for StreamTopN {
    const NAME: &'static str = "StreamTopN";
    type Parent = Group;

    fn parent(&self) -> &Group {
        &self.unfused
    }

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [input] = exactly(inputs)?;
        super::require_columns(input, self.order_by.iter().map(|key| key.column).chain(self.partition_by.clone()))?;
        Ok(input.columns().iter().copied().chain(self.rank).collect())
    }

    fn describe(&self, plan: &Plan) -> String {
        let mut text = self.limit.describe(plan);
        if !self.partition_by.is_empty() {
            text += &format!(" partition by {}", plan.show_columns(self.partition_by.iter().copied()));
        }
        if !self.order_by.is_empty() {
            text += &format!(" order by {}", SortKey::describe_all(&self.order_by, plan));
        }
        text + if self.rank.is_some() { ", with ranks" } else { "" }
    }
}

impl Node {
    /// Whether it is one of the built-in operators of the stream convention.
    pub fn is_stream_operator(&self) -> bool {
        macro_rules! is_one_of {
            ($($class:ty),*) => { $(self.operator::<$class>().is_some())||* };
        }
        is_one_of!(StreamScan, StreamCalc, StreamExchange, StreamGroupAggregate, StreamWindowAggregate, StreamTopN)
            || is_one_of!(StreamJoin, StreamTableJoin, StreamIntervalJoin, StreamUnion, StreamSink)
    }
}
