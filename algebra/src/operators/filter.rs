use super::pass_through;
use crate::{ColumnId, ExprId, Node, Operator, Plan};

/// Keeps the rows for which a predicate is true.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Filter {
    /// The predicate.
    pub predicate: ExprId,
}

impl Filter {
    /// A filter on `predicate`.
    pub fn new(predicate: ExprId) -> Self {
        Self { predicate }
    }
}

impl Operator for Filter {
    const NAME: &'static str = "Filter";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, [])
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        visit(self.predicate);
    }

    fn describe(&self, plan: &Plan) -> String {
        plan.show(self.predicate)
    }
}
