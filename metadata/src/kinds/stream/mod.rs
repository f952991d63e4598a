//! The kinds that say how a node's rows change over time. They are facts about a plan that runs as a stream.

mod changelog;
mod immutable_columns;
mod is_stream;
mod join_time_bounds;
mod monotonicity;
mod time_attributes;
mod upsert_keys;
mod window_properties;

use std::sync::Arc;

use vaterite_algebra::{ColumnId, Join, JoinKind, Project, Quantifier, SetKind, SetOperation, Side};

pub use self::changelog::Changelog;
pub use self::immutable_columns::ImmutableColumns;
pub use self::is_stream::IsStream;
pub use self::join_time_bounds::{JoinTimeBounds, Shift, TimeBounds};
pub use self::monotonicity::{Monotonicity, UpdateMonotonicity};
pub use self::time_attributes::{TimeAttribute, TimeAttributes, TimeDomain};
pub use self::upsert_keys::UpsertKeys;
pub use self::window_properties::{WindowColumn, WindowProperties};
use crate::{Call, Kind, Provider, Result};

pub(super) fn register(provider: Provider) -> Provider {
    let kinds = [
        changelog::register,
        immutable_columns::register,
        is_stream::register,
        join_time_bounds::register,
        monotonicity::register,
        time_attributes::register,
        upsert_keys::register,
        window_properties::register,
    ];
    kinds.into_iter().fold(provider, |provider, register| register(provider))
}

/// Something that is known of each of some columns.
type ByColumn<T> = Arc<[(ColumnId, T)]>;

fn of_column<T: Copy>(known: &[(ColumnId, T)], column: ColumnId) -> Option<T> {
    known.iter().find(|(id, _)| *id == column).map(|&(_, fact)| fact)
}

fn is_union_all(operation: &SetOperation) -> bool {
    (operation.kind, operation.quantifier) == (SetKind::Union, Quantifier::All)
}

/// What is known of the input's column that a projection passes on, or copies, as `column`.
fn passed_on<T: Copy, K: Kind<Value = ByColumn<T>>>(
    project: &Project,
    call: &Call<'_, K>,
    column: ColumnId,
) -> Result<Option<T>> {
    let source = project.definition(column).map_or(Some(column), |copy| call.plan().expr(copy).as_column());
    let known = call.forward(call.input(0))?;
    Ok(source.and_then(|source| of_column(&known, source)))
}

/// What every streaming branch of a union says alike. The rows of a table come ahead of any watermark.
fn in_every_branch<T: Copy + PartialEq, K: Kind<Value = ByColumn<T>>>(
    operation: &SetOperation,
    call: &Call<'_, K>,
) -> Result<ByColumn<T>> {
    let mut branches = Vec::new();
    for (position, input) in call.inputs().enumerate().filter(|_| is_union_all(operation)) {
        if call.get(IsStream, input)? {
            branches.push((position, call.forward(input)?));
        }
    }
    let agreed = |&column: &ColumnId| {
        let mut facts = branches.iter().map(|(at, known)| of_column(known, operation.source(column, *at)?));
        let first = facts.next()??;
        facts.all(|fact| fact == Some(first)).then_some((column, first))
    };
    Ok(operation.columns.iter().filter_map(agreed).collect())
}

/// The side of a join whose rows only look up those of a table, and so pass without delay.
fn side_that_looks_up<K: Kind>(join: &Join, call: &Call<'_, K>) -> Result<Option<Side>> {
    Ok(match [call.get(IsStream, call.input(0))?, call.get(IsStream, call.input(1))?] {
        [true, false] if !join.kind.preserves(Side::Right) => Some(Side::Left),
        [false, true] if matches!(join.kind, JoinKind::Inner | JoinKind::Right) => Some(Side::Right),
        _ => None,
    })
}
