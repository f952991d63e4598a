use super::pass_through;
use crate::{AggregateCall, ColumnId, ExprId, Node, Operator, Plan, SortKey};

/// Appends to each row the results of functions over the rows of its partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Window {
    /// Rows that agree on these columns form a partition.
    pub partition_by: Vec<ColumnId>,
    /// The order within a partition.
    pub order_by: Vec<SortKey>,
    /// Each new column, with the call that computes it.
    pub calls: Vec<(ColumnId, WindowCall)>,
}

/// A call of a window function, or of an aggregate function over a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WindowCall {
    /// The function and its arguments.
    pub call: AggregateCall,
    /// The rows of the partition that it sees.
    pub frame: Frame,
}

/// The rows around the current one that a call sees.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// What the offsets count.
    pub unit: FrameUnit,
    /// The first row.
    pub start: FrameBound,
    /// The last row.
    pub end: FrameBound,
}

/// What the offsets of a frame count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameUnit {
    /// Rows.
    Rows,
    /// The difference in the sort key.
    Range,
    /// Groups of rows that tie in the order.
    Groups,
}

/// One end of a frame. An offset is a literal, and NULL stands for `UNBOUNDED`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameBound {
    /// So far before the current row.
    Preceding(ExprId),
    /// The current row.
    CurrentRow,
    /// So far after the current row.
    Following(ExprId),
}

impl Frame {
    /// The frame from `start` to `end`.
    pub fn new(unit: FrameUnit, start: FrameBound, end: FrameBound) -> Self {
        Self { unit, start, end }
    }
}

impl WindowCall {
    /// `call` over `frame`.
    pub fn new(call: AggregateCall, frame: Frame) -> Self {
        Self { call, frame }
    }
}

impl Window {
    /// Computes `calls` over partitions in this order.
    pub fn new(partition_by: Vec<ColumnId>, order_by: Vec<SortKey>, calls: Vec<(ColumnId, WindowCall)>) -> Self {
        Self { partition_by, order_by, calls }
    }
}

impl Operator for Window {
    const NAME: &'static str = "Window";
    const FIELDS: &'static [&'static str] = &["calls"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let sort_keys = self.order_by.iter().chain(self.calls.iter().flat_map(|(_, call)| &call.call.order_by));
        let needed = self.partition_by.iter().copied().chain(sort_keys.map(|key| key.column));
        let mut columns = pass_through(inputs, needed)?;
        columns.extend(self.calls.iter().map(|(column, _)| column));
        Ok(columns)
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.calls.iter().flat_map(|(_, call)| call.call.expressions()).for_each(visit);
    }

    fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        let mut mapped = self.clone();
        mapped.calls.iter_mut().for_each(|(_, windowed)| windowed.call.map_expressions(map));
        Some(mapped)
    }

    fn field(&self, name: &str, _: &Plan) -> Option<f64> {
        (name == "calls").then_some(self.calls.len() as f64)
    }

    fn describe(&self, plan: &Plan) -> String {
        let calls: Vec<String> = self.calls.iter().map(|(column, call)| call.call.describe_as(*column, plan)).collect();
        let mut text = calls.join(", ");
        if !self.partition_by.is_empty() {
            text += &format!(" partition by {}", plan.show_columns(self.partition_by.iter().copied()));
        }
        if !self.order_by.is_empty() {
            text += &format!(" order by {}", SortKey::describe_all(&self.order_by, plan));
        }
        text
    }
}
