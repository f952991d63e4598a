//! Windows.

use std::sync::Arc;

use datafusion::logical_expr::WindowFunctionDefinition;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};
use datafusion::physical_planner::create_window_expr;
use vaterite_algebra::{
    ColumnId, ColumnSet, FrameBound, FrameUnit, NodeId, NullTreatment, Sort, Value, Window, WindowCall,
};

use super::Builder;
use super::aggregate::columns_read;
use super::request::{Request, RowLimit};
use super::subplan::Subplan;
use crate::functions::Implementation;
use crate::guards::false_constants::opaque_physical;
use crate::guards::range_frames::{can_stream, guard_instants};
use crate::guards::window_order::{finds_partitions, without_properties};
use crate::{Operator, Result, guarded_expr};

impl Builder<'_> {
    pub(super) async fn window(&mut self, window: &Window, input: NodeId, request: Request) -> Result<Subplan> {
        if window.calls.is_empty() {
            return self.node(input, request).await;
        }
        let plan = self.plan;
        let passed = request.columns.intersection(plan.node(input).column_set());
        let keys = window.partition_by.iter().copied().chain(window.order_by.iter().map(|key| key.column));
        let read = window.calls.iter().flat_map(|(_, it)| columns_read(plan, &it.call));
        let columns: ColumnSet = passed.iter().chain(keys).chain(read).collect();
        let limit = request.first_rows().and_then(|limit| self.limit_below(window, input, limit));
        // A filter on its keys keeps or drops a partition as a whole.
        let filters = request.filters.below(|column| window.partition_by.contains(&column).then_some(column));
        let filters = filters.saving_work();
        let rows = self.node(input, Request { columns, filters, limit, ranks: request.ranks }).await?;

        let schema = self.exporter.schema(&rows.columns)?;
        let mut calls = Vec::with_capacity(window.calls.len());
        for (column, written) in &window.calls {
            let call = guarded_expr(self.exporter.window_call(window, written, &schema)?, &schema)?;
            let call = call.alias(self.exporter.field(*column)?.name());
            let lowered = create_window_expr(&call, &schema, self.state.execution_props(), &self.subqueries)?;
            let reads_frame = self.reads_frame(written);
            calls.push(if reads_frame { guard_instants(lowered, &rows.operator.schema())? } else { lowered });
        }
        let mut rows = self.sorted_for(&*calls[0], rows)?;
        if !finds_partitions(&rows.operator, calls[0].partition_by())? {
            rows.operator = without_properties(rows.operator)?;
            rows = self.sorted_for(&*calls[0], rows)?;
        }

        let is_partitioned = rows.partitions() > 1;
        let operator: Operator = if calls.iter().all(|call| can_stream(&**call)) {
            Arc::new(BoundedWindowAggExec::try_new(calls, rows.operator, InputOrderMode::Sorted, is_partitioned)?)
        } else {
            Arc::new(WindowAggExec::try_new(calls, rows.operator, is_partitioned)?)
        };
        rows.operator = operator;
        rows.columns.extend(window.calls.iter().map(|&(column, _)| column));
        self.with_opaque_aggregates(rows, window, request.columns.as_slice())
    }

    /// `rows`, partitioned and sorted as the window of `call` needs them.
    fn sorted_for(&self, call: &dyn WindowExpr, rows: Subplan) -> Result<Subplan> {
        let keys = call.partition_by().to_vec();
        // Any order of the partitions would do. That of a plain `ORDER BY` may spare a later sort.
        let ascending = keys.iter().map(|key| PhysicalSortExpr::new_default(key.clone()).nulls_last());
        match LexOrdering::new(ascending.chain(call.order_by().iter().cloned())) {
            None => rows.gathered(),
            Some(order) if keys.is_empty() => Ok(rows.sorted_within_partitions(order.clone())?.merged(order, None)),
            Some(order) => self.clustered(rows, keys)?.sorted_within_partitions(order),
        }
    }

    /// DataFusion infers orders and constants from aggregates over frames, and forgets NULLs and unions in that.
    fn with_opaque_aggregates(&mut self, rows: Subplan, window: &Window, columns: &[ColumnId]) -> Result<Subplan> {
        let aggregates: ColumnSet =
            window.calls.iter().filter(|(_, it)| self.is_aggregate(it)).map(|it| it.0).collect();
        if aggregates.is_empty() {
            return Ok(rows);
        }
        let mut values = Vec::with_capacity(columns.len());
        for &column in columns {
            let value = rows.column_as(column, self.exporter.field(column)?.data_type())?;
            values.push(if aggregates.contains(column) { opaque_physical(value)? } else { value });
        }
        self.projection(rows, columns, values)
    }

    /// A rank or a `lag` looks at the partition, whatever its frame.
    fn reads_frame(&self, call: &WindowCall) -> bool {
        self.is_aggregate(call) || matches!(call.call.function.name(), "first_value" | "last_value" | "nth_value")
    }

    fn is_aggregate(&self, call: &WindowCall) -> bool {
        let function = &call.call.function;
        match function.implementation().and_then(|handle| handle.get()) {
            Some(Implementation::OverRows(definition, _)) => {
                matches!(definition, WindowFunctionDefinition::AggregateUDF(_))
            }
            _ => !self.state.window_functions().contains_key(function.name()),
        }
    }

    /// The first rows of the sorted input that decide the first rows of the result, if those are bounded.
    fn limit_below(&self, window: &Window, input: NodeId, limit: RowLimit) -> Option<RowLimit> {
        // The partitions of a top-N share one threshold, so only all of them together hold a prefix.
        let is_one_sequence = window.partition_by.is_empty() && self.plan.node(input).operator::<Sort>().is_some();
        if !is_one_sequence || !self.settings().enable_window_limits {
            return None;
        }
        let lookahead = window.calls.iter().try_fold(0, |most, (_, call)| Some(self.lookahead(call)?.max(most)))?;
        Some(RowLimit { rows: limit.rows.checked_add(lookahead)?, ..limit })
    }

    /// How many rows past the current one `call` reads, if that is bounded.
    fn lookahead(&self, call: &WindowCall) -> Option<usize> {
        let count = |expr| match self.plan.expr(expr).as_literal()? {
            Value::Integer(count) => usize::try_from(*count).ok(),
            _ => None,
        };
        let offset = || call.call.args.get(1).map_or(Some(1), |&offset| count(offset));
        match call.call.function.name() {
            _ if call.call.null_treatment == NullTreatment::Ignore => None,
            "row_number" | "rank" | "dense_rank" => Some(0),
            "lag" => offset().map(|_| 0),
            "lead" => offset(),
            _ if self.is_aggregate(call) && call.frame.unit == FrameUnit::Rows => match call.frame.end {
                FrameBound::Preceding(_) | FrameBound::CurrentRow => Some(0),
                FrameBound::Following(rows) => count(rows),
                _ => None,
            },
            _ => None,
        }
    }
}
