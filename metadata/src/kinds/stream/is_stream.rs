//! Whether a node's rows arrive over time.

use vaterite_algebra::{AnyNode, Scan, TableKind};

use crate::{Kind, Nature, Provider};

/// Whether a node reads a table of the kind [`TableKind::Stream`]. If not, its rows never change. In a cycle it does.
#[derive(Clone, Copy, Debug)]
pub struct IsStream;

impl Kind for IsStream {
    const NAME: &'static str = "is_stream";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = bool;

    fn unknown() -> bool {
        true
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.on::<IsStream, Scan>(|scan, _| Ok(Some(scan.table.kind == TableKind::Stream))).on::<IsStream, AnyNode>(
        |_, call| {
            let mut below = call.inputs().chain(call.plan().subqueries(call.node()));
            below.try_fold(false, |found, input| Ok(found || call.forward(input)?)).map(Some)
        },
    )
}
