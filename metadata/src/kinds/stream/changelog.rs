//! Which changes a node emits.

use vaterite_algebra::{
    Aggregate, AnyNode, ChangeKinds, ColumnSet, Comparison, Direction, Exchange, ExprId, Filter, Grouping, Hint, Join,
    JoinKind, Limit, Project, Scan, SetOperation, Side, Sink, Sort, Window,
};

use super::window_properties::closed_windows;
use super::{ImmutableColumns, IsStream, JoinTimeBounds, Monotonicity, TimeAttributes, TimeDomain, UpdateMonotonicity};
use crate::{Answer, Call, Collation, Kind, Nature, Provider, Result};

/// The kinds of changes that a node may emit when it runs as a stream. In a cycle it is all of them.
///
/// An update is always both its rows here. A planner leaves out the first where the reader has a key.
#[derive(Clone, Copy, Debug)]
pub struct Changelog;

impl Kind for Changelog {
    const NAME: &'static str = "changelog";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = ChangeKinds;

    fn unknown() -> ChangeKinds {
        ChangeKinds::ALL
    }

    /// Any member may be the one that runs.
    fn merge(older: ChangeKinds, newer: ChangeKinds) -> ChangeKinds {
        older.union(newer)
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<Changelog, AnyNode>(|_, call| Ok((!call.get(IsStream, call.node())?).then_some(ChangeKinds::INSERTS)))
        .constant::<Changelog, Scan>(ChangeKinds::INSERTS)
        .same_as_input::<Changelog, Hint>()
        .same_as_input::<Changelog, Sort>()
        .same_as_input::<Changelog, Sink>()
        .on::<Changelog, Filter>(filter)
        .on::<Changelog, Project>(project)
        .on::<Changelog, Exchange>(|exchange, call| regrouped(call, &exchange.distribution.columns().into()).map(Some))
        .on::<Changelog, Aggregate>(aggregate)
        .on::<Changelog, Join>(join)
        .on::<Changelog, Limit>(limit)
        .on::<Changelog, Window>(window)
        .on::<Changelog, SetOperation>(set_operation)
}

/// The input's changes once rows are sorted into groups by `keys`: a row whose keys change leaves its group.
fn regrouped(call: &Call<'_, Changelog>, keys: &ColumnSet) -> Result<ChangeKinds> {
    let input = call.forward(call.input(0))?;
    let moves = input.has_updates() && !keys.is_subset(&call.get(ImmutableColumns, call.input(0))?);
    Ok(input.with_deletes(input.has_deletes() || moves))
}

fn filter(filter: &Filter, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    let input = call.forward(call.input(0))?;
    for conjunct in call.plan().conjuncts(filter.predicate).filter(|_| input.has_updates()) {
        if !stays_true(call, conjunct)? {
            return Ok(Some(input.with_deletes(true)));
        }
    }
    Ok(Some(input))
}

/// Whether no update makes `conjunct` false again, as with `count(*) > 5`.
fn stays_true(call: &Call<'_, Changelog>, conjunct: ExprId) -> Result<bool> {
    let (expr, input) = (call.plan().expr(conjunct), call.input(0));
    if !expr.is_volatile() && expr.columns().is_subset(&call.get(ImmutableColumns, input)?) {
        return Ok(true);
    }
    let Some((column, comparison, _)) = call.plan().column_against_literal(conjunct) else { return Ok(false) };
    Ok(matches!(
        (comparison, call.ask(UpdateMonotonicity, input, column)?),
        (Comparison::Gt | Comparison::GtEq, Monotonicity::Increasing)
            | (Comparison::Lt | Comparison::LtEq, Monotonicity::Decreasing)
    ))
}

/// An update of columns that are all left out is none.
fn project(project: &Project, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    let input = call.forward(call.input(0))?;
    let shows_updates = input.has_updates() && call.get(ImmutableColumns, call.node())?.len() < project.columns().len();
    Ok(Some(input.with_updates(shows_updates)))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    if !call.get(IsStream, call.node())? || !closed_windows(aggregate, call)?.is_empty() {
        return Ok(Some(ChangeKinds::INSERTS));
    }
    let loses_groups = aggregate.grouping != Grouping::Global
        && regrouped(call, &aggregate.grouping.input_columns()[..].into())?.has_deletes();
    Ok(Some(ChangeKinds::INSERTS.with_updates(!aggregate.calls.is_empty()).with_deletes(loses_groups)))
}

/// A row without a match is taken back when the other side brings one. An interval join waits for that instead.
fn join(join: &Join, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    let mut retracts = false;
    for side in [Side::Left, Side::Right] {
        let shows_unmatched = join.kind.preserves(side) || (join.kind, side) == (JoinKind::Anti, Side::Left);
        retracts |= !call.forward(call.input(side.index()))?.is_insert_only()
            || (shows_unmatched && call.get(IsStream, call.input(side.other().index()))?);
    }
    Ok(Some(ChangeKinds::INSERTS.with_deletes(retracts && call.get(JoinTimeBounds, call.node())?.is_none())))
}

fn limit(_: &Limit, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    let input = call.input(0);
    let is_displaced = !call.forward(input)?.is_insert_only() || !call.get(Collation, input)?.is_empty();
    Ok(Some(ChangeKinds::INSERTS.with_deletes(is_displaced && call.get(IsStream, input)?)))
}

/// Numbers never change if they are given in the order of arrival, or once their window has closed.
fn window(window: &Window, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    if call.closing_window(&window.partition_by, call.input(0))?.is_some() {
        return Ok(Some(ChangeKinds::INSERTS));
    }
    let by_arrival = match window.order_by[..] {
        [] => true,
        [only] if only.direction == Direction::Ascending => {
            let attribute = super::of_column(&call.get(TimeAttributes, call.input(0))?, only.column);
            attribute.is_some_and(|it| it.is_watermarked && it.domain == TimeDomain::Processing)
        }
        _ => false,
    };
    let only_numbers = window.calls.iter().all(|(_, windowed)| windowed.call.function.name() == "row_number");
    Ok((by_arrival && only_numbers && call.forward(call.input(0))?.is_insert_only()).then_some(ChangeKinds::INSERTS))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, Changelog>) -> Answer<Changelog> {
    if !super::is_union_all(operation) {
        return Ok(None);
    }
    call.inputs().try_fold(ChangeKinds::INSERTS, |all, input| Ok(all.union(call.forward(input)?))).map(Some)
}
