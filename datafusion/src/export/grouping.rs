//! Aggregates and windows.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    self as logical, Expr, ExprSchemable, GroupingSet, LogicalPlan, WindowFunctionDefinition, lit,
};
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, DataType, ExprKind, Grouping, GroupingSets, HashAggregate, Node, NodeId,
    Phases, Plan, Project, Value, Window,
};

use super::common_parts::take_common_parts;
use super::one_phase::OnePhaseNode;
use super::padding::unknown;
use super::{Exporter, convert, no_rows, one_row, projected, schema_of};
use crate::{Error, Result};

impl Exporter<'_> {
    pub(super) fn aggregate(&mut self, node: &Node, aggregate: &Aggregate) -> Result<Arc<LogicalPlan>> {
        let keys = match &aggregate.grouping {
            Grouping::Global if aggregate.calls.is_empty() => return Ok(one_row()),
            Grouping::Global => &[][..],
            Grouping::Keys(keys) => keys,
            Grouping::Sets(sets) if sets.sets.is_empty() => return Ok(no_rows(self.schema(node.columns())?)),
            Grouping::Sets(sets) => return self.grouping_sets(node, aggregate, sets),
            other => return Err(Error::unsupported(format!("the grouping {other:?}"))),
        };
        let (mut input, mut aggregate) = (self.rows_to_group(node, aggregate)?, aggregate.clone());
        let common = take_common_parts(self.plan, &mut aggregate.calls);
        if !common.is_empty() {
            let passed = self.plan.node(node.inputs()[0]).columns().iter().copied();
            input = self.project(&Project::new(passed.chain(common.iter().map(|it| it.0)).collect(), common), input)?;
        }
        let (calls, results) = self.calls(&aggregate, &input)?;
        let schema = schema_of([self.fields(keys)?, results].concat())?;
        let exported = logical::Aggregate::try_new_with_schema(input, self.columns(keys)?, calls, schema)?;
        let mut exported = Arc::new(LogicalPlan::Aggregate(exported));
        let is_one_phase = node.operator::<HashAggregate>().is_some_and(|hash| hash.phases == Phases::One);
        // With one partition DataFusion makes one phase of the two itself.
        if is_one_phase && self.state.config().target_partitions() > 1 {
            exported = OnePhaseNode::over(exported);
        }
        self.adopt(exported, node.columns())
    }

    fn rows_to_group(&mut self, node: &Node, aggregate: &Aggregate) -> Result<Arc<LogicalPlan>> {
        let input = self.node(node.inputs()[0])?;
        let needs_order = aggregate.calls.iter().any(|(_, call)| !call.order_by.is_empty());
        Ok(if needs_order { self.to_be_sorted(input) } else { input })
    }

    fn calls(&mut self, aggregate: &Aggregate, input: &LogicalPlan) -> Result<(Vec<Expr>, Vec<FieldRef>)> {
        let calls = aggregate.calls.iter().map(|(column, call)| {
            let masked = (aggregate.grouping == Grouping::Global).then(|| masked(self.plan, call)).flatten();
            let call = self.aggregate_call(masked.as_ref().unwrap_or(call), input.schema())?;
            self.named(call, *column, input.schema())
        });
        calls.collect()
    }

    /// `call` under the name of `column`, and its field, with the type that DataFusion gives it.
    fn named(&mut self, call: Expr, column: ColumnId, input: &DFSchema) -> Result<(Expr, FieldRef)> {
        let field = Field::clone(&*self.field(column)?).with_data_type(call.get_type(input)?);
        Ok((call.alias(field.name()), Arc::new(field)))
    }

    fn grouping_sets(&mut self, node: &Node, aggregate: &Aggregate, sets: &GroupingSets) -> Result<Arc<LogicalPlan>> {
        // Each key gets a column of its own first, since two of them may read the same input. What DataFusion knew of it
        // there, such as that it is constant or sorted, it would believe of the groups too, though some sets make it NULL.
        let mut columns = self.plan.node(node.inputs()[0]).columns().to_vec();
        let mut exprs = self.columns(&columns)?;
        for &(output, input) in &sets.keys {
            let key = convert(self.column(input)?, self.field(input)?.data_type(), self.field(output)?.data_type());
            exprs.push(unknown(key)?);
            columns.push(output);
        }
        let input = projected(self.rows_to_group(node, aggregate)?, exprs, self.schema(&columns)?)?;

        let keys = self.columns(&sets.keys.iter().map(|&(output, _)| output).collect::<Vec<_>>())?;
        let lists = sets.sets.iter().map(|set| set.iter().map(|&key| keys[key].clone()).collect()).collect();
        let (calls, _) = self.calls(aggregate, &input)?;
        let grouping = vec![Expr::GroupingSet(GroupingSet::GroupingSets(lists))];
        let grouped = Arc::new(LogicalPlan::Aggregate(logical::Aggregate::try_new(input, grouping, calls)?));

        let mut outputs = Vec::with_capacity(node.columns().len());
        for &column in node.columns() {
            let target = self.field(column)?;
            let name = if column == sets.set_id { logical::Aggregate::INTERNAL_GROUPING_ID } else { target.name() };
            outputs.push(match grouped.schema().qualified_field_with_unqualified_name(name) {
                Ok(source) => convert(Expr::from(source), source.1.data_type(), target.data_type()),
                // A key that no set uses.
                Err(_) => lit(ScalarValue::try_new_null(target.data_type())?),
            });
        }
        projected(grouped, outputs, self.schema(node.columns())?)
    }

    pub(super) fn window(&mut self, window: &Window, input: NodeId) -> Result<Arc<LogicalPlan>> {
        let exported = self.node(input)?;
        if window.calls.is_empty() {
            return Ok(exported);
        }
        // `adopt` goes by position, so the input's columns have to be in the node's order.
        let mut columns = self.plan.node(input).columns().to_vec();
        let schema = self.schema(&columns)?;
        let input = if exported.schema() == &schema { exported } else { self.deliver(input, &columns, schema)? };
        let needs_order = !(window.partition_by.is_empty() && window.order_by.is_empty());
        let input = if needs_order { self.to_be_sorted(input) } else { input };
        let mut fields = input.schema().fields().to_vec();
        let mut calls = Vec::with_capacity(window.calls.len());
        for (column, call) in &window.calls {
            let call = self.window_call(window, call, input.schema())?;
            let (call, field) = self.named(call, *column, input.schema())?;
            calls.push(call);
            fields.push(field);
            columns.push(*column);
        }
        let exported = logical::Window::try_new_with_schema(calls, input, schema_of(fields)?)?;
        // DataFusion infers orders and constants from aggregates over frames, and forgets NULLs and unions in that.
        let is_aggregate = |call: &Expr| {
            let call = call.clone().unalias();
            matches!(call, Expr::WindowFunction(it) if matches!(it.fun, WindowFunctionDefinition::AggregateUDF(_)))
        };
        let doubtful: Vec<bool> = exported.window_expr.iter().map(is_aggregate).collect();
        let (result, schema) = (self.adopt(Arc::new(LogicalPlan::Window(exported)), &columns)?, self.schema(&columns)?);
        if !doubtful.contains(&true) {
            return Ok(result);
        }
        let mut outputs = self.columns(&columns)?;
        for (output, _) in outputs.iter_mut().rev().zip(doubtful.iter().rev()).filter(|(_, is_doubtful)| **is_doubtful)
        {
            *output = unknown(output.clone())?;
        }
        projected(result, outputs, schema)
    }
}

/// `call`, with NULL for its argument where its filter fails.
///
/// That changes only a bitmap, while without keys DataFusion copies the whole batch for each call with a filter.
fn masked(plan: &Plan, call: &AggregateCall) -> Option<AggregateCall> {
    let (Some(filter), &[argument]) = (call.filter, &call.args[..]) else { return None };
    let value = plan.expr(argument);
    if !matches!(call.function.name(), "sum" | "count" | "min" | "max" | "avg")
        || plan.widened_column(argument).is_none() && value.as_literal().is_none()
        || !(value.data_type().integer_range().is_some()
            || value.data_type().is_float()
            || matches!(value.data_type(), DataType::Decimal { .. }))
    {
        return None;
    }
    let null = plan.typed_literal(Value::Null, value.data_type().clone());
    let mut masked = call.clone();
    masked.args[0] = plan.make_expr(ExprKind::Case, &[filter, argument, null], value.data_type().clone());
    masked.filter = None;
    Some(masked)
}
