use super::require_lists;
use crate::{ColumnId, Node, Operator, Plan, Quantifier};

/// `UNION`, `INTERSECT` or `EXCEPT` of two or more inputs. NULL equals NULL here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SetOperation {
    /// Which operation.
    pub kind: SetKind,
    /// Whether duplicates count.
    pub quantifier: Quantifier,
    /// The output columns, which are new.
    pub columns: Vec<ColumnId>,
    /// For each input, the column that feeds each output column.
    pub input_columns: Vec<Vec<ColumnId>>,
}

/// Which set operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SetKind {
    /// The rows of any input.
    Union,
    /// The rows of every input.
    Intersect,
    /// The rows of the first input that are in no other.
    Except,
}

impl SetOperation {
    /// An operation whose output `columns` are fed by `input_columns`, a list for each input.
    pub fn new(
        kind: SetKind,
        quantifier: Quantifier,
        columns: Vec<ColumnId>,
        input_columns: Vec<Vec<ColumnId>>,
    ) -> Self {
        Self { kind, quantifier, columns, input_columns }
    }

    /// The column of the input at position `input` that feeds the output `column`.
    pub fn source(&self, column: ColumnId, input: usize) -> Option<ColumnId> {
        let position = self.columns.iter().position(|&output| output == column)?;
        self.input_columns.get(input)?.get(position).copied()
    }
}

impl Operator for SetOperation {
    const NAME: &'static str = "SetOperation";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        if inputs.len() < 2 {
            return Err(format!("it takes two or more inputs, not {}", inputs.len()));
        }
        require_lists(inputs, &self.input_columns)?;
        match self.input_columns.iter().find(|list| list.len() != self.columns.len()) {
            Some(list) => Err(format!("an input has {} columns, not {}", list.len(), self.columns.len())),
            None => Ok(self.columns.clone()),
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        let operation = format!("{:?} {:?}", self.kind, self.quantifier).to_lowercase();
        format!("{operation} [{}]", plan.show_columns(self.columns.iter().copied()))
    }
}
