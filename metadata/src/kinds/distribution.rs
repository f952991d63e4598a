//! How a node's rows are spread over parallel partitions.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Distribution, Exchange, Filter, Grouping, HashAggregate, Hint, Limit, Phases,
    Project, Sort, Values, Window,
};

use crate::{Answer, Call, Kind, Nature, Provider};

/// How a node's rows are proven to be spread over parallel partitions. In a cycle it is [`Distribution::Any`].
///
/// Only an exchange and a two-phase aggregate move rows. Every other operator is taken to work within each partition.
#[derive(Clone, Copy, Debug)]
pub struct RowDistribution;

impl Kind for RowDistribution {
    const NAME: &'static str = "distribution";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Distribution;

    fn unknown() -> Distribution {
        Distribution::Any
    }

    /// Any member may be the one that runs, so only what they share holds.
    fn merge(older: Distribution, newer: Distribution) -> Distribution {
        if older == newer { older } else { Distribution::Any }
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<RowDistribution, AnyNode>()
        .same_as_input::<RowDistribution, Filter>()
        .same_as_input::<RowDistribution, Sort>()
        .same_as_input::<RowDistribution, Limit>()
        .same_as_input::<RowDistribution, Window>()
        .same_as_input::<RowDistribution, Hint>()
        .constant::<RowDistribution, Values>(Distribution::Single)
        .on::<RowDistribution, Exchange>(|exchange, _| Ok(Some(exchange.distribution.clone())))
        .on::<RowDistribution, Project>(|project, call| {
            // A widened value hashes differently, so only a plain copy counts.
            let same_type = |column: ColumnId, output: &ColumnId| {
                call.plan().column(column).data_type() == call.plan().column(*output).data_type()
            };
            renamed(call, |column| {
                super::support::output_of(call, project, column).filter(|output| same_type(column, output))
            })
        })
        .on::<RowDistribution, Aggregate>(|aggregate, call| match &aggregate.grouping {
            Grouping::Global => Ok(Some(Distribution::Single)),
            Grouping::Keys(keys) => renamed(call, |column| keys.contains(&column).then_some(column)),
            _ => Ok(None),
        })
        .on::<RowDistribution, HashAggregate>(|aggregate, _| {
            Ok(match (aggregate.phases, &aggregate.aggregate.grouping) {
                (Phases::Two, Grouping::Keys(keys)) => Some(Distribution::Hash(keys.clone())),
                _ => None,
            })
        })
}

fn renamed(
    call: &Call<'_, RowDistribution>,
    output_of: impl Fn(ColumnId) -> Option<ColumnId>,
) -> Answer<RowDistribution> {
    Ok(call.forward(call.input(0))?.renamed(output_of))
}
