//! Ways for an aggregate to do less: by keeping fewer groups, by skipping files, and by not reading its table at all.

use std::sync::Arc;

use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::aggregates::{AggregateExec, LimitOptions, topk_types_supported};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::udaf::StatisticsArgs as CallStatistics;
use vaterite_algebra::{Aggregate, ColumnId, Direction, Exchange, Grouping, NodeId, NullOrder, Scan};

use super::Builder;
use super::request::{Request, RowLimit};
use super::runtime_filter::{Benefit, DynamicFilter};
use super::subplan::Subplan;
use crate::Result;

impl Builder<'_> {
    /// How `operator` can keep just the groups that its reader needs: any few distinct keys, or the first ones by the
    /// only key or by the only extreme.
    pub(super) fn group_limit(
        &self,
        operator: &AggregateExec,
        limit: RowLimit,
        columns: &[ColumnId],
    ) -> Option<LimitOptions> {
        if !operator.group_expr().is_single() {
            return None;
        }
        let Some(order) = limit.by else {
            let is_distinct = operator.is_unordered_unfiltered_group_by_distinct();
            let is_allowed = self.settings().enable_distinct_aggregation_soft_limit;
            return (is_distinct && is_allowed).then(|| LimitOptions::new(limit.rows));
        };
        // The heap yields its groups in an order of its own, while the operator goes on claiming that of its input.
        if operator.cache().output_ordering().is_some() {
            return None;
        }
        let [(key, _)] = operator.group_expr().expr() else { return None };
        let key_type = key.data_type(&operator.input().schema()).ok()?;
        let is_descending = order.direction == Direction::Descending;
        let value_type = match (operator.aggr_expr(), operator.filter_expr()) {
            ([], _) => key_type.clone(),
            ([call], [None]) => {
                let (field, is_max) = operator.get_minmax_desc()?;
                // A group of NULLs alone never enters the heap.
                let may_be_null = call.expressions().first()?.nullable(&operator.input_schema()).ok()?;
                let misses_nulls = may_be_null && order.nulls == NullOrder::First;
                Some(field.data_type().clone()).filter(|_| is_max == is_descending && !misses_nulls)?
            }
            _ => return None,
        };
        // The heap orders floats by their bits.
        let fits = columns.last() == Some(&order.column)
            && !value_type.is_floating()
            && topk_types_supported(&key_type, &value_type);
        fits.then(|| LimitOptions::new_with_order(limit.rows, is_descending))
    }

    /// The filter by which a lone `min` or `max` without keys keeps rows that cannot change it from its input.
    pub(super) fn add_extreme_filter(
        &mut self,
        id: NodeId,
        aggregate: &Aggregate,
        input: &mut Request,
    ) -> Result<Option<DynamicFilter>> {
        if let (Grouping::Global, [(_, call)]) = (&aggregate.grouping, &aggregate.calls[..])
            && matches!(call.function.name(), "min" | "max")
            && call.function.implementation().is_some()
            && call.filter.is_none()
            && let [argument] = call.args[..]
            && let Some(column) = self.plan.expr(argument).as_column()
            && self.settings().enable_aggregate_dynamic_filter_pushdown
        {
            return self.add_runtime_filter(id, vec![column], Benefit::PRUNING, input);
        }
        Ok(None)
    }

    /// The one row of an aggregate of a whole table, if the exact statistics of its scan have all the values.
    pub(super) fn answered_from_metadata(
        &mut self,
        id: NodeId,
        aggregate: &Aggregate,
        rows: &Subplan,
    ) -> Result<Option<Subplan>> {
        let mut input = self.plan.node(self.plan.node(id).inputs()[0]);
        while input.operator::<Exchange>().is_some() {
            input = self.plan.node(input.inputs()[0]);
        }
        // Above other operators, statistics that claim to be exact are wrong for NULL and for no rows.
        if aggregate.grouping != Grouping::Global
            || input.operator::<Scan>().is_none()
            || aggregate.calls.iter().any(|(_, call)| call.filter.is_some())
            || !self.pushes_down()
        {
            return Ok(None);
        }
        let columns: Vec<ColumnId> = aggregate.calls.iter().map(|&(column, _)| column).collect();
        let statistics = StatisticsContext::new().compute(&*rows.operator, &StatisticsArgs::new())?;
        let value = |call: &Arc<AggregateFunctionExpr>| {
            let field = call.field();
            call.fun().value_from_stats(&CallStatistics {
                statistics: &statistics,
                return_type: field.data_type(),
                is_distinct: call.is_distinct(),
                exprs: &call.expressions(),
            })
        };
        let calls = self.lowered_calls(&aggregate.calls, rows)?;
        let values = calls.iter().map(|call| value(&call.aggregate).map(lit)).collect::<Option<_>>();
        values.map(|values| self.projection(Self::one_row(), &columns, values)).transpose()
    }
}
