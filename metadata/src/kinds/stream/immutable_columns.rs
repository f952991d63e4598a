//! The columns that no update changes.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, ColumnSet, Exchange, Filter, Hint, Project, SetOperation, Sort, Window,
};

use super::Changelog;
use crate::{Answer, Call, Kind, Nature, Provider};

/// The columns on which the two rows of an update always agree. Without updates it is all, and in a cycle none.
#[derive(Clone, Copy, Debug)]
pub struct ImmutableColumns;

impl Kind for ImmutableColumns {
    const NAME: &'static str = "immutable_columns";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = ColumnSet;

    fn unknown() -> ColumnSet {
        ColumnSet::new()
    }

    /// Any member may be the one that runs.
    fn merge(older: ColumnSet, newer: ColumnSet) -> ColumnSet {
        older.intersection(&newer)
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<ImmutableColumns, AnyNode>(|_, call| unless_updated(call, []))
        .same_as_input::<ImmutableColumns, Filter>()
        .same_as_input::<ImmutableColumns, Exchange>()
        .same_as_input::<ImmutableColumns, Hint>()
        .same_as_input::<ImmutableColumns, Sort>()
        .on::<ImmutableColumns, Project>(project)
        .on::<ImmutableColumns, Aggregate>(|aggregate, call| unless_updated(call, aggregate.grouping.output_columns()))
        // An update puts another row at the same rank.
        .on::<ImmutableColumns, Window>(|window, call| {
            let ranks = window.calls.iter().filter(|(_, windowed)| windowed.call.function.name() == "row_number");
            unless_updated(call, ranks.map(|&(rank, _)| rank).chain(window.partition_by.iter().copied()))
        })
        .on::<ImmutableColumns, SetOperation>(set_operation)
}

/// All columns of a node without updates, and else `kept`.
fn unless_updated(
    call: &Call<'_, ImmutableColumns>,
    kept: impl IntoIterator<Item = ColumnId>,
) -> Answer<ImmutableColumns> {
    Ok(Some(match call.get(Changelog, call.node())?.has_updates() {
        true => kept.into_iter().collect(),
        false => call.plan().node(call.node()).column_set().clone(),
    }))
}

fn project(project: &Project, call: &Call<'_, ImmutableColumns>) -> Answer<ImmutableColumns> {
    let (input, is_updated) = (call.forward(call.input(0))?, call.get(Changelog, call.input(0))?.has_updates());
    let is_immutable = |column: &ColumnId| match project.definition(*column).map(|expr| call.plan().expr(expr)) {
        Some(expr) => !is_updated || (!expr.is_volatile() && expr.columns().is_subset(&input)),
        None => input.contains(*column),
    };
    Ok(Some(project.columns().iter().copied().filter(is_immutable).collect()))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, ImmutableColumns>) -> Answer<ImmutableColumns> {
    if !super::is_union_all(operation) {
        return Ok(None);
    }
    let mut columns = operation.columns.clone();
    for (position, input) in call.inputs().enumerate() {
        let immutable = call.forward(input)?;
        columns.retain(|&column| operation.source(column, position).is_some_and(|source| immutable.contains(source)));
    }
    Ok(Some(columns[..].into()))
}
