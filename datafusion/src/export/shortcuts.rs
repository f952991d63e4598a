//! DataFusion answers an aggregate without keys from statistics where those claim to be exact.
//!
//! That is right for a table. The statistics of a constant are wrong for NULL and for no rows, and the rule can mistake
//! an aggregate further down for the first phase of one with a filter.

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use hashbrown::HashSet;
use vaterite_algebra::{Aggregate, Grouping, NodeId, Plan, Scan};

use super::below_enforcers;

/// `state`, without that rule unless each such aggregate below `root` reads a table.
pub(crate) fn with_sound_shortcuts(state: SessionState, plan: &Plan, root: NodeId) -> SessionState {
    let (mut pending, mut seen) = (vec![root], HashSet::new());
    while let Some(id) = pending.pop() {
        let node = plan.node(id);
        let is_global = node.operator::<Aggregate>().is_some_and(|aggregate| aggregate.grouping == Grouping::Global);
        if is_global && plan.node(below_enforcers(plan, node.inputs()[0])).operator::<Scan>().is_none() {
            let mut rules = state.physical_optimizers().to_vec();
            rules.retain(|rule| rule.name() != AggregateStatistics::new().name());
            return SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(rules).build();
        }
        pending.extend(node.inputs().iter().copied().chain(plan.subqueries(id)).filter(|&child| seen.insert(child)));
    }
    state
}
