//! The fewest columns that form the same groups.

use vaterite_algebra::{AnyNode, ColumnSet};

use crate::{Answer, Call, FunctionalDependencies, Kind, Nature, Provider};

/// A minimal subset of some columns that is proven to form the same groups as all of them.
/// It is `None` in a cycle, and then all of them are needed.
#[derive(Clone, Copy, Debug)]
pub struct UniqueGroups;

impl Kind for UniqueGroups {
    const NAME: &'static str = "unique_groups";
    const NATURE: Nature = Nature::Fact;
    type Args = ColumnSet;
    type Value = Option<ColumnSet>;

    fn unknown() -> Self::Value {
        None
    }

    fn merge(older: Self::Value, newer: Self::Value) -> Self::Value {
        [older, newer].into_iter().flatten().min_by_key(ColumnSet::len)
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.on::<UniqueGroups, AnyNode>(any_node)
}

fn any_node(_: &AnyNode, call: &Call<'_, UniqueGroups>) -> Answer<UniqueGroups> {
    let dependencies = call.get(FunctionalDependencies, call.node())?;
    let mut needed = call.args();
    // Wide columns are tried first, so that the narrow ones remain.
    let mut candidates: Vec<_> = needed.iter().collect();
    candidates.sort_by_key(|&column| {
        std::cmp::Reverse((call.plan().column(column).data_type().fixed_width().unwrap_or(u32::MAX), column))
    });
    for column in candidates {
        needed.remove(column);
        if !dependencies.determines(&needed, column) {
            needed.insert(column);
        }
    }
    Ok(Some(Some(needed)))
}
