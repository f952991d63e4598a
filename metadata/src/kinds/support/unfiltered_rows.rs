//! What stands in for the number of a join key's values, where nothing is known of them.

use vaterite_algebra::{Aggregate, AnyNode, ColumnId, Hint, HoldError, RaiseError};

use crate::{Estimate, Kind, Nature, Provider, RowCount};

/// The rows of the lowest node that has a column, before the filters and joins above it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnfilteredRows;

impl Kind for UnfilteredRows {
    const NAME: &'static str = "unfiltered_rows";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(crate) fn register(provider: Provider) -> Provider {
    provider
        .on::<UnfilteredRows, AnyNode>(|_, call| match call.input_with_all(&call.args().into()) {
            Some(input) => call.forward(input).map(Some),
            None => call.get(RowCount, call.node()).map(Some),
        })
        .on::<UnfilteredRows, Aggregate>(|_, call| call.get(RowCount, call.node()).map(Some))
        .on::<UnfilteredRows, Hint>(|_, call| call.get(RowCount, call.node()).map(Some))
        .same_as_input::<UnfilteredRows, HoldError>()
        .same_as_input::<UnfilteredRows, RaiseError>()
}
