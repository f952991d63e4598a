//! The standard rules, by the operator at their top. Each says why it is valid, or where its guard matters.

pub(crate) mod aggregate;
pub(crate) mod aggregate_join;
pub(crate) mod empty;
pub(crate) mod filter;
pub(crate) mod join;
pub(crate) mod join_predicates;
mod join_removal;
pub(crate) mod limit;
pub(crate) mod project;
mod pushdown;
pub(crate) mod reduce;
pub(crate) mod semi_join;
pub(crate) mod set_operation;
pub(crate) mod sort;

use vaterite_algebra::{ColumnSet, NodeId};

use crate::{Match, Result};

/// What a rule's action gives.
type Offer = Result<Option<NodeId>>;

impl<'a> Match<'a> {
    fn columns_of(&self, node: NodeId) -> &'a ColumnSet {
        self.plan().node(node).column_set()
    }

    /// The two inputs of the join that matched `operand`.
    fn sides(&self, operand: usize) -> [NodeId; 2] {
        [self.input(operand, 0), self.input(operand, 1)]
    }

    /// The node that matched `operand`, over other inputs.
    fn over(&self, operand: usize, inputs: &[NodeId]) -> Result<NodeId> {
        Ok(self.plan().with_inputs(self.node(operand), inputs)?)
    }
}

/// A rewrite may copy a definition into an expression up to this many terms. Repeated copying would double it each time.
const LARGEST_INLINED: u32 = 2000;
