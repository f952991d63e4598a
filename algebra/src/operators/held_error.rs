//! The operators that keep the error of a subquery from a query that does not need it.
//!
//! Each passes its input on, and is a [`Hint`] without figures, so that no join is moved across it.

use super::pass_through;
use crate::{ColumnId, Hint, Hints, Node, NodeId, Operator, Plan};

/// Raises an error of its input only if there is a need for that. Otherwise its rows just end there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct HoldError {
    hint: Hint,
    /// What tells whether the input is needed.
    pub need: Need,
}

/// What tells whether the input of a [`HoldError`] is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// This logical plan has a row. It is no input: it is optimized and run only once there is an error.
    Rows(NodeId),
    /// A row in which this column is true passes its [`RaiseError`], before the error or after.
    Flag(ColumnId),
}

/// Tells each [`HoldError`] with this flag that it is needed, at the first row in which the flag is true.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RaiseError {
    hint: Hint,
    /// A boolean column of the input.
    pub flag: ColumnId,
}

fn without_figures(input: NodeId) -> Hint {
    Hint { hints: Hints::default(), unfiltered: input, leading: Vec::new() }
}

impl HoldError {
    /// The operator that is to stand over `input`.
    pub fn over(input: NodeId, need: Need) -> Self {
        Self { hint: without_figures(input), need }
    }
}

impl RaiseError {
    /// The operator that is to stand over `input`.
    pub fn over(input: NodeId, flag: ColumnId) -> Self {
        Self { hint: without_figures(input), flag }
    }
}

impl Operator for HoldError {
    const NAME: &'static str = "HoldError";
    type Parent = Hint;

    fn parent(&self) -> &Hint {
        &self.hint
    }

    fn describe(&self, plan: &Plan) -> String {
        match self.need {
            Need::Rows(_) => "unless an outer row needs it".into(),
            Need::Flag(flag) => format!("until {}", plan.show_columns([flag])),
        }
    }
}

impl Operator for RaiseError {
    const NAME: &'static str = "RaiseError";
    type Parent = Hint;

    fn parent(&self) -> &Hint {
        &self.hint
    }

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, [self.flag])
    }

    fn describe(&self, plan: &Plan) -> String {
        format!("if {}", plan.show_columns([self.flag]))
    }
}
