use std::sync::Arc;

use super::require_lists;
use crate::{ColumnId, Handle, Node, Operator, Plan};

/// An operator that only the engine understands, such as `UNNEST`.
///
/// It is a barrier: its columns are new, so no fact or rewrite crosses it, while its inputs are still optimized.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Opaque {
    /// What `explain` calls it.
    pub name: Arc<str>,
    /// What the engine needs in order to run it.
    pub implementation: Handle,
    /// The output columns, which are new.
    pub columns: Vec<ColumnId>,
    /// For each input, the columns that it must deliver, in order.
    pub input_columns: Vec<Vec<ColumnId>>,
    /// For a recursive query, the name of the table by which its second input reads the last round.
    pub loop_variable: Option<Arc<str>>,
    /// How many of its last columns it only [carries](Self::carrying).
    pub carried: usize,
    /// For a recursive query that runs for many bindings at once, when each has had enough rows.
    pub quota: Option<Quota>,
}

/// What a `LIMIT` above a correlated recursive query asks of each binding. It ends a recursion that has no end of its own.
///
/// The binding of a row is its carried columns, but for `flag`. Once `rows` of a binding's rows had the flag set, none of
/// its rows needs to go into another round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Quota {
    /// How many rows are enough.
    pub rows: u64,
    /// The position of the carried column that is true for the rows that count.
    pub flag: usize,
}

impl Quota {
    /// `rows` rows that are true in the column at position `flag`.
    pub fn new(rows: u64, flag: usize) -> Self {
        Self { rows, flag }
    }
}

impl Opaque {
    /// The name of the operator that runs its second input again and again, on a [loop variable](crate::TableKind).
    pub const RECURSIVE_QUERY: &'static str = "RecursiveQuery";

    /// The name of the operator that turns each row into some rows, whatever the others are.
    pub const UNNEST: &'static str = "Unnest";

    /// An operator that turns `input_columns`, a list for each input, into `columns`.
    pub fn new(name: &str, implementation: Handle, columns: Vec<ColumnId>, input_columns: Vec<Vec<ColumnId>>) -> Self {
        Self { name: name.into(), implementation, columns, input_columns, loop_variable: None, carried: 0, quota: None }
    }

    /// Whether it is a recursive query.
    pub fn is_loop(&self) -> bool {
        *self.name == *Self::RECURSIVE_QUERY
    }

    /// The same `UNNEST` or recursive query, with `outputs` as its last columns. They pass on `sources`, a list for each
    /// input. Decorrelation needs that of an engine.
    #[must_use]
    pub fn carrying(mut self, outputs: &[ColumnId], sources: &[&[ColumnId]]) -> Self {
        self.carried += outputs.len();
        self.columns.extend(outputs);
        self.input_columns.iter_mut().zip(sources).for_each(|(list, sources)| list.extend(*sources));
        self
    }
}

impl Operator for Opaque {
    const NAME: &'static str = "Opaque";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        require_lists(inputs, &self.input_columns)?;
        Ok(self.columns.clone())
    }

    fn describe(&self, plan: &Plan) -> String {
        format!("{} [{}]", self.name, plan.show_columns(self.columns.iter().copied()))
    }
}
