//! Swaps aggregates and joins. Either order can be the cheaper, so these rules are for a search.

use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, ExprId, ExprKind, Function, Grouping, Join, JoinKind, NodeId, Plan,
    Project, Quantifier, Side, Test,
};
use vaterite_metadata::{ColumnUniqueness, DistinctRowCount, RowCount, Source};

use super::Offer;
use crate::cost::joins::SIDES;
use crate::eager::may_overflow_early;
use crate::rewrite::{extended, is_lateral};
use crate::{Match, Result, Rule};

pub(crate) const BELOW_JOIN: &str = "AggregateJoinTranspose";

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::of_pair(BELOW_JOIN, |found, aggregate, join| aggregate_below_join(found, aggregate, &[], join, 1)),
        Rule::of_triple(BELOW_JOIN, |found, aggregate, project: &Project, join| {
            aggregate_below_join(found, aggregate, project.computed(), join, 2)
        }),
        Rule::of_pair("SemiJoinAggregateTranspose", semi_join_below_aggregate),
    ]
}

/// An early aggregate is offered if it is estimated to leave at most this share of the rows.
const WORTHWHILE_SHARE: f64 = 0.5;

/// Equal values of these types can still be told apart, so grouping them early could change what a condition sees.
fn has_distinct_equals(plan: &Plan, column: ColumnId) -> bool {
    plan.column(column).data_type().has_distinct_equals()
}

/// A condition that reads only the keys keeps or drops whole groups.
fn semi_join_below_aggregate(found: &Match<'_>, join: &Join, aggregate: &Aggregate) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(0));
    let Grouping::Keys(keys) = &aggregate.grouping else { return Ok(None) };
    let (condition, below) = (plan.expr(join.condition), found.input(1, 0));
    let is_plain_key = |column| keys.contains(&column) && !has_distinct_equals(plan, column);
    let is_valid = matches!(join.kind, JoinKind::Semi | JoinKind::Anti)
        && !condition.is_volatile()
        && !is_lateral(plan, inputs)
        && found.columns_of(below).is_disjoint(found.columns_of(inputs[1]))
        && condition.columns().intersection(found.columns_of(inputs[0])).iter().all(is_plain_key);
    let is_offered = is_valid && has_few_partners(found, condition.columns(), inputs[1])?;
    is_offered.then(|| found.over(1, &[found.over(0, &[below, inputs[1]])?])).transpose()
}

/// Whether a group of the matched aggregate is expected to meet few rows of `other`, by the `read` columns.
///
/// A hash join visits every matching pair, even for a semi join, so repeats on both sides would multiply.
fn has_few_partners(found: &Match<'_>, read: &ColumnSet, other: NodeId) -> Result<bool> {
    const MOST_PARTNERS: f64 = 4.0;
    let query = found.query();
    let Some(rows) = query.get(RowCount, other)?.value() else { return Ok(false) };
    let is_spread_over = |values: Option<f64>| values.is_some_and(|values| rows <= MOST_PARTNERS * values);
    if is_spread_over(query.get(RowCount, found.node(1))?.value()) {
        return Ok(true);
    }
    let values = query.ask(DistinctRowCount, other, read.intersection(found.columns_of(other)))?;
    Ok(values.source() != Source::Default && is_spread_over(values.value()))
}

/// Eager aggregation (Yan and Larson, 1995): one side is grouped by all of its columns that are needed above.
///
/// The aggregate on top merges the partial results. The join repeats one of those as often as it would have repeated
/// each of its rows, so sums and counts come out the same. If each group is left with one row, nothing is to be merged,
/// and the keys that the other side determines are never hashed. `computed` is what lies between the two.
///
/// Semi joins are left out: the other rule would move them below the new aggregate, and the two would never end.
fn aggregate_below_join(
    found: &Match<'_>,
    aggregate: &Aggregate,
    computed: &[(ColumnId, ExprId)],
    join: &Join,
    join_operand: usize,
) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(join_operand));
    let mut exprs = aggregate.calls.iter().flat_map(|(_, call)| call.expressions());
    if !aggregate.calls.iter().all(|(_, call)| skips_nulls(call))
        || exprs.any(|expr| plan.expr(expr).is_volatile())
        || computed.iter().any(|&(_, expr)| plan.expr(expr).is_volatile())
        || plan.expr(join.condition).is_volatile()
        || is_lateral(plan, inputs)
        || !matches!(join.kind, JoinKind::Inner | JoinKind::Left)
    {
        return Ok(None);
    }
    let mut best: Option<Split> = None;
    for side in SIDES {
        let split = Split::of(found, aggregate, computed, join, inputs, side)?;
        best = [best, split].into_iter().flatten().max_by(|a, b| a.rows_saved.total_cmp(&b.rows_saved));
    }
    let Some(Split { side, early, .. }) = best else { return Ok(None) };

    let results = aggregate.calls.iter().zip(&early.calls);
    let results: Vec<_> = results
        .map(|((output, call), (partial, _))| (*output, result(plan, call, *partial, join.kind.pads(side))))
        .collect();
    let (keys, mut inputs) = (aggregate.grouping.input_columns(), inputs);
    inputs[side.index()] = plan.add(early, &[inputs[side.index()]])?;
    let computed_keys = computed.iter().copied().filter(|(column, _)| keys.contains(column)).collect();
    let joined = extended(plan, found.over(join_operand, &inputs)?, computed_keys)?;
    if matches!(aggregate.grouping, Grouping::Keys(_))
        && found.query().ask(ColumnUniqueness, joined, keys[..].into())?
    {
        return Ok(Some(plan.add(Project::new(plan.node(found.node(0)).columns().to_vec(), results), &[joined])?));
    }
    let merged =
        aggregate.calls.iter().zip(results).map(|((_, call), (output, it))| Some((output, merging(call, it)?)));
    let Some(calls) = merged.collect() else { return Ok(None) };
    Ok(Some(plan.add(Aggregate::new(aggregate.grouping.clone(), calls), &[joined])?))
}

