//! The columns that never hold NULL.

use std::sync::Arc;

use vaterite_algebra::{
    Aggregate, AggregateCall, AnyNode, ColumnSet, Filter, Grouping, Join, JoinKind, Limit, NullBehavior, Plan, Project,
    Scan, SetKind, SetOperation, Side, Values, Window,
};

use crate::{Answer, Call, Kind, Nature, Provider};

/// The columns of a node that are proven never to hold NULL. In a cycle there are none.
#[derive(Clone, Copy, Debug)]
pub struct NotNull;

impl Kind for NotNull {
    const NAME: &'static str = "not_null";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Arc<ColumnSet>;

    fn unknown() -> Self::Value {
        Arc::default()
    }

    fn merge(older: Self::Value, newer: Self::Value) -> Self::Value {
        Arc::new(older.union(&newer))
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<NotNull, AnyNode>()
        .same_for_the_same_rows::<NotNull>()
        .same_as_input::<NotNull, Limit>()
        .on::<NotNull, Scan>(|scan, _| {
            found(scan.columns.iter().filter(|(_, at)| scan.table.is_not_null(*at)).map(|&(id, _)| id))
        })
        .on::<NotNull, Values>(values)
        .on::<NotNull, Filter>(filter)
        .on::<NotNull, Project>(project)
        .on::<NotNull, Join>(join)
        .on::<NotNull, Aggregate>(aggregate)
        .on::<NotNull, Window>(window)
        .on::<NotNull, SetOperation>(set_operation)
}

fn found(columns: impl IntoIterator<Item = vaterite_algebra::ColumnId>) -> Answer<NotNull> {
    Ok(Some(Arc::new(columns.into_iter().collect())))
}

fn values(values: &Values, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    let is_filled = |at: usize| values.rows.iter().all(|row| call.plan().is_never_null(row[at], &ColumnSet::new()));
    found(values.columns.iter().enumerate().filter(|&(at, _)| is_filled(at)).map(|(_, &column)| column))
}

fn filter(filter: &Filter, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    let rejected = call.plan().null_rejected(filter.predicate).filter(|&column| call.input_columns(0).contains(column));
    found(call.forward(call.input(0))?.iter().chain(rejected))
}

fn project(project: &Project, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    let below = call.forward(call.input(0))?;
    found(project.columns().iter().copied().filter(|&column| match project.definition(column) {
        Some(definition) => call.plan().is_never_null(definition, &below),
        None => below.contains(column),
    }))
}

fn join(join: &Join, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    let mut columns = Vec::new();
    for side in [Side::Left, Side::Right] {
        if join.kind.pads(side) || (side == Side::Right && !join.kind.outputs_right()) {
            continue;
        }
        columns.extend(call.forward(call.input(side.index()))?.iter());
        if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
            columns.extend(
                call.plan()
                    .null_rejected(join.condition)
                    .filter(|&column| call.input_columns(side.index()).contains(column)),
            );
        }
    }
    if let JoinKind::Mark(mark) = join.kind {
        columns.push(mark);
    }
    found(columns)
}

/// Whether the call has a value for any group that is not empty.
fn has_value_if_fed(plan: &Plan, call: &AggregateCall, not_null: &ColumnSet) -> bool {
    matches!(call.function.name(), "min" | "max" | "sum" | "avg")
        && call.filter.is_none()
        && call.args.iter().all(|&arg| plan.is_never_null(arg, not_null))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    let below = call.forward(call.input(0))?;
    let (mut columns, groups_are_fed) = match &aggregate.grouping {
        Grouping::Keys(keys) => (keys.iter().copied().filter(|&key| below.contains(key)).collect(), true),
        Grouping::Sets(sets) => {
            let is_in_every_set = |key: usize| sets.sets.iter().all(|set| set.contains(&key));
            let keys =
                sets.keys.iter().enumerate().filter(|&(at, (_, input))| is_in_every_set(at) && below.contains(*input));
            (
                keys.map(|(_, &(output, _))| output).chain([sets.set_id]).collect(),
                sets.sets.iter().all(|set| !set.is_empty()),
            )
        }
        _ => (Vec::new(), false),
    };
    let has_value = |of: &AggregateCall| {
        of.function.nulls() == NullBehavior::Never || (groups_are_fed && has_value_if_fed(call.plan(), of, &below))
    };
    columns.extend(aggregate.calls.iter().filter(|(_, of)| has_value(of)).map(|(column, _)| column));
    found(columns)
}

fn window(window: &Window, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    // A frame may be empty, so only a function that is never NULL counts.
    let filled = window.calls.iter().filter(|(_, of)| of.call.function.nulls() == NullBehavior::Never);
    found(call.forward(call.input(0))?.iter().chain(filled.map(|&(column, _)| column)))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, NotNull>) -> Answer<NotNull> {
    let below = call.inputs().map(|input| call.forward(input)).collect::<crate::Result<Vec<_>>>()?;
    let is_filled = |at: usize| {
        let mut branches =
            below.iter().zip(&operation.input_columns).map(|(filled, columns)| filled.contains(columns[at]));
        match operation.kind {
            SetKind::Union => branches.all(|filled| filled),
            SetKind::Intersect => branches.any(|filled| filled),
            _ => branches.next() == Some(true),
        }
    };
    found(operation.columns.iter().enumerate().filter(|&(at, _)| is_filled(at)).map(|(_, &column)| column))
}
