//! The first rows of each group, for a filter on `row_number` or `rank`, by a heap for each group and not a full sort.

use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::sorts::partitioned_topk::{PartitionedTopKExec, WindowFnKind};
use vaterite_algebra::{Comparison, ExprId, ExprKind, NodeId, PartitionSort, Value, Window};

use super::Builder;
use super::subplan::Subplan;
use crate::Result;
use crate::guards::false_keys::without_keys;
use crate::guards::may_spill;
use crate::profile::Cut;

/// A heap is slow to make, so there must be few of them, and they must drop most rows.
const MOST_KEPT_ROWS: f64 = 20_000.0;
const MOST_KEPT_SHARE: f64 = 0.01;

/// The reader of a window needs only the rows up to this rank.
#[derive(Clone, Copy)]
pub(super) struct RankLimit {
    owner: NodeId,
    rank: usize,
    function: WindowFnKind,
    partition_keys: usize,
}

impl Builder<'_> {
    /// That of the filter `id`, if it stands above a window with a sort of its own.
    pub(super) fn rank_limit(&self, id: NodeId, predicate: ExprId) -> Option<RankLimit> {
        let plan = self.plan;
        let input = plan.node(id).inputs()[0];
        let window = plan.node(input).operator::<Window>()?;
        let sort = &plan.node(plan.node(input).inputs()[0]).operator::<PartitionSort>()?.sort;
        let [(rank, call)] = &window.calls[..] else { return None };
        let function = match call.call.function.name() {
            "row_number" => WindowFnKind::RowNumber,
            "rank" => WindowFnKind::Rank,
            _ => return None,
        };
        let last_rank = |conjunct| {
            let (&ExprKind::Compare(op), &[value, bound]) = plan.expr(conjunct).parts() else { return None };
            let bound = match *plan.expr(bound).as_literal()? {
                Value::Integer(bound) | Value::Decimal { unscaled: bound, scale: 0 } => usize::try_from(bound).ok()?,
                _ => return None,
            };
            match op {
                _ if plan.widened_column(value) != Some(*rank) => None,
                Comparison::Eq | Comparison::LtEq => Some(bound),
                Comparison::Lt => bound.checked_sub(1),
                _ => None,
            }
        };
        // With more conjuncts, the estimate would not tell how many groups there are.
        let rank = last_rank(predicate).filter(|&rank| rank > 0)?;
        let (groups, order) = sort.keys.split_at_checked(window.partition_by.len())?;
        let is_own_sort = groups.iter().map(|key| key.column).eq(window.partition_by.iter().copied())
            && !groups.is_empty()
            && !order.is_empty()
            && order == window.order_by;
        let pays = self.estimates.rows(id)? <= MOST_KEPT_ROWS.min(self.estimates.rows(input)? * MOST_KEPT_SHARE);
        (is_own_sort && pays && self.pushes_down() && !may_spill(self.state)).then_some(RankLimit {
            owner: id,
            rank,
            function,
            partition_keys: groups.len(),
        })
    }
}

impl RankLimit {
    /// What the sort `id` of `rows` has to yield.
    pub(super) fn sorted(self, id: NodeId, mut rows: Subplan, order: LexOrdering) -> Result<Subplan> {
        let keys: Vec<_> = order.iter().take(self.partition_keys).map(|key| key.expr.clone()).collect();
        let is_together = rows.partitions() == 1 || rows.is_clustered_by(&keys);
        if !is_together || order.len() <= self.partition_keys || rows.is_sorted_by(&order)? {
            return rows.sorted_within_partitions(order);
        }
        let input = without_keys(rows.operator.clone());
        let operator = PartitionedTopKExec::try_new(input, order, self.partition_keys, self.rank, self.function)?;
        rows.cuts.push(Cut { owner: self.owner, applied_at: id, harmless_counts: None });
        Ok(Subplan { is_ordered: false, ..rows.through(operator) })
    }
}
