//! Aggregates.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregate, LoweredAggregateBuilder};
use datafusion::physical_expr::expressions::{case, cast, is_not_null, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use hashbrown::HashMap;
use indexmap::IndexSet;
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, Grouping, GroupingSets, HashAggregate, NodeId, Phases, Plan, Project,
};

use super::exchange::Work;
use super::projection::Placement;
use super::request::{Request, RowLimit};
use super::runtime_filter::DynamicFilter;
use super::subplan::{PhysicalValue, Subplan};
use super::{Builder, enforce};
use crate::export::aggregate::Calls;
use crate::guards::false_constants::opaque_physical;
use crate::guards::false_keys::with_few_keys;
use crate::guards::view_keys::group_key_type;
use crate::{Error, Result, guarded_expr};

/// What the phases of one aggregate have in common.
struct Aggregation {
    id: NodeId,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    filters: Vec<Option<PhysicalValue>>,
    input_schema: SchemaRef,
    /// The keys and then the calls.
    columns: Vec<ColumnId>,
    limit: Option<RowLimit>,
    /// The least or greatest value so far, by which a scan can skip files.
    bound: Option<DynamicFilter>,
}

/// The input columns that `call` reads.
pub(super) fn columns_read<'a>(plan: &'a Plan, call: &'a AggregateCall) -> impl Iterator<Item = ColumnId> + 'a {
    call.expressions().flat_map(|expr| plan.expr(expr).columns()).chain(call.order_by.iter().map(|key| key.column))
}

/// Whether sorted input would neither save the aggregate memory nor show in its result.
fn is_plain_total(aggregate: &Aggregate) -> bool {
    let ignores_order = |call: &AggregateCall| matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max");
    aggregate.grouping == Grouping::Global && aggregate.calls.iter().all(|(_, call)| ignores_order(call))
}

