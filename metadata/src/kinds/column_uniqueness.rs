//! Whether a given set of columns identifies a row.

use vaterite_algebra::{AnyNode, ColumnSet, Filter, Limit, Project};

use crate::{Answer, Call, FunctionalDependencies, Kind, Nature, Provider, Result, UniqueKeys};

/// Whether no two rows are proven to agree on some columns, where NULL agrees with NULL. In a cycle they may.
///
/// It also knows sets that [`UniqueKeys`] does not list: those past its cap, and those that determine a key.
/// For uniqueness that ignores NULLs, see [`Keys::is_unique_ignoring_nulls`](crate::Keys::is_unique_ignoring_nulls).
#[derive(Clone, Copy, Debug)]
pub struct ColumnUniqueness;

impl Kind for ColumnUniqueness {
    const NAME: &'static str = "column_uniqueness";
    const NATURE: Nature = Nature::Fact;
    type Args = ColumnSet;
    type Value = bool;

    fn unknown() -> bool {
        false
    }

    fn merge(older: bool, newer: bool) -> bool {
        older || newer
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<ColumnUniqueness, AnyNode>(|_, call| Ok(Some(determined(call)?.is_none())))
        .same_for_the_same_rows::<ColumnUniqueness>()
        .on::<ColumnUniqueness, Filter>(|_, call| here_or_below(call, |columns| columns))
        .on::<ColumnUniqueness, Limit>(|_, call| here_or_below(call, |columns| columns))
        .on::<ColumnUniqueness, Project>(|project, call| {
            let source = |column| {
                project.definition(column).map_or(Some(column), |definition| call.plan().widened_column(definition))
            };
            here_or_below(call, |columns| {
                columns.iter().filter_map(source).filter(|&source| call.input_columns(0).contains(source)).collect()
            })
        })
}

/// The columns that the given ones determine, or `None` if those hold a key.
fn determined(call: &Call<'_, ColumnUniqueness>) -> Result<Option<ColumnSet>> {
    let (keys, columns) = (call.get(UniqueKeys, call.node())?, call.args());
    if keys.is_unique(&columns) {
        return Ok(None);
    }
    let closure = call.get(FunctionalDependencies, call.node())?.closure(&columns);
    Ok((!keys.is_unique(&closure)).then_some(closure))
}

/// For a node that has at most one row for each row of its input.
fn here_or_below(
    call: &Call<'_, ColumnUniqueness>,
    sources: impl FnOnce(ColumnSet) -> ColumnSet,
) -> Answer<ColumnUniqueness> {
    match determined(call)? {
        None => Ok(Some(true)),
        Some(closure) => call.ask(ColumnUniqueness, call.input(0), sources(closure)).map(Some),
    }
}
