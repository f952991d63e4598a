//! How a node's rows are spread over parallel partitions.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Distribution, Exchange, Filter, Grouping, Hint, Limit, Project, Sort, Values, Window,
};

use crate::{Answer, Call, Kind, Nature, Provider};

/// How a node's rows are proven to be spread over parallel partitions. In a cycle it is [`Distribution::Any`].
///
/// Only an exchange moves rows. Every other operator is taken to work within each partition.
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
}

fn renamed(
    call: &Call<'_, RowDistribution>,
    output_of: impl Fn(ColumnId) -> Option<ColumnId>,
) -> Answer<RowDistribution> {
    let outputs = |columns: Vec<ColumnId>| columns.into_iter().map(output_of).collect::<Option<Vec<_>>>();
    Ok(match call.forward(call.input(0))? {
        Distribution::Hash(columns) => outputs(columns).map(Distribution::Hash),
        Distribution::Range(columns) => outputs(columns).map(Distribution::Range),
        other => Some(other),
    })
}
