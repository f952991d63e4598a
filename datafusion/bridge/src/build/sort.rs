//! Sorts and top-Ns.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::SortOrderPushdownResult;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use vaterite_algebra::{
    Aggregate, Direction, Distribution, Exchange, NodeId, NullOrder, PartitionSort, Project, Ref, Sort, SortKey,
};

use super::Builder;
use super::limit::stopping_after;
use super::request::{Request, RowLimit};
use super::runtime_filter::{Benefit, DynamicFilter};
use super::subplan::Subplan;
use crate::Result;
use crate::guards::false_keys::without_keys;
use crate::guards::false_orders::{known_only_by, recognized};

impl Subplan {
    pub(super) fn sorted_within_partitions(mut self, order: LexOrdering) -> Result<Self> {
        self.operator = without_keys(self.operator);
        if self.is_sorted_by(&order)? {
            return Ok(self);
        }
        let operator = recognized(&order, Arc::new(self.sort_operator(order.clone())));
        Ok(Self { operator, is_ordered: false, ..self })
    }

    fn sort_operator(&self, order: LexOrdering) -> SortExec {
        SortExec::new(order, self.operator.clone()).with_preserve_partitioning(self.partitions() > 1)
    }

    /// In one partition, from partitions that are each in `order`.
    pub(super) fn merged(mut self, order: LexOrdering, fetch: Option<usize>) -> Self {
        if self.partitions() > 1 {
            let input = known_only_by(&order, self.operator);
            self.operator = Arc::new(SortPreservingMergeExec::new(order, input).with_fetch(fetch));
        }
        Self { is_ordered: true, ..self }
    }
}

impl Builder<'_> {
    pub(super) async fn sort(&mut self, id: NodeId, sort: &Sort, request: Request) -> Result<Subplan> {
        let node = self.plan.node(id);
        let input = node.inputs()[0];
        let limit = request.first_rows().filter(|limit| self.is_worth_a_heap(limit.rows, input));
        let ranks = request.ranks;
        let mut below =
            Request { limit: None, ranks: None, ..request }.and_columns(sort.keys.iter().map(|key| key.column));
        below.filters = below.filters.saving_work();
        let threshold = match limit {
            Some(limit) => self.offer_top_n(id, sort, limit, &mut below)?,
            None => None,
        };

        // An exchange that gathers the rows runs above the sorts of their partitions, as a merge.
        let gathers = |exchange: &Exchange| exchange.distribution == Distribution::Single;
        let is_gathered = self.plan.node(input).operator().is_some_and(gathers);
        let mut rows = if is_gathered && self.settings().repartition_sorts {
            let partitions = self.node(self.plan.node(input).inputs()[0], below).await?;
            self.finished(input, partitions)?
        } else {
            self.node(input, below).await?
        };
        let Some(order) = self.ordering(&rows, &sort.keys)? else { return Ok(rows) };
        if node.operator::<PartitionSort>().is_some() && !is_gathered && limit.is_none() {
            return match ranks {
                Some(ranks) => ranks.sorted(id, rows, order),
                None => rows.sorted_within_partitions(order),
            };
        }

        let fetch = limit.map(|limit| limit.rows);
        rows.operator = without_keys(rows.operator);
        if self.read_in_order(&mut rows, &order)? {
            if let Some(count) = fetch.filter(|_| self.pushes_down()) {
                rows.operator = stopping_after(rows.operator, count)?;
            }
        } else {
            let operator = rows.sort_operator(order.clone()).with_fetch(fetch);
            rows = rows.through(threshold.into_iter().try_fold(operator, SortExec::with_dynamic_filter_expr)?);
        }
        rows.cuts.extend(limit.map(|limit| limit.applied_at(id)));
        Ok(rows.merged(order, fetch))
    }

    /// A heap takes several times as long for a row that enters it as a sort does, and cannot spill.
    fn is_worth_a_heap(&self, kept: usize, input: NodeId) -> bool {
        const LARGEST_SHARE: f64 = 0.02;
        let is_small_share = self.estimates.rows(input).is_some_and(|rows| kept as f64 <= rows * LARGEST_SHARE);
        kept <= self.state.config().batch_size().max(8192) || is_small_share
    }

    /// It is `None` without keys.
    fn ordering(&mut self, rows: &Subplan, keys: &[SortKey]) -> Result<Option<LexOrdering>> {
        let physical = |key: &SortKey| {
            let options = SortOptions::new(key.direction == Direction::Descending, key.nulls == NullOrder::First);
            Ok(PhysicalSortExpr::new(self.key(rows, key.column)?, options))
        };
        Ok(LexOrdering::new(keys.iter().map(physical).collect::<Result<Vec<_>>>()?))
    }

    /// Tells the input of a top-N what it can leave out, and gives the threshold if that is a runtime filter.
    fn offer_top_n(
        &mut self,
        id: NodeId,
        sort: &Sort,
        limit: RowLimit,
        input: &mut Request,
    ) -> Result<Option<DynamicFilter>> {
        // An aggregate has read all its input before there is a threshold, but it can keep fewer groups.
        if self.sorts_groups(id) {
            if let [key] = sort.keys[..]
                && self.settings().enable_topk_aggregation
                && self.pushes_down()
            {
                input.limit = Some(RowLimit { owner: id, rows: limit.rows, by: Some(key) });
            }
            return Ok(None);
        }
        if sort.keys.is_empty() || !self.settings().enable_topk_dynamic_filter_pushdown {
            return Ok(None);
        }
        self.add_runtime_filter(id, sort.keys.iter().map(|key| key.column).collect(), Benefit::PRUNING, input)
    }

    fn sorts_groups(&self, sort: NodeId) -> bool {
        let mut node = self.plan.node(self.plan.node(sort).inputs()[0]);
        while node.operator::<Exchange>().is_some()
            || node.operator::<Project>().is_some() && node.operator::<Ref>().is_none()
        {
            node = self.plan.node(node.inputs()[0]);
        }
        node.operator::<Aggregate>().is_some()
    }

    /// Has a scan read its files in `order`, or as near to it as it can, and says whether the rows need no sort.
    fn read_in_order(&self, rows: &mut Subplan, order: &LexOrdering) -> Result<bool> {
        if rows.is_sorted_by(order)? {
            return Ok(true);
        }
        if self.settings().enable_sort_pushdown
            && let SortOrderPushdownResult::Exact { inner } | SortOrderPushdownResult::Inexact { inner } =
                rows.operator.try_pushdown_sort(order)?
        {
            rows.operator = without_keys(inner);
            return rows.is_sorted_by(order);
        }
        Ok(false)
    }
}
