//! Aggregates and windows.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, Window};
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_planner::create_window_expr;

use super::flow::{Flow, Work};
use super::runtime_filter::RuntimeFilters;
use super::{Assembler, position_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phases {
    One,
    Two,
}

impl Assembler<'_> {
    fn grouping(&self, keys: &[Expr], input: &DFSchema) -> Result<PhysicalGroupBy> {
        let named = |key: &Expr| Ok((self.lower(key, input)?, key.schema_name().to_string()));
        let [set @ Expr::GroupingSet(GroupingSet::GroupingSets(sets))] = keys else {
            return Ok(match keys {
                [] => PhysicalGroupBy::new(Vec::new(), Vec::new(), Vec::new(), false),
                _ => PhysicalGroupBy::new_single(keys.iter().map(named).collect::<Result<_>>()?),
            });
        };
        let all = datafusion::logical_expr::utils::grouping_set_to_exprlist(std::slice::from_ref(set))?;
        let keys = all.iter().map(|key| named(key)).collect::<Result<Vec<_>>>()?;
        let nulls = keys
            .iter()
            .map(|(key, name)| Ok((lit(ScalarValue::try_new_null(&key.data_type(input.as_arrow())?)?), name.clone())));
        let nulls = nulls.collect::<Result<_>>()?;
        let left_out = sets.iter().map(|set| all.iter().map(|key| !set.contains(key)).collect()).collect();
        Ok(PhysicalGroupBy::new(keys, nulls, left_out, true))
    }

    pub(super) fn aggregate(
        &mut self,
        Aggregate { input, group_expr, aggr_expr, .. }: &Aggregate,
        phases: Phases,
        filters: RuntimeFilters,
    ) -> Result<Flow> {
        // A filter on the keys drops whole groups.
        let filters = filters.below(|output| position_of(group_expr.get(output)?, input.schema()));
        let rows = self.flow(input, filters.saving_work())?;

        let (schema, grouping) = (rows.plan.schema(), self.grouping(group_expr, input.schema())?);
        let lower = |call| {
            let (properties, subqueries) = (self.state.execution_props(), &self.subqueries);
            let lowered =
                LoweredAggregateBuilder::new(call, input.schema(), &schema, properties, subqueries).build()?;
            Ok((lowered.aggregate, lowered.filter))
        };
        let (calls, conditions): (Vec<_>, Vec<_>) = aggr_expr.iter().map(lower).collect::<Result<_>>()?;
        let phase = |mode, grouping: PhysicalGroupBy, rows: Flow| -> Result<Flow> {
            let (calls, conditions) = (calls.clone(), conditions.clone());
            let aggregate =
                AggregateExec::try_new(mode, grouping, calls, conditions, rows.plan.clone(), schema.clone())?;
            Ok(Flow::above(Arc::new(aggregate), [&rows]))
        };

        let (keys, is_plain) = (grouping.input_exprs(), grouping.is_single());
        let rows = match phases {
            Phases::One if is_plain => self.grouped(rows, keys.clone())?,
            _ => self.spread(rows, Work::Heavy)?,
        };
        match rows.partitions() {
            1 if is_plain => return phase(AggregateMode::Single, grouping, rows),
            _ if is_plain && !keys.is_empty() && rows.is_grouped_by(&keys) => {
                return phase(AggregateMode::SinglePartitioned, grouping, rows);
            }
            _ => {}
        }
        let (last, partial) = (grouping.as_final(), phase(AggregateMode::Partial, grouping, rows)?);
        if keys.is_empty() || self.target_partitions() == 1 {
            return phase(AggregateMode::Final, last, partial.gathered()?);
        }
        let keys = last.input_exprs();
        phase(AggregateMode::FinalPartitioned, last, self.hashed(partial, keys)?)
    }

    pub(super) fn window(&mut self, Window { input, window_expr, schema }: &Window) -> Result<Flow> {
        let lower = |call| create_window_expr(call, schema, self.state.execution_props(), &self.subqueries);
        let calls = window_expr.iter().map(lower).collect::<Result<Vec<_>>>()?;
        let (keys, order) = calls.first().map(|call| (call.partition_by(), call.order_by())).unwrap_or_default();
        // Any order of the partitions would do. That of a plain `ORDER BY` may spare a later sort.
        let ascending = |key| PhysicalSortExpr::new_default(key).nulls_last();
        let order = LexOrdering::new(keys.iter().cloned().map(ascending).chain(order.iter().cloned()));

        self.has_window = true;
        let rows = self.flow(input, RuntimeFilters::default())?;
        let rows = match order {
            None => rows.gathered()?,
            Some(order) if keys.is_empty() => rows.sorted_within_partitions(order.clone())?.merged(order, None),
            Some(order) => self.grouped(rows, keys.to_vec())?.sorted_within_partitions(order)?,
        };
        let (plan, is_partitioned) = (rows.plan.clone(), rows.partitions() > 1);
        Ok(if calls.iter().all(|call| call.uses_bounded_memory()) {
            rows.through(BoundedWindowAggExec::try_new(calls, plan, InputOrderMode::Sorted, is_partitioned)?)
        } else {
            rows.through(WindowAggExec::try_new(calls, plan, is_partitioned)?)
        })
    }
}
