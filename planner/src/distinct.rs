//! Drops a `DISTINCT` over input that is already unique.

use vaterite_algebra::{Aggregate, Grouping, NodeId};
use vaterite_metadata::{Query, UniqueKeys};

use crate::Result;

/// The key must be strict: over a `UNIQUE` column with two NULLs, `DISTINCT` still removes a row.
pub(crate) fn drop_if_unique(query: &Query<'_>, node: NodeId) -> Result<NodeId> {
    let plan = query.plan();
    let Some(Aggregate { grouping: Grouping::Keys(keys), calls, .. }) = plan.node(node).operator() else {
        return Ok(node);
    };
    let input = plan.node(node).inputs()[0];
    if !calls.is_empty() || !query.get(UniqueKeys, input)?.is_unique(&keys[..].into()) {
        return Ok(node);
    }
    Ok(if plan.node(input).columns() == keys { input } else { plan.build_on(input).keep(keys)?.node() })
}
