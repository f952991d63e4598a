//! The standard implementations and enforcers of the batch convention.

mod aggregate;
mod enforcers;
mod join;
mod unary;

use vaterite_algebra::{
    Aggregate, Cut, Distribution, Filter, Group, Hint, Join, Limit, NodeId, Plan, Project, Sort, Window,
};

use crate::{Implementation, Request, Traits};

pub(crate) fn implementations() -> [Implementation; 15] {
    [
        Implementation::of::<Join>("HashJoin", join::hash),
        Implementation::of::<Join>("MergeJoin", join::merge),
        Implementation::of::<Join>("NestedLoopJoin", join::nested_loops),
        Implementation::of::<Join>("IndexJoin", join::index),
        Implementation::of::<Aggregate>("OnePhaseAggregate", aggregate::one_phase),
        Implementation::of::<Aggregate>("TwoPhaseAggregate", aggregate::two_phases),
        Implementation::of::<Sort>("SortPlacement", unary::sort),
        Implementation::of::<Limit>("LimitPlacement", unary::limit),
        Implementation::of::<Window>("WindowPlacement", unary::window),
        Implementation::of::<Project>(KEEP_TRAITS, unary::project),
        Implementation::of::<Filter>(KEEP_TRAITS, |_, request| unary::keeping_traits(request)),
        Implementation::of::<Hint>(KEEP_TRAITS, |_, request| unary::keeping_traits(request)),
        Implementation::of::<Cut>(KEEP_TRAITS, |_, request| unary::cut(request)),
        Implementation::enforcer("EnforceDistribution", enforcers::exchange),
        Implementation::enforcer("EnforceOrder", enforcers::sort),
    ]
}

const KEEP_TRAITS: &str = "KeepTraits";

impl Request<'_> {
    /// Traits with `distribution`, which says nothing where there is just one partition.
    fn spread(&self, distribution: Distribution) -> Traits {
        Traits::batch().with_distribution(if self.pricing().is_parallel() { distribution } else { Distribution::Any })
    }

    /// What a node needs of the input whose order it shows: one partition, and no exchange after a sort.
    fn gathered(&self, input: NodeId) -> Traits {
        self.spread(if comes_from_a_sort(self.plan(), input) { Distribution::Any } else { Distribution::Single })
    }
}

/// Whether the rows are those of a sort, in its one partition and its order.
fn comes_from_a_sort(plan: &Plan, mut id: NodeId) -> bool {
    loop {
        let node = plan.node(id);
        let keeps_order = || {
            node.operator::<Project>().is_some()
                || node.operator::<Filter>().is_some()
                || node.operator::<Limit>().is_some()
                || node.operator::<Hint>().is_some()
        };
        id = match node.operator::<Group>() {
            // Ids fall on the way down, which rules out a cycle.
            Some(group) if let Some(&oldest) = group.members().first().filter(|&&oldest| oldest < id) => oldest,
            None if keeps_order() => node.inputs()[0],
            _ => return node.operator::<Sort>().is_some(),
        };
    }
}