fn skips_nulls(call: &AggregateCall) -> bool {
    matches!(call.function.name(), "sum" | "count" | "min" | "max" | "avg") && call.order_by.is_empty()
}

/// What `call` gives for the rows that one row of the join stands for, whose early result is in `partial`.
fn result(plan: &Plan, call: &AggregateCall, partial: ColumnId, is_padded: bool) -> ExprId {
    let partial = plan.reference(partial);
    if call.function.name() != "count" || !is_padded {
        return partial;
    }
    let data_type = plan.expr(partial).data_type().clone();
    let zero = plan.typed_literal(0.into(), data_type.clone());
    plan.make_expr(ExprKind::Case, &[plan.is(Test::Null, partial), zero, partial], data_type)
}

/// The call that merges several results of `call`, if those can be merged.
fn merging(call: &AggregateCall, result: ExprId) -> Option<AggregateCall> {
    let function = match call.function.name() {
        _ if call.quantifier != Quantifier::All => return None,
        "avg" => return None,
        "count" => Function::new("sum"),
        _ => call.function.clone(),
    };
    Some(AggregateCall::new(function, vec![result]))
}

/// An aggregate for one side of the join.
struct Split {
    side: Side,
    early: Aggregate,
    rows_saved: f64,
}

impl Split {
    fn of(
        found: &Match<'_>,
        aggregate: &Aggregate,
        computed: &[(ColumnId, ExprId)],
        join: &Join,
        inputs: [NodeId; 2],
        side: Side,
    ) -> Result<Option<Self>> {
        let (plan, query, input) = (found.plan(), found.query(), inputs[side.index()]);
        let own = found.columns_of(input);
        let definition = |column| computed.iter().find(|(id, _)| *id == column).map(|&(_, expr)| expr);
        let inlined = |expr| plan.substitute(expr, definition).filter(|&expr| plan.expr(expr).columns().is_subset(own));

        let mut calls = Vec::with_capacity(aggregate.calls.len());
        for (output, call) in &aggregate.calls {
            let mut early = call.clone();
            for expr in early.args.iter_mut().chain(&mut early.filter) {
                // It would also be evaluated on the rows that the join drops.
                let Some(below) = inlined(*expr).filter(|&below| !plan.expr(below).may_fail()) else { return Ok(None) };
                *expr = below;
            }
            // A padded row must not count, as the early aggregate never sees it.
            let skips_padding = !join.kind.pads(side) || early.args.iter().any(|&arg| plan.is_null_when(arg, own));
            // Over no rows a count is 0, and a sum of counts is NULL.
            let always_has_rows = call.function.name() != "count" || matches!(aggregate.grouping, Grouping::Keys(_));
            if !skips_padding || !always_has_rows || may_overflow_early(plan, &early) {
                return Ok(None);
            }
            calls.push((*output, early));
        }

        let read_by = |key| plan.expr(definition(key).unwrap_or(plan.reference(key))).columns();
        let needed = aggregate.grouping.input_columns().into_iter().flat_map(read_by);
        let keys = needed.chain(plan.expr(join.condition).columns()).collect::<ColumnSet>().intersection(own);
        // Without keys, the early aggregate would make a row out of none.
        if keys.is_empty()
            || keys.iter().any(|key| has_distinct_equals(plan, key))
            || query.ask(ColumnUniqueness, input, keys.clone())?
        {
            return Ok(None);
        }
        let (rows, groups) = (query.get(RowCount, input)?, query.ask(DistinctRowCount, input, keys.clone())?);
        let counted = rows.value().zip(groups.value()).filter(|_| groups.source() != Source::Default);
        let Some((rows, groups)) = counted.filter(|&(rows, groups)| groups <= rows * WORTHWHILE_SHARE) else {
            return Ok(None);
        };
        calls.iter_mut().for_each(|(column, _)| *column = plan.new_column_like(*column));
        Ok(Some(Self {
            side,
            early: Aggregate::new(Grouping::Keys(keys.iter().collect()), calls),
            rows_saved: rows - groups,
        }))
    }
}
