//! Every predicate that is applied in a sub-plan.

use std::sync::Arc;

use vaterite_algebra::{
    Aggregate, AnyNode, ExprId, Filter, Join, JoinKind, Limit, NodeId, Project, Scan, SetOperation, Values, Window,
};

use crate::{Answer, Call, ExpressionLineage, Kind, Nature, Provider};

/// The conjuncts of every filter and join at or below a node, in terms of the columns of scans.
///
/// Unlike [`Predicates`](crate::Predicates) they describe the plan, as for matching a materialized view, and
/// need not hold for the result. It is `None` if one cannot be traced, past an outer or anti join, and in a cycle.
#[derive(Clone, Copy, Debug)]
pub struct AllPredicates;

impl Kind for AllPredicates {
    const NAME: &'static str = "all_predicates";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Option<Arc<[ExprId]>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<AllPredicates, AnyNode>()
        .same_for_the_same_rows::<AllPredicates>()
        .same_as_input::<AllPredicates, Project>()
        .same_as_input::<AllPredicates, Aggregate>()
        .same_as_input::<AllPredicates, Window>()
        .same_as_input::<AllPredicates, Limit>()
        .constant::<AllPredicates, Scan>(Some(Arc::default()))
        .constant::<AllPredicates, Values>(Some(Arc::default()))
        .on::<AllPredicates, Filter>(|filter, call| with_own(call, Some((call.input(0), filter.predicate))))
        .on::<AllPredicates, Join>(|join, call| match join.kind {
            JoinKind::Inner => with_own(call, Some((call.node(), join.condition))),
            JoinKind::Semi => {
                let both_sides =
                    call.plan().add(Join::new(JoinKind::Inner, join.condition), &[call.input(0), call.input(1)])?;
                call.forward(both_sides).map(Some)
            }
            _ => Ok(None),
        })
        .on::<AllPredicates, SetOperation>(|_, call| with_own(call, None))
}

/// Those of the inputs, and the conjuncts of a predicate over the columns of some node.
fn with_own(call: &Call<'_, AllPredicates>, own: Option<(NodeId, ExprId)>) -> Answer<AllPredicates> {
    let mut lists = call.inputs().map(|input| call.forward(input)).collect::<crate::Result<Vec<_>>>()?;
    if let Some((node, predicate)) = own {
        for conjunct in call.plan().conjuncts(predicate) {
            lists.push(call.ask(ExpressionLineage, node, conjunct)?);
        }
    }
    Ok(Some(super::support::united(lists)))
}
