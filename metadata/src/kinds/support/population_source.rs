//! Skips the nodes that would only forward a question about population size.

use vaterite_algebra::{ColumnSet, Filter, HashJoin, Join, NodeId, Plan, Project};

/// The lowest node that has the [`PopulationSize`](crate::PopulationSize) of `columns` that `id` has.
///
/// It skips just the nodes whose built-in handlers forward the question, so it is for chains without others.
#[inline]
pub(crate) fn population_source(plan: &Plan, mut id: NodeId, columns: &ColumnSet) -> NodeId {
    loop {
        let node = plan.node(id);
        let has_all = |input: NodeId| columns.is_subset(plan.node(input).column_set());
        id = match *node.inputs() {
            [input] if node.exact_operator::<Project>().is_some_and(|project| project.computed().is_empty()) => input,
            [input]
                if node.exact_operator::<Filter>().is_some_and(|filter| reads_only_others(plan, filter, columns)) =>
            {
                input
            }
            [left, right] if node.exact_operator::<Join>().is_some() || node.exact_operator::<HashJoin>().is_some() => {
                let Some(input) = [right, left].into_iter().find(|&input| has_all(input)) else { return id };
                input
            }
            _ => return id,
        };
    }
}

#[inline]
fn reads_only_others(plan: &Plan, filter: &Filter, columns: &ColumnSet) -> bool {
    let read = plan.expr(filter.predicate).columns();
    !read.is_empty() && columns.is_disjoint(read)
}
