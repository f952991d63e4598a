//! How much of a sub-plan's rows its filters leave.

use vaterite_algebra::{AnyNode, Filter, Join, JoinKind, SetKind, SetOperation, Side};

use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Range, Result, RowCount};

/// A node's estimated rows as a share, from 0 to 1, of what it would return if no filter below it removed any.
/// In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct PercentageOriginalRows;

impl Kind for PercentageOriginalRows {
    const NAME: &'static str = "percentage_original_rows";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::Fraction;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<PercentageOriginalRows, AnyNode>(|_, call| product(call, call.inputs()).map(Some))
        .same_for_the_same_rows::<PercentageOriginalRows>()
        .on::<PercentageOriginalRows, Filter>(|_, call| as_a_filter(call))
        .on::<PercentageOriginalRows, Join>(|join, call| match join.kind {
            JoinKind::Semi | JoinKind::Anti => as_a_filter(call),
            // A filter on the other side of an outer join mostly turns matches into padding.
            kind => {
                let counted = [Side::Left, Side::Right]
                    .into_iter()
                    .filter(|&side| kind.preserves(side) || !kind.preserves(side.other()));
                product(call, counted.map(|side| call.input(side.index()))).map(Some)
            }
        })
        .on::<PercentageOriginalRows, SetOperation>(set_operation)
}

fn product(
    call: &Call<'_, PercentageOriginalRows>,
    mut inputs: impl Iterator<Item = vaterite_algebra::NodeId>,
) -> Result<Estimate> {
    inputs.try_fold(Estimate::exact(1.0), |product, input| Ok(product * call.forward(input)?))
}

fn as_a_filter(call: &Call<'_, PercentageOriginalRows>) -> Answer<PercentageOriginalRows> {
    let (kept, rows) = (call.get(RowCount, call.node())?, call.get(RowCount, call.input(0))?);
    Ok(Some(call.forward(call.input(0))? * kept.zip(rows, |kept, rows| if rows > 0.0 { kept / rows } else { 1.0 })))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, PercentageOriginalRows>) -> Answer<PercentageOriginalRows> {
    if operation.kind != SetKind::Union {
        return call.forward(call.input(0)).map(Some);
    }
    let (mut kept, mut original) = (Estimate::exact(0.0), Estimate::exact(0.0));
    for input in call.inputs() {
        let rows = call.get(RowCount, input)?;
        kept = kept + rows;
        original =
            original + rows.zip(call.forward(input)?, |rows, share| if share > 0.0 { rows / share } else { rows });
    }
    Ok(Some(kept.zip(original, |kept, original| if original > 0.0 { kept / original } else { 1.0 })))
}
