//! Sorts and limits.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{FetchType, Limit, LogicalPlan, SkipType, Sort};
use datafusion::physical_expr::{LexOrdering, create_physical_sort_exprs};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use vaterite_algebra::with_stack;

use super::flow::Flow;
use super::runtime_filter::{Lookup, RuntimeFilters};
use super::survey::below_projections;
use super::{Assembler, Operator};
use crate::export::OnePhaseNode;

impl Flow {
    pub(super) fn sorted_within_partitions(self, order: LexOrdering) -> Result<Self> {
        if self.plan.equivalence_properties().ordering_satisfy(order.clone())? {
            return Ok(self);
        }
        let sort = SortExec::new(order, self.plan.clone()).with_preserve_partitioning(self.partitions() > 1);
        Ok(Self::above(Arc::new(sort), [&self]))
    }

    /// In one partition, from partitions that are each in `order`.
    pub(super) fn merged(self, order: LexOrdering, fetch: Option<usize>) -> Self {
        let merge = (self.partitions() > 1).then(|| SortPreservingMergeExec::new(order, self.plan.clone()));
        Self { plan: merge.map_or(self.plan, |merge| Arc::new(merge.with_fetch(fetch))), is_ordered: true, ..self }
    }
}

impl Assembler<'_> {
    pub(super) fn sort(&mut self, Sort { expr, input, fetch }: &Sort, filters: RuntimeFilters) -> Result<Flow> {
        let keys = create_physical_sort_exprs(expr, input.schema(), self.state.execution_props(), &self.subqueries)?;
        let Some(order) = LexOrdering::new(keys) else { return internal_err!("a sort has no key") };
        let Some(count) = *fetch else {
            let rows = self.flow(input, filters.saving_work())?;
            return Ok(rows.sorted_within_partitions(order.clone())?.merged(order, None));
        };
        let (mut filters, keys) =
            (RuntimeFilters::default(), order.iter().map(|key| key.expr.clone()).collect::<Vec<_>>());
        // An aggregate has read all its input before there is a threshold.
        let is_of_groups = is_aggregate(below_projections(input));
        let threshold = (!is_of_groups).then(|| filters.add(&keys, input.schema(), 1.0, Lookup::Direct)).flatten();
        let rows = self.flow(input, filters)?;
        if rows.plan.equivalence_properties().ordering_satisfy(order.clone())? {
            return Ok(Flow { plan: first_of_each_partition(rows.plan.clone(), count)?, ..rows }.merged(order, *fetch));
        }
        let sort = SortExec::new(order.clone(), rows.plan.clone()).with_preserve_partitioning(rows.partitions() > 1);
        let sort = threshold.into_iter().try_fold(sort.with_fetch(*fetch), SortExec::with_dynamic_filter_expr)?;
        let mut sorted = rows.through(sort);
        // An aggregate below a top-N by its key or by an extreme keeps only so many groups. The rule overlooks windows.
        if is_of_groups && !self.has_window {
            sorted.plan = TopKAggregation::new().optimize(sorted.plan, self.config())?;
        }
        Ok(sorted.merged(order, *fetch))
    }

    pub(super) fn limit(&mut self, limit: &Limit) -> Result<Flow> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return internal_err!("a limit is exported with constants");
        };
        let rows = self.flow(&limit.input, RuntimeFilters::default())?.gathered()?;
        if skip == 0 && rows.plan.fetch() == fetch {
            return Ok(rows);
        }
        let limit = GlobalLimitExec::new(rows.plan.clone(), skip, fetch);
        Ok(Flow { is_ordered: true, ..rows.through(limit) })
    }
}

/// A filter must know the limit itself, or it reads on until it has a whole batch.
fn first_of_each_partition(plan: Operator, count: usize) -> Result<Operator> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let input = with_stack(|| first_of_each_partition(projection.input().clone(), count))?;
        return replace_children_if_necessary(plan, vec![input]);
    }
    let limited = (plan.is::<FilterExec>() && plan.fetch().is_none()).then(|| plan.with_fetch(Some(count))).flatten();
    Ok(limited.unwrap_or_else(|| Arc::new(LocalLimitExec::new(plan, count))))
}

fn is_aggregate(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(_)) || OnePhaseNode::within(node).is_some()
}
