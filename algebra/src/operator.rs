//! What a node does. The set of operators is open.

use std::any::Any;
use std::fmt::Debug;
use std::hash::Hash;

use crate::class_filter::ClassFilter;
use crate::{ColumnId, ExprId, Node, NodeId, Plan};

/// A relational operator, without its inputs. Its type is its class.
///
/// A sub-class holds a value of its parent, and inherits every method that it does not override.
/// Equality must cover every field, since equal nodes are interned as one.
pub trait Operator: Any + Debug + Eq + Hash + Send + Sync + Sized {
    /// The name of the class.
    const NAME: &'static str;
    /// The numbers that formulas may read, beyond those of the parent.
    const FIELDS: &'static [&'static str] = &[];
    /// The parent class: [`AnyNode`] if there is no nearer one.
    type Parent: Operator;

    /// This operator, seen as its parent class.
    fn parent(&self) -> &Self::Parent;

    /// The columns of the result, or why the operator does not fit `inputs`.
    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        self.parent().output(inputs)
    }

    /// Calls `visit` on each expression that the operator evaluates.
    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.parent().expressions(visit);
    }

    /// This operator with each expression replaced by what `map` gives.
    ///
    /// It cannot be inherited. Without it, rules leave the expressions of the class, and their subqueries, alone.
    fn map_expressions(&self, _map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        None
    }

    /// The value of a field that this class or an ancestor declares, if the node has one.
    fn field(&self, name: &str, plan: &Plan) -> Option<f64> {
        self.parent().field(name, plan)
    }

    /// What `explain` prints after the name of the class.
    fn describe(&self, plan: &Plan) -> String {
        self.parent().describe(plan)
    }
}

/// The root class. It passes on the columns of all its inputs, and promises nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AnyNode;

impl Operator for AnyNode {
    const NAME: &'static str = "Node";
    type Parent = Self;

    fn parent(&self) -> &Self {
        self
    }

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        Ok(inputs.iter().flat_map(|input| input.columns()).copied().collect())
    }

    fn expressions(&self, _: &mut dyn FnMut(ExprId)) {}

    fn field(&self, _: &str, _: &Plan) -> Option<f64> {
        None
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }
}

/// [`Operator`] without its types, as a node stores it.
pub(crate) trait ErasedOperator: Any + Debug + Send + Sync {
    fn erased_parent(&self) -> Option<&dyn ErasedOperator>;
    fn erased_class_filter(&self) -> ClassFilter;
    fn erased_eq(&self, other: &dyn Any) -> bool;
    fn erased_output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String>;
    fn erased_expressions(&self, visit: &mut dyn FnMut(ExprId));
    fn erased_map_expressions(
        &self,
        plan: &Plan,
        inputs: &[NodeId],
        map: &mut dyn FnMut(ExprId) -> ExprId,
    ) -> Option<crate::Result<NodeId>>;
    fn erased_field(&self, name: &str, plan: &Plan) -> Option<f64>;
    fn erased_describe(&self, plan: &Plan) -> String;
}

impl<C: Operator> ErasedOperator for C {
    fn erased_parent(&self) -> Option<&dyn ErasedOperator> {
        let is_root = std::any::TypeId::of::<C>() == std::any::TypeId::of::<C::Parent>();
        (!is_root).then(|| self.parent() as &dyn ErasedOperator)
    }

    fn erased_class_filter(&self) -> ClassFilter {
        self.erased_parent().map(ErasedOperator::erased_class_filter).unwrap_or_default().with::<C>()
    }

    fn erased_eq(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn erased_output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        self.output(inputs)
    }

    fn erased_expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.expressions(visit);
    }

    fn erased_map_expressions(
        &self,
        plan: &Plan,
        inputs: &[NodeId],
        map: &mut dyn FnMut(ExprId) -> ExprId,
    ) -> Option<crate::Result<NodeId>> {
        Some(plan.add(self.map_expressions(map)?, inputs))
    }

    fn erased_field(&self, name: &str, plan: &Plan) -> Option<f64> {
        self.field(name, plan)
    }

    fn erased_describe(&self, plan: &Plan) -> String {
        self.describe(plan)
    }
}
