//! Into how many partitions a node's work can be split.

use vaterite_algebra::{AnyNode, Distribution, Scan};

use crate::estimation::defaults;
use crate::{Answer, Call, Estimate, Kind, Nature, OutputBytes, Provider, RowDistribution};

/// The estimated number of partitions, at least one, that a node's rows are worth splitting into.
/// An engine uses no more than it has workers. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Parallelism;

impl Kind for Parallelism {
    const NAME: &'static str = "parallelism";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.on::<Parallelism, AnyNode>(any_node).on::<Parallelism, Scan>(|_, call| {
        Ok(Some(call.get(OutputBytes, call.node())?.map(|bytes| (bytes / defaults::PARTITION_BYTES).ceil().max(1.0))))
    })
}

fn any_node(_: &AnyNode, call: &Call<'_, Parallelism>) -> Answer<Parallelism> {
    if call.get(RowDistribution, call.node())? == Distribution::Single {
        return Ok(Some(Estimate::exact(1.0)));
    }
    let widest =
        call.inputs().try_fold(Estimate::UNKNOWN, |widest, input| call.forward(input).map(|own| widest.max(own)))?;
    Ok(Some(widest.or(Estimate::guess(1.0))))
}
