//! What the operators of an exported plan are estimated to yield.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use hashbrown::HashMap;
use vaterite_algebra::{ColumnSet, HashJoin, JoinKind, NodeId, Side};
use vaterite_metadata::{PopulationSize, Query, RowCount};

use crate::Result;

/// Names a node of an exported plan for as long as that lives.
pub(crate) fn address(node: &LogicalPlan) -> usize {
    std::ptr::from_ref(node).addr()
}

/// Exported operators, each with the node that has its rows.
pub(crate) type Origins = Vec<(Arc<LogicalPlan>, NodeId)>;

#[derive(Default)]
pub(crate) struct Estimates(HashMap<usize, Estimated>);

struct Estimated {
    rows: Option<f64>,
    matched_share: Option<f64>,
    /// Keeps its address from being used again.
    _operator: Arc<LogicalPlan>,
}

impl Estimates {
    pub(crate) fn add(&mut self, query: &Query<'_>, origins: Origins) -> Result<()> {
        for (operator, node) in origins {
            let (rows, matched_share) = (query.get(RowCount, node)?.value(), matched_share(query, node)?);
            self.0.insert(address(&operator), Estimated { rows, matched_share, _operator: operator });
        }
        Ok(())
    }

    pub(crate) fn rows(&self, operator: &LogicalPlan) -> Option<f64> {
        self.0.get(&address(operator))?.rows
    }

    /// At most this share of the rows that probe a hash join find their key.
    pub(crate) fn matched_share(&self, join: &LogicalPlan) -> Option<f64> {
        self.0.get(&address(join))?.matched_share
    }
}

fn matched_share(query: &Query<'_>, id: NodeId) -> Result<Option<f64>> {
    let (plan, node) = (query.plan(), query.plan().node(id));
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
