//! The estimates that the builder reads. They are gathered first, since a metadata query cannot be held across `await`.

use hashbrown::HashMap;
use vaterite_algebra::{ColumnSet, HashJoin, JoinKind, NodeId, Side};
use vaterite_metadata::{ColumnUniqueness, PopulationSize, Query, RowCount};

use crate::Result;

/// The estimated rows of the nodes of a plan.
#[derive(Debug, Default)]
pub struct Estimates(HashMap<NodeId, Estimated>);

#[derive(Debug)]
struct Estimated {
    rows: Option<f64>,
    matched_share: Option<f64>,
    may_visit_needless_pairs: bool,
}

impl Estimates {
    /// Those of all nodes below `roots`, subqueries included.
    pub fn of(query: &Query<'_>, roots: &[NodeId]) -> Result<Self> {
        let plan = query.plan();
        let mut estimates = HashMap::new();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if !estimates.contains_key(&id) {
                let rows = query.get(RowCount, id)?.value();
                let matched_share = matched_share(query, id)?;
                let may_visit_needless_pairs = may_visit_needless_pairs(query, id)?;
                estimates.insert(id, Estimated { rows, matched_share, may_visit_needless_pairs });
                pending.extend(plan.node(id).inputs().iter().copied().chain(plan.subqueries(id)));
            }
        }
        Ok(Self(estimates))
    }

    pub(super) fn rows(&self, node: NodeId) -> Option<f64> {
        self.0.get(&node)?.rows
    }

    /// At most this share of the rows that probe a hash join find their key.
    pub(super) fn matched_share(&self, join: NodeId) -> Option<f64> {
        self.0.get(&join)?.matched_share
    }

    /// Whether a hash join needs only one of equal right rows, and both its inputs may repeat a key.
    pub(super) fn may_visit_needless_pairs(&self, join: NodeId) -> bool {
        self.0.get(&join).is_some_and(|it| it.may_visit_needless_pairs)
    }
}

fn may_visit_needless_pairs(query: &Query<'_>, id: NodeId) -> Result<bool> {
    let plan = query.plan();
    let node = plan.node(id);
    let (Some(HashJoin { join, .. }), &[left, right]) = (node.operator(), node.inputs()) else { return Ok(false) };
    let condition = plan.expr(join.condition);
    if join.kind.outputs_right() || condition.is_volatile() {
        return Ok(false);
    }
    let read = condition.columns().intersection(plan.node(right).column_set());
    let is_unique = |side| query.matches_at_most_one(join, [left, right], side);
    Ok(!read.is_empty()
        && !is_unique(Side::Left)?
        && !is_unique(Side::Right)?
        && !query.ask(ColumnUniqueness, right, read)?)
}

fn matched_share(query: &Query<'_>, id: NodeId) -> Result<Option<f64>> {
    let plan = query.plan();
    let node = plan.node(id);
    let Some(HashJoin { join, build, .. }) = node.operator() else { return Ok(None) };
    let [loaded, probe] = [*build, build.other()].map(|side| node.inputs()[side.index()]);
    let rows = |node| query.get(RowCount, node);
    let share = if join.kind == JoinKind::Inner || (join.kind, *build) == (JoinKind::Semi, Side::Right) {
        rows(id)?.zip(rows(probe)?, |result, probing| result / probing)
    } else {
        let keys: ColumnSet = plan.expr(join.condition).columns().intersection(plan.node(probe).column_set());
        let values = query.ask(PopulationSize, probe, keys)?.min(rows(probe)?);
        rows(loaded)?.zip(values, |loaded, values| loaded / values)
    };
    Ok(share.value().map(|share| share.min(1.0)))
}