impl Builder<'_> {
    pub(super) async fn aggregate(&mut self, id: NodeId, aggregate: &Aggregate, request: Request) -> Result<Subplan> {
        let plan = self.plan;
        let node = plan.node(id);
        let keys = match &aggregate.grouping {
            Grouping::Global if aggregate.calls.is_empty() => return Ok(Self::one_row()),
            Grouping::Sets(sets) if sets.sets.is_empty() => return self.no_rows(node.columns()),
            Grouping::Global | Grouping::Sets(_) => &[][..],
            Grouping::Keys(keys) => keys,
            other => return Err(Error::unsupported(format!("the grouping {other:?}"))),
        };
        let phases = node.operator::<HashAggregate>().map_or(Phases::Two, |hash| hash.phases);

        let read = aggregate.calls.iter().flat_map(|(_, call)| columns_read(plan, call));
        let mut below = Request::of(read.chain(aggregate.grouping.input_columns()).collect());
        // A filter on the keys drops whole groups.
        below.filters = request.filters.below(|column| keys.contains(&column).then_some(column)).saving_work();
        let bound = self.add_extreme_filter(id, aggregate, &mut below)?;
        let mut rows = self.node(node.inputs()[0], below).await?;
        if let Some(answer) = self.answered_from_metadata(id, aggregate, &rows)? {
            return Ok(answer);
        }
        let is_in_one_phase = phases == Phases::One && !matches!(aggregate.grouping, Grouping::Sets(_));
        rows = match is_in_one_phase {
            true => {
                let keys = self.keys(&rows, keys)?;
                self.clustered(rows, keys)?
            }
            false if is_plain_total(aggregate) => self.spread_in_any_order(rows, Work::Heavy)?,
            false => self.spread(rows, Work::Heavy)?,
        };

        let Calls { mut calls, precomputed } = Calls::of(plan, aggregate);
        let spellings = self.exporter.add_spellings(&aggregate.grouping, &mut calls)?;
        if !precomputed.is_empty() {
            let read = calls.iter().flat_map(|(_, call)| columns_read(plan, call));
            let columns: ColumnSet = read.chain(aggregate.grouping.input_columns()).collect();
            let project = Project::new(columns.as_slice().to_vec(), precomputed);
            rows = self.projected(rows, &project, &columns, Placement::InPlace)?;
        }
        let (rows, grouping, mut columns) = match &aggregate.grouping {
            Grouping::Sets(sets) => self.grouping_sets(rows, sets)?,
            _ => {
                let grouping = self.plain_grouping(&rows, keys)?;
                (rows, grouping, keys.to_vec())
            }
        };
        columns.extend(calls.iter().map(|&(column, _)| column));
        let (calls, filters) =
            self.lowered_calls(&calls, &rows)?.into_iter().map(|it| (it.aggregate, it.filter)).unzip();
        let input_schema = rows.operator.schema();
        let aggregation = Aggregation { id, calls, filters, input_schema, columns, limit: request.limit, bound };
        let groups = self.phases(&aggregation, grouping, rows)?;
        let groups = self.with_spellings(groups, &spellings)?;
        self.with_unused_keys(groups, &request.columns)
    }

    fn with_spellings(&mut self, groups: Subplan, spellings: &HashMap<ColumnId, ColumnId>) -> Result<Subplan> {
        if spellings.is_empty() {
            return Ok(groups);
        }
        let mut columns = groups.columns.clone();
        columns.retain(|column| !spellings.values().any(|spelling| spelling == column));
        let mut values = groups.values(&columns)?;
        for (column, value) in columns.iter().zip(&mut values) {
            if let Some(&spelling) = spellings.get(column) {
                // A grouping set may have made the key NULL.
                *value = case(None, vec![(is_not_null(value.clone())?, groups.column(spelling)?)], None)?;
            }
        }
        self.projection(groups, &columns, values)
    }

    fn plain_grouping(&mut self, rows: &Subplan, keys: &[ColumnId]) -> Result<PhysicalGroupBy> {
        if keys.is_empty() {
            return Ok(PhysicalGroupBy::new(Vec::new(), Vec::new(), Vec::new(), false));
        }
        Ok(PhysicalGroupBy::new_single(self.named_keys(rows, keys)?))
    }

    fn named_keys(&mut self, rows: &Subplan, keys: &[ColumnId]) -> Result<Vec<(PhysicalValue, String)>> {
        let schema = rows.operator.schema();
        let named = |&key: &ColumnId| {
            let value = self.key(rows, key)?;
            let data_type = group_key_type(&value.data_type(&schema)?, self.state);
            Ok((cast(value, &schema, data_type)?, self.exporter.field(key)?.name().clone()))
        };
        keys.iter().map(named).collect()
    }

    /// The input with a column for each key, the grouping, and the columns that this outputs.
    fn grouping_sets(
        &mut self,
        rows: Subplan,
        sets: &GroupingSets,
    ) -> Result<(Subplan, PhysicalGroupBy, Vec<ColumnId>)> {
        // The bits of the grouping id follow the order of first use.
        let used: IndexSet<usize> = sets.sets.iter().flatten().copied().collect();
        let mut keys: Vec<ColumnId> = used.iter().map(|&key| sets.keys[key].0).collect();

        // Two keys may read the same input. What DataFusion knew of that, such as that it is constant or sorted, it
        // would believe of the groups too, though some sets make it NULL.
        let mut values = rows.values(&rows.columns)?;
        let mut nulls = Vec::with_capacity(used.len());
        for &(output, input) in used.iter().map(|&key| &sets.keys[key]) {
            let field = self.exporter.field(output)?;
            values.push(opaque_physical(rows.column_as(input, field.data_type())?)?);
            let null = ScalarValue::try_new_null(&group_key_type(field.data_type(), self.state))?;
            nulls.push((lit(null), field.name().clone()));
        }
        let columns = [&rows.columns[..], &keys].concat();
        let rows = self.projection(rows, &columns, values)?;

        let left_out = sets.sets.iter().map(|set| used.iter().map(|key| !set.contains(key)).collect()).collect();
        let grouping = PhysicalGroupBy::new(self.named_keys(&rows, &keys)?, nulls, left_out, true);
        keys.push(sets.set_id);
        Ok((rows, grouping, keys))
    }

    /// A key that no grouping set uses is always NULL.
    fn with_unused_keys(&mut self, groups: Subplan, wanted: &ColumnSet) -> Result<Subplan> {
        if wanted.is_subset(&groups.columns[..].into()) {
            return Ok(groups);
        }
        let mut values = Vec::with_capacity(wanted.len());
        for column in wanted {
            values.push(match groups.columns.contains(&column) {
                true => groups.column(column)?,
                false => lit(ScalarValue::try_new_null(self.exporter.field(column)?.data_type())?),
            });
        }
        self.projection(groups, wanted.as_slice(), values)
    }

    pub(super) fn lowered_calls(
        &mut self,
        calls: &[(ColumnId, AggregateCall)],
        input: &Subplan,
    ) -> Result<Vec<LoweredAggregate>> {
        let schema = self.exporter.schema(&input.columns)?;
        let physical = input.operator.schema();
        let mut lowered = Vec::with_capacity(calls.len());
        for (column, call) in calls {
            let call = guarded_expr(self.exporter.aggregate_call(call, &schema)?, &schema)?;
            let call = call.alias(self.exporter.field(*column)?.name());
            let properties = self.state.execution_props();
            lowered
                .push(LoweredAggregateBuilder::new(&call, &schema, &physical, properties, &self.subqueries).build()?);
        }
        Ok(lowered)
    }

    /// One phase if the rows of each group are together, and else two with an exchange between them.
    fn phases(&self, aggregation: &Aggregation, grouping: PhysicalGroupBy, rows: Subplan) -> Result<Subplan> {
        let keys = grouping.input_exprs();
        let calls = aggregation.calls.clone();
        if grouping.is_single() && rows.partitions() == 1 {
            return Ok(self.phase(aggregation, AggregateMode::Single, grouping, calls, rows)?.0);
        }
        if grouping.is_single() && !keys.is_empty() && rows.is_clustered_by(&keys) {
            return Ok(self.phase(aggregation, AggregateMode::SinglePartitioned, grouping, calls, rows)?.0);
        }
        let last = grouping.as_final();
        let (partial, calls) = self.phase(aggregation, AggregateMode::Partial, grouping, calls, rows)?;
        let (mode, partial) =
            if keys.is_empty() || self.target_partitions() == 1 || !self.settings().repartition_aggregations {
                (AggregateMode::Final, partial.gathered()?)
            } else {
                (AggregateMode::FinalPartitioned, self.hashed(partial, last.input_exprs())?)
            };
        Ok(self.phase(aggregation, mode, last, calls, partial)?.0)
    }

    /// It also gives the calls as it runs them: one may be reversed, to suit the order that another needs.
    fn phase(
        &self,
        aggregation: &Aggregation,
        mode: AggregateMode,
        grouping: PhysicalGroupBy,
        calls: Vec<Arc<AggregateFunctionExpr>>,
        mut rows: Subplan,
    ) -> Result<(Subplan, Vec<Arc<AggregateFunctionExpr>>)> {
        rows.operator = with_few_keys(rows.operator);
        let grouping = Arc::new(grouping);
        let over = |input| {
            let filters = aggregation.filters.clone();
            AggregateExec::try_new(
                mode,
                grouping.clone(),
                calls.clone(),
                filters,
                input,
                aggregation.input_schema.clone(),
            )
        };
        let mut operator = over(rows.operator.clone())?;
        let order = operator.required_input_ordering().pop().flatten().map(|choices| choices.into_single());
        let sorted = enforce::sorted(rows.operator.clone(), order.as_ref())?;
        if !Arc::ptr_eq(&sorted, &rows.operator) {
            operator = over(sorted)?;
        }
        if let Some(bound) = aggregation.bound.clone().filter(|_| mode == AggregateMode::Partial) {
            operator = operator.with_dynamic_filter_expr(bound)?;
        }
        if let Some(limit) = aggregation.limit
            && let Some(options) = self.group_limit(&operator, limit, &aggregation.columns)
        {
            operator = operator.with_limit_options(Some(options));
            rows.cuts.push(limit.applied_at(aggregation.id));
        }
        let calls = operator.aggr_expr().to_vec();
        Ok((Subplan::above(Arc::new(operator), &aggregation.columns, [rows]), calls))
    }
}
