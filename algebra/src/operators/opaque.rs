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
}

impl Opaque {
    /// The name of the operator that runs its second input again and again, on a [loop variable](crate::TableKind).
    pub const RECURSIVE_QUERY: &'static str = "RecursiveQuery";

    /// An operator that turns `input_columns`, a list for each input, into `columns`.
    pub fn new(name: &str, implementation: Handle, columns: Vec<ColumnId>, input_columns: Vec<Vec<ColumnId>>) -> Self {
        Self { name: name.into(), implementation, columns, input_columns }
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
