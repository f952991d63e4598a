//! The entry point.

use vaterite_algebra::NodeId;
use vaterite_metadata::Query;

use crate::rewrite::bottom_up;
use crate::{Result, build_side, distinct};

/// Turns a logical plan into a physical one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Planner {}

/// What a [`Planner`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    /// The root of the new plan. It has the same columns as the old one, in the same order.
    pub root: NodeId,
}

impl Planner {
    /// The default planner.
    pub fn new() -> Self {
        Self::default()
    }

    /// Optimizes the plan below `root`, subqueries included. New nodes are added to the query's plan.
    pub fn optimize(&self, query: &Query<'_>, root: NodeId) -> Result<Optimized> {
        let logical = bottom_up(query.plan(), root, &mut |node| distinct::drop_if_unique(query, node))?;
        let root = bottom_up(query.plan(), logical, &mut |node| build_side::choose(query, node))?;
        Ok(Optimized { root })
    }
}
