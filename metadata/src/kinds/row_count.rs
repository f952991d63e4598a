//! How many rows a node returns.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnSet, Exchange, Filter, Grouping, Hint, Job, Join, JoinKind, Limit, Project, Quantifier,
    Scan, SetKind, SetOperation, Side, Sink, Sort, Values, Window,
};

use super::links;
use super::sampled::sampled_join;
use super::support::join_estimate::{MatchFraction, pairs};
use crate::estimation::defaults;
use crate::{Answer, Call, DistinctRowCount, Estimate, Formula, Kind, Nature, Provider, Range, Result, Source};

/// The estimated number of rows that a node returns. In a cycle it is unknown.
///
/// Whichever handler gives it, it is held between [`MinRows`](crate::MinRows) and [`MaxRows`](crate::MaxRows).
#[derive(Clone, Copy, Debug)]
pub struct RowCount;

impl Kind for RowCount {
    const NAME: &'static str = "row_count";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::Rows;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    let unknown_table = Estimate::guess(defaults::TABLE_ROWS);
    let input = || Formula::input(RowCount);
    let past_offset = || (input() - Formula::field("offset")).max(0.0);
    let [by_one_side, by_both_sides] = links::join_rows();
    provider
        .on::<RowCount, AnyNode>(any_node)
        .built_in_formula::<RowCount, Scan>(Formula::field("table_rows"), Source::Statistics)
        .constant::<RowCount, Scan>(unknown_table)
        // The bounds meet, and so make it exact.
        .constant::<RowCount, Values>(unknown_table)
        .same_as_input::<RowCount, Project>()
        .same_as_input::<RowCount, Window>()
        .same_as_input::<RowCount, Sort>()
        .same_as_input::<RowCount, Exchange>()
        .same_as_input::<RowCount, Sink>()
        .built_in_formula::<RowCount, Job>(Formula::sum_of_inputs(RowCount), Source::Exact)
        .on::<RowCount, Hint>(hint)
        .built_in_formula::<RowCount, Filter>(links::filter_rows(), Source::Exact)
        .unknown::<RowCount, Filter>()
        .built_in_formula::<RowCount, Limit>(past_offset().min(Formula::field("fetch")), Source::Exact)
        .built_in_formula::<RowCount, Limit>(past_offset(), Source::Exact)
        .unknown::<RowCount, Limit>()
        .built_in_formula::<RowCount, Join>(by_one_side, Source::Exact)
        .built_in_formula::<RowCount, Join>(by_both_sides, Source::Exact)
        .on::<RowCount, Join>(join)
        .on::<RowCount, Aggregate>(aggregate)
        .on::<RowCount, SetOperation>(set_operation)
}

/// As many as the largest input.
fn any_node(_: &AnyNode, call: &Call<'_, RowCount>) -> Answer<RowCount> {
    let largest = call
        .inputs()
        .try_fold(Estimate::UNKNOWN, |largest, input| call.forward(input).map(|rows| largest.max(rows)))?;
    Ok(Some(Estimate::guess(largest.value().unwrap_or(defaults::TABLE_ROWS))))
}

/// Statistics age, so an estimate of no rows would be believed too readily by everything above it.
pub(super) fn at_least_one(rows: Estimate, available: Estimate) -> Estimate {
    rows.zip(available, |rows, available| rows.max(available.min(1.0)))
}

fn hint(hint: &Hint, call: &Call<'_, RowCount>) -> Answer<RowCount> {
    let stated = |rows| Estimate::new(rows, Source::Hint);
    let hints = &hint.hints;
    Ok(Some(match (hints.rows, hints.filter_factor, hints.bytes.zip(hints.width.filter(|&width| width > 0.0))) {
        (Some(rows), ..) => stated(rows),
        (_, Some(factor), _) => {
            call.forward(hint.unfiltered)?.value().map_or(Estimate::UNKNOWN, |rows| stated(rows * factor))
        }
        (.., Some((bytes, width))) => stated(bytes / width),
        _ => call.forward(call.input(0))?,
    }))
}

fn join(join: &Join, call: &Call<'_, RowCount>) -> Answer<RowCount> {
    let left = call.forward(call.input(0))?;
    let matched = |side| call.ask(MatchFraction, call.node(), side);
    Ok(Some(match join.kind {
        JoinKind::Semi => at_least_one(left * matched(Side::Left)?, left),
        JoinKind::Anti => at_least_one(left * matched(Side::Left)?.complement(), left),
        JoinKind::Mark(_) => left,
        kind => {
            let rows = [left, call.forward(call.input(1))?];
            let matching = match sampled_join(call)? {
                Some(joined) => joined.pairs,
                None => pairs(join.condition, rows, call)?,
            };
            let mut total = at_least_one(matching, rows[0] * rows[1]);
            for side in [Side::Left, Side::Right].into_iter().filter(|&side| kind.preserves(side)) {
                let own = rows[side.index()];
                total = (total + own * matched(side)?.complement()).zip(own, f64::max);
            }
            total
        }
    }))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, RowCount>) -> Answer<RowCount> {
    let groups = |keys: ColumnSet| match keys.len() {
        0 => Ok(Estimate::exact(1.0)),
        _ => call.ask(DistinctRowCount, call.input(0), keys),
    };
    Ok(Some(match &aggregate.grouping {
        Grouping::Keys(keys) => groups(keys[..].into())?,
        Grouping::Sets(sets) => sets.sets.iter().try_fold(Estimate::exact(0.0), |total, set| -> Result<Estimate> {
            Ok(total + groups(set.iter().map(|&key| sets.keys[key].1).collect())?)
        })?,
        _ => Estimate::exact(1.0),
    }))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, RowCount>) -> Answer<RowCount> {
    let rows = |position: usize| match operation.quantifier {
        Quantifier::All => call.forward(call.input(position)),
        _ => call.ask(DistinctRowCount, call.input(position), operation.input_columns[position][..].into()),
    };
    // Nothing says how far the inputs overlap, so half of the smaller one is taken to.
    let overlap = |a: Estimate, b: Estimate| a.zip(b, f64::min) * Estimate::guess(defaults::PREDICATE);
    let mut total = rows(0)?;
    for position in 1..operation.input_columns.len() {
        let next = rows(position)?;
        let less_overlap = |sum: Estimate| sum.zip(overlap(total, next), |sum, overlap| sum - overlap);
        total = match (operation.kind, operation.quantifier) {
            (SetKind::Union, Quantifier::All) => total + next,
            (SetKind::Union, _) => less_overlap(total + next),
            (SetKind::Intersect, _) => overlap(total, next),
            _ => less_overlap(total),
        };
    }
    Ok(Some(at_least_one(total, rows(0)?)))
}
