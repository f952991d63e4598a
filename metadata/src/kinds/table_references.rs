//! The tables that a sub-plan reads.

use std::sync::Arc;

use vaterite_algebra::{AnyNode, NodeId, Scan};

use super::support::united;
use crate::{Kind, Nature, Provider, Result};

/// The scans at or below a node, those of its subqueries included: one for each occurrence of a table.
/// In a cycle it is `None`.
#[derive(Clone, Copy, Debug)]
pub struct TableReferences;

impl Kind for TableReferences {
    const NAME: &'static str = "table_references";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Option<Arc<[NodeId]>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<TableReferences, AnyNode>(|_, call| {
            let below = call.inputs().chain(call.plan().subqueries(call.node())).map(|node| call.forward(node));
            Ok(Some(united(below.collect::<Result<_>>()?)))
        })
        .on::<TableReferences, Scan>(|_, call| Ok(Some(Some([call.node()].into()))))
}
