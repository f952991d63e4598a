//! Aggregate calls in the forms that DataFusion runs fastest.

use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, DataType, ExprId, ExprKind, Function, Grouping, Plan, Value,
};

use super::Exporter;
use crate::Result;
use crate::functions::has_async_call;
use crate::guards::intervals::is_interval;

/// The calls of an aggregate, and the columns that a projection must compute below them.
pub(crate) struct Calls {
    pub(crate) calls: Vec<(ColumnId, AggregateCall)>,
    pub(crate) precomputed: Vec<(ColumnId, ExprId)>,
}

impl Calls {
    pub(crate) fn of(plan: &Plan, aggregate: &Aggregate) -> Self {
        let mut calls = aggregate.calls.clone();
        let precomputed = extract_subexpressions(plan, &mut calls);
        for (_, call) in calls.iter_mut().filter(|_| aggregate.grouping == Grouping::Global) {
            if let Some(unfiltered) = masked(plan, call) {
                *call = unfiltered;
            }
        }
        Self { calls, precomputed }
    }
}

impl Exporter<'_> {
    /// 45 days are grouped as a month and 15 days, but are not the same when added to a date. So for each key that is
    /// an interval, a new call keeps one of its group's own values. This gives each such key with that call's column.
    pub(crate) fn add_spellings(
        &mut self,
        grouping: &Grouping,
        calls: &mut Vec<(ColumnId, AggregateCall)>,
    ) -> Result<HashMap<ColumnId, ColumnId>> {
        let keys = match grouping {
            Grouping::Sets(sets) => sets.keys.clone(),
            other => other.input_columns().into_iter().map(|key| (key, key)).collect(),
        };
        let mut spellings = HashMap::new();
        for (output, input) in keys {
            if is_interval(self.field(input)?.data_type()) {
                let column = self.plan.new_column_like(input);
                calls.push((column, AggregateCall::new(Function::new("min"), vec![self.plan.reference(input)])));
                spellings.insert(output, column);
            }
        }
        Ok(spellings)
    }
}

/// Makes `calls` read new columns in the place of their repeated parts and async calls, and defines those columns.
///
/// Only parts that are evaluated on every row anyway count, so nothing fails that did not before.
fn extract_subexpressions(plan: &Plan, calls: &mut [(ColumnId, AggregateCall)]) -> Vec<(ColumnId, ExprId)> {
    let unfiltered = calls.iter().filter(|(_, call)| call.filter.is_none());
    let mut pending: Vec<ExprId> = unfiltered.flat_map(|(_, call)| call.args.iter().copied()).collect();
    let mut uses = HashMap::<ExprId, usize>::new();
    while let Some(id) = pending.pop() {
        let expr = plan.expr(id);
        if expr.args().is_empty() || expr.columns().is_empty() || expr.is_volatile() || expr.has_subquery() {
            continue;
        }
        let count = uses.entry(id).or_default();
        *count += 1;
        if *count == 1 && matches!(expr.kind(), ExprKind::Arithmetic(_) | ExprKind::Cast(_)) {
            pending.extend(expr.args());
        }
    }
    uses.retain(|_, count| *count > 1);
    let arguments = calls.iter().flat_map(|(_, call)| call.args.iter().copied());
    uses.extend(arguments.filter(|&argument| has_async_call(plan, argument)).map(|argument| (argument, 1)));

    let mut columns = HashMap::new();
    let mut definitions = Vec::new();
    for argument in calls.iter_mut().flat_map(|(_, call)| &mut call.args).filter(|_| !uses.is_empty()) {
        *argument = plan.replace(*argument, &mut |part| {
            let define = || {
                let column = plan.new_column("common", plan.expr(part).data_type().clone());
                definitions.push((column, part));
                plan.reference(column)
            };
            uses.contains_key(&part).then(|| *columns.entry(part).or_insert_with(define))
        });
    }
    definitions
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
