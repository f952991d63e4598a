//! Aggregates and windows.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{
    self as logical, Expr, ExprSchemable, GroupingSet, LogicalPlan, WindowFunctionDefinition, lit, when,
};
use hashbrown::HashMap;
use vaterite_algebra::{Aggregate, AggregateCall, ColumnId, Grouping, GroupingSets, Node, NodeId, Project, Window};

use super::LogicalExporter;
use super::nodes::{aggregated, no_rows, one_row, projected};
use crate::export::aggregate::Calls;
use crate::export::schema_of;
use crate::guards::false_constants::opaque;
use crate::guards::keys::guard_key;
use crate::guards::range_frames::ends_before_its_row;
use crate::{Error, Result, convert};

impl LogicalExporter<'_> {
    pub(super) fn aggregate(&mut self, node: &Node, aggregate: &Aggregate) -> Result<Arc<LogicalPlan>> {
        let keys = match &aggregate.grouping {
            Grouping::Global if aggregate.calls.is_empty() => return Ok(one_row()),
            Grouping::Global => &[][..],
            Grouping::Keys(keys) => keys,
            Grouping::Sets(sets) if sets.sets.is_empty() => return no_rows(self.exprs.schema(node.columns())?),
            Grouping::Sets(sets) => return self.grouping_sets(node, aggregate, sets),
            other => return Err(Error::unsupported(format!("the grouping {other:?}"))),
        };
        let mut input = self.rows_to_group(node, aggregate)?;
        let Calls { mut calls, precomputed } = Calls::of(self.plan, aggregate);
        let spellings = self.exprs.add_spellings(&aggregate.grouping, &mut calls)?;
        if !precomputed.is_empty() {
            let passed = self.plan.node(node.inputs()[0]).columns().iter().copied();
            let columns = passed.chain(precomputed.iter().map(|&(column, _)| column)).collect();
            input = self.project(&Project::new(columns, precomputed), input)?;
        }
        let columns: Vec<ColumnId> = keys.iter().copied().chain(calls.iter().map(|&(column, _)| column)).collect();
        let (calls, results) = self.calls(&calls, &input)?;
        let schema = schema_of([self.exprs.fields(keys)?, results].concat())?;
        let mut values = self.exprs.columns(keys)?;
        for (value, &key) in values.iter_mut().zip(keys).filter(|(_, key)| spellings.contains_key(*key)) {
            guard_key(value, input.schema())?;
            *value = std::mem::take(value).alias(self.exprs.field(key)?.name());
        }
        let exported = logical::Aggregate::try_new_with_schema(input, values, calls, schema)?;
        let exported = self.without_subqueries(aggregated(exported))?;
        let groups = self.adopt(exported, &columns)?;
        if spellings.is_empty() {
            return Ok(groups);
        }
        let outputs = self.exprs.columns(node.columns())?;
        self.with_spellings(node, groups, outputs, &spellings)
    }

    /// The `outputs` of `node` over its `groups`, with the spelling of each key that has one in its place.
    fn with_spellings(
        &mut self,
        node: &Node,
        groups: Arc<LogicalPlan>,
        mut outputs: Vec<Expr>,
        spellings: &HashMap<ColumnId, ColumnId>,
    ) -> Result<Arc<LogicalPlan>> {
        for (output, column) in outputs.iter_mut().zip(node.columns()) {
            if let Some(&spelling) = spellings.get(column) {
                // A grouping set may have made the key NULL.
                *output = when(std::mem::take(output).is_not_null(), self.exprs.column(spelling)?).end()?;
            }
        }
        projected(groups, outputs, self.exprs.schema(node.columns())?)
    }

    fn rows_to_group(&mut self, node: &Node, aggregate: &Aggregate) -> Result<Arc<LogicalPlan>> {
        let input = self.node(node.inputs()[0])?;
        let needs_order = aggregate.calls.iter().any(|(_, call)| !call.order_by.is_empty());
        Ok(if needs_order { self.to_be_sorted(input) } else { input })
    }

    fn calls(
        &mut self,
        calls: &[(ColumnId, AggregateCall)],
        input: &LogicalPlan,
    ) -> Result<(Vec<Expr>, Vec<FieldRef>)> {
        let calls = calls.iter().map(|(column, call)| {
            let call = self.exprs.aggregate_call(call, input.schema())?;
            self.named(call, *column, input.schema())
        });
        calls.collect()
    }

    /// `call` under the name of `column`, and its field, with the type that DataFusion gives it.
    fn named(&mut self, call: Expr, column: ColumnId, input: &DFSchema) -> Result<(Expr, FieldRef)> {
        let field = Field::clone(&*self.exprs.field(column)?).with_data_type(call.get_type(input)?);
        Ok((call.alias(field.name()), Arc::new(field)))
    }

    fn grouping_sets(&mut self, node: &Node, aggregate: &Aggregate, sets: &GroupingSets) -> Result<Arc<LogicalPlan>> {
        // Each key gets a column of its own first, since two of them may read the same input. What DataFusion knew of it
        // there, such as that it is constant or sorted, it would believe of the groups too, though some sets make it NULL.
        let mut columns = self.plan.node(node.inputs()[0]).columns().to_vec();
        let mut exprs = self.exprs.columns(&columns)?;
        for &(output, input) in &sets.keys {
            let mut key = convert(
                self.exprs.column(input)?,
                self.exprs.field(input)?.data_type(),
                self.exprs.field(output)?.data_type(),
            );
            guard_key(&mut key, &*self.exprs.schema(&[input])?)?;
            exprs.push(opaque(key)?);
            columns.push(output);
        }
        let input = projected(self.rows_to_group(node, aggregate)?, exprs, self.exprs.schema(&columns)?)?;

        let keys = self.exprs.columns(&sets.keys.iter().map(|&(output, _)| output).collect::<Vec<_>>())?;
        let lists = sets.sets.iter().map(|set| set.iter().map(|&key| keys[key].clone()).collect()).collect();
        let mut calls = aggregate.calls.clone();
        let spellings = self.exprs.add_spellings(&aggregate.grouping, &mut calls)?;
        let (calls, _) = self.calls(&calls, &input)?;
        let grouping = vec![Expr::GroupingSet(GroupingSet::GroupingSets(lists))];
        let grouped = self.without_subqueries(aggregated(logical::Aggregate::try_new(input, grouping, calls)?))?;

        let mut outputs = Vec::with_capacity(node.columns().len());
        for &column in node.columns() {
            let target = self.exprs.field(column)?;
            let name = if column == sets.set_id { logical::Aggregate::INTERNAL_GROUPING_ID } else { target.name() };
            outputs.push(match grouped.schema().qualified_field_with_unqualified_name(name) {
                Ok(source) => convert(Expr::from(source), source.1.data_type(), target.data_type()),
                // A key that no set uses.
                Err(_) => lit(ScalarValue::try_new_null(target.data_type())?),
            });
        }
        self.with_spellings(node, grouped, outputs, &spellings)
    }

    pub(super) fn window(&mut self, window: &Window, input: NodeId) -> Result<Arc<LogicalPlan>> {
        let exported = self.node(input)?;
        if window.calls.is_empty() {
            return Ok(exported);
        }
        // `adopt` goes by position, so the input's columns have to be in the node's order.
        let mut columns = self.plan.node(input).columns().to_vec();
        let schema = self.exprs.schema(&columns)?;
        let input = if exported.schema() == &schema { exported } else { self.deliver(input, &columns, schema)? };
        let needs_order = !(window.partition_by.is_empty() && window.order_by.is_empty());
        let input = if needs_order { self.to_be_sorted(input) } else { input };
        let input = self.with_varying_keys(input, &window.partition_by)?;
        let mut fields = input.schema().fields().to_vec();
        let mut calls = Vec::with_capacity(window.calls.len());
        for (column, call) in &window.calls {
            let call = self.exprs.window_call(window, call, input.schema())?;
            if loses_a_clause(&call) {
                return Err(Error::unsupported("a window function with FILTER or IGNORE NULLS on a cluster"));
            }
            if matches!(&call, Expr::WindowFunction(it) if ends_before_its_row(&it.params.window_frame)) {
                return Err(Error::unsupported("a RANGE frame that ends before its row on a cluster"));
            }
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
        let exported = self.without_subqueries(Arc::new(LogicalPlan::Window(exported)))?;
        let result = self.adopt(exported, &columns)?;
        if !doubtful.contains(&true) {
            return Ok(result);
        }
        let mut outputs = self.exprs.columns(&columns)?;
        for (output, _) in outputs.iter_mut().rev().zip(doubtful.iter().rev()).filter(|(_, is_doubtful)| **is_doubtful)
        {
            *output = opaque(output.clone())?;
        }
        projected(result, outputs, self.exprs.schema(&columns)?)
    }

    /// DataFusion does not sort by a key that it knows to be constant. A later stage does not know, and fails.
    fn with_varying_keys(&mut self, input: Arc<LogicalPlan>, keys: &[ColumnId]) -> Result<Arc<LogicalPlan>> {
        let keys = self.exprs.columns(keys)?;
        let schema = input.schema().clone();
        let outputs = schema.iter().map(Expr::from).map(|it| if keys.contains(&it) { opaque(it) } else { Ok(it) });
        projected(input, outputs.collect::<Result<_>>()?, schema)
    }
}

/// Whether the call would reach the executors without a clause that changes its result.
fn loses_a_clause(call: &Expr) -> bool {
    let Expr::WindowFunction(call) = call else { return false };
    call.params.filter.is_some() || call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
}
