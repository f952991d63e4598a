//! `DISTINCT` calls as groupings. A set of values for each group is large, and cannot spill.
//!
//! `f(DISTINCT x) GROUP BY k` is `f(x)` over `GROUP BY k, x`, and the other calls are computed in those two steps.
//! With several distinct arguments, each has a grouping set, in whose rows the others are NULL.

use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, DataType, ExprId, Grouping, GroupingSets, NodeId, Plan, Quantifier,
    Test,
};

use super::measures::{Fate, Measures, Weighted};
use crate::rewrite::{extended, new_columns_like, renamed};
use crate::{Convention, Match, Result, Rule};

/// Engines number the keys of grouping sets with the bits of an integer.
const MOST_KEYS_OF_SETS: usize = 32;

pub(crate) fn rule() -> Rule {
    Rule::of("AggregateDistinctToGrouping", expand).matches(|found| Ok(found.convention == Convention::BATCH))
}

fn skips_nulls(call: &AggregateCall) -> bool {
    matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max") && call.args.len() == 1
}

fn expand(found: &Match<'_>, aggregate: &Aggregate) -> Result<Option<NodeId>> {
    let plan = found.plan();
    let calls = || aggregate.calls.iter().map(|(_, call)| call);
    let distinct: Vec<_> = calls().filter(|call| call.quantifier == Quantifier::Distinct).collect();
    let is_alike = |call: &&AggregateCall| call.args == distinct[0].args && call.filter.is_none();
    let are_alike = distinct.iter().all(is_alike);
    let is_alone = are_alike && distinct.len() == aggregate.calls.len();
    // An engine keeps numbers at less cost than it groups twice, and so it does one set for all rows.
    let is_cheap = |call: &&AggregateCall| {
        let data_type = || plan.expr(call.args[0]).data_type();
        match aggregate.grouping {
            _ if !skips_nulls(call) || found.strategies.memory_limit.is_some() => false,
            Grouping::Global => !is_alone || data_type().fixed_width().is_some(),
            _ => call.function.name() == "count" && data_type().integer_range().is_some(),
        }
    };
    let reads_columns = |call: &&AggregateCall| call.args.iter().any(|&arg| !plan.expr(arg).columns().is_empty());
    // A value that two groups of the finest set have would count twice in a coarser one.
    if matches!(aggregate.grouping, Grouping::Sets(_))
        || distinct.iter().all(is_cheap)
        || !distinct.iter().all(reads_columns)
        || !(are_alike || distinct.iter().all(|call| skips_nulls(call)))
    {
        return Ok(None);
    }
    let Some(mut measures) = Measures::of(plan, aggregate, &[]) else { return Ok(None) };

    let input = found.input(0, 0);
    let mut values = Values { plan, input, columns: Vec::new(), computed: Vec::new() };
    measures.map_distinct_calls(|call| values.take_arguments(call));
    let keys = aggregate.grouping.input_columns();
    let rows = if are_alike {
        let all: ColumnSet = keys.iter().chain(&values.columns).copied().collect();
        let rows = measures.unweighted(extended(plan, input, values.computed)?);
        measures.grouped(&rows, Grouping::Keys(all.iter().collect()), Fate::Unchanged)?
    } else if keys.len() + values.columns.len() < MOST_KEYS_OF_SETS {
        values.in_sets(&mut measures, &keys)?
    } else {
        return Ok(None);
    };
    measures.finished(&rows).map(Some)
}

/// The arguments of the distinct calls, as columns.
struct Values<'a> {
    plan: &'a Plan,
    input: NodeId,
    columns: Vec<ColumnId>,
    computed: Vec<(ColumnId, ExprId)>,
}

impl Values<'_> {
    /// Makes `call` a plain one over such columns.
    fn take_arguments(&mut self, call: &mut AggregateCall) {
        let plan = self.plan;
        call.quantifier = Quantifier::All;
        let filter = call.filter.take();
        // A constant, such as a separator, stays one.
        for argument in call.args.iter_mut().filter(|argument| !plan.expr(**argument).columns().is_empty()) {
            let column = self.column_of(filter.map_or(*argument, |filter| plan.only_if(filter, *argument)));
            if !self.columns.contains(&column) {
                self.columns.push(column);
            }
            *argument = plan.reference(column);
        }
    }

    fn column_of(&mut self, value: ExprId) -> ColumnId {
        let plan = self.plan;
        let own = plan.expr(value).as_column().filter(|&column| plan.node(self.input).column_set().contains(column));
        let known = self.computed.iter().find(|&&(_, known)| known == value).map(|&(column, _)| column);
        own.or(known).unwrap_or_else(|| {
            let column = plan.new_column(plan.show(value), plan.expr(value).data_type().clone());
            self.computed.push((column, value));
            column
        })
    }

    /// Groups by `keys` and each value in turn. The measures count in the first set alone, which a constant key marks.
    fn in_sets(mut self, measures: &mut Measures<'_>, keys: &[ColumnId]) -> Result<Weighted> {
        let plan = self.plan;
        let marker = self.column_of(plan.literal(true));
        let inputs = [keys, &self.columns, &[marker]].concat();
        let outputs = new_columns_like(plan, &inputs);
        let mut sets: Vec<Vec<usize>> =
            (0..self.columns.len()).map(|value| (0..keys.len()).chain([keys.len() + value]).collect()).collect();
        sets[0].push(inputs.len() - 1);
        let pairs = outputs.iter().copied().zip(inputs).collect();
        let grouping = Grouping::Sets(GroupingSets::new(pairs, sets, plan.new_column("set", DataType::UInt64)));
        let rows = measures.unweighted(extended(plan, self.input, self.computed)?);
        let groups = measures.grouped(&rows, grouping, Fate::Unchanged)?;

        let (new_keys, new_values) = outputs.split_at(keys.len());
        let new_value = |old| Some(plan.reference(new_values[self.columns.iter().position(|&it| it == old)?]));
        measures.map_distinct_calls(|call| {
            call.args[0] = plan.expr(call.args[0]).as_column().and_then(new_value).unwrap_or(call.args[0]);
        });
        let is_first = plan.is(Test::NotNull, plan.reference(new_values[self.columns.len()]));
        let in_first = |value: Option<ExprId>| value.map(|value| plan.only_if(is_first, value));
        Ok(Weighted {
            node: renamed(plan, groups.node, plan.node(groups.node).columns(), keys, new_keys)?,
            weight: in_first(groups.weight),
            partials: groups.partials.into_iter().map(in_first).collect(),
        })
    }
}
