use super::pass_through;
use crate::{ColumnId, Comparison, ExprId, ExprKind, Node, Operator, Plan, Test};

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
    /// `equalities` counts the conjuncts that can pin something down: `=`, `IS NULL`, and a constant such as `false`.
    const FIELDS: &'static [&'static str] = &["conjuncts", "equalities"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, [])
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        visit(self.predicate);
    }

    fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        Some(Self::new(map(self.predicate)))
    }

    fn field(&self, name: &str, plan: &Plan) -> Option<f64> {
        let is_equality = |conjunct: &ExprId| {
            matches!(
                plan.expr(*conjunct).kind(),
                ExprKind::Compare(Comparison::Eq | Comparison::NotDistinct)
                    | ExprKind::Is(Test::Null)
                    | ExprKind::Literal(_)
            )
        };
        match name {
            "conjuncts" => Some(plan.conjuncts(self.predicate).count() as f64),
            "equalities" => Some(plan.conjuncts(self.predicate).filter(is_equality).count() as f64),
            _ => None,
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        plan.show(self.predicate)
    }
}
