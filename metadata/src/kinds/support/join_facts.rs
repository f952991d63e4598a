//! What a join's condition proves about how often rows match.

use vaterite_algebra::{ColumnSet, Comparison, Join, NodeId, Side};

use super::fixed_columns;
use super::keys::Strength;
use crate::{Query, Result, UniqueKeys};

impl Query<'_> {
    /// Whether each row of the other input matches at most one row of `side`, in a join of these inputs.
    pub fn matches_at_most_one(&self, join: &Join, inputs: [NodeId; 2], side: Side) -> Result<bool> {
        let plan = self.plan();
        let (own, other) = (plan.try_node(inputs[side.index()])?, plan.try_node(inputs[side.other().index()])?);
        // The rows of a lateral input differ for each left row, so "each row" of it means nothing.
        if !other.outer_columns().is_disjoint(own.column_set()) {
            return Ok(false);
        }
        let (mut fixed, mut fixed_not_null) = (ColumnSet::new(), ColumnSet::new());
        for (column, comparison) in fixed_columns(plan, join.condition, own.column_set()) {
            fixed.insert(column);
            if comparison == Comparison::Eq {
                fixed_not_null.insert(column);
            }
        }
        let keys = self.get(UniqueKeys, inputs[side.index()])?;
        Ok(keys
            .all()
            .iter()
            .any(|key| key.columns.is_subset(if key.strength == Strength::Strict { &fixed } else { &fixed_not_null })))
    }
}
