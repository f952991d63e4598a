//! The order of a node's rows.

use std::sync::Arc;

use vaterite_algebra::{AnyNode, Filter, Hint, Limit, Project, Sort, SortKey};

use crate::{Answer, Call, Kind, Nature, Provider};

/// The order that a node's rows are proven to come in, the most significant key first. In a cycle there is none.
///
/// Only a sort makes an order, and only filters, projections and limits keep it. What joins, aggregates,
/// windows and exchanges happen to do depends on the engine.
#[derive(Clone, Copy, Debug)]
pub struct Collation;

impl Kind for Collation {
    const NAME: &'static str = "collation";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Arc<[SortKey]>;

    fn unknown() -> Self::Value {
        Arc::default()
    }

    /// Any member may be the one that runs, so only what they share holds.
    fn merge(older: Self::Value, newer: Self::Value) -> Self::Value {
        older.iter().zip(&*newer).take_while(|(a, b)| a == b).map(|(key, _)| *key).collect()
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<Collation, AnyNode>()
        .same_as_input::<Collation, Filter>()
        .same_as_input::<Collation, Limit>()
        .same_as_input::<Collation, Hint>()
        .on::<Collation, Sort>(|sort, _| Ok(Some(sort.keys[..].into())))
        .on::<Collation, Project>(project)
}

/// A cast keeps the order only if it widens: as text, 10 comes before 8.
fn project(project: &Project, call: &Call<'_, Collation>) -> Answer<Collation> {
    let carried = |key: &SortKey| {
        Some(SortKey::new(super::support::output_of(call, project, key.column)?, key.direction, key.nulls))
    };
    Ok(Some(call.forward(call.input(0))?.iter().map_while(carried).collect()))
}
