//! The keys by which a reader can find the row that an update replaces.

use vaterite_algebra::AnyNode;

use super::ImmutableColumns;
use crate::{Keys, Kind, Nature, Provider, UniqueKeys};

/// The strict [`UniqueKeys`] that no update changes. In a cycle there are none.
///
/// A reader that has one needs no `-U`, provided that it applies the deletes of a batch first.
#[derive(Clone, Copy, Debug)]
pub struct UpsertKeys;

impl Kind for UpsertKeys {
    const NAME: &'static str = "upsert_keys";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Keys;

    fn unknown() -> Keys {
        Keys::default()
    }

    /// Any member may be the one that runs.
    fn merge(older: Keys, newer: Keys) -> Keys {
        Keys::new(older.strict().filter(|&key| newer.strict().any(|other| other == key)).cloned(), [])
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.on::<UpsertKeys, AnyNode>(|_, call| {
        let (unique, immutable) = (call.get(UniqueKeys, call.node())?, call.get(ImmutableColumns, call.node())?);
        Ok(Some(Keys::new(unique.strict().filter(|key| key.is_subset(&immutable)).cloned(), [])))
    })
}
