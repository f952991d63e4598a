//! How large a node's result is: the width of a row, and the bytes of all rows.

use vaterite_algebra::{AnyNode, Exchange, Filter, Join, Limit, Sort};

use crate::{Answer, Call, ColumnWidth, Estimate, Formula, Kind, Nature, Provider, RowCount, Source};

/// The estimated mean bytes of a node's rows, uncompressed. In a cycle it is unknown.
///
/// A column of a fixed-size type counts as that size, and any other as its [`ColumnWidth`].
#[derive(Clone, Copy, Debug)]
pub struct RowWidth;

/// The estimated bytes of all of a node's rows, uncompressed. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct OutputBytes;

impl Kind for RowWidth {
    const NAME: &'static str = "row_width";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

impl Kind for OutputBytes {
    const NAME: &'static str = "output_bytes";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .built_in_formula::<OutputBytes, AnyNode>(Formula::own(RowCount) * Formula::own(RowWidth), Source::Exact)
        .on::<RowWidth, AnyNode>(sum_of_columns)
        .same_as_input::<RowWidth, Filter>()
        .same_as_input::<RowWidth, Sort>()
        .same_as_input::<RowWidth, Limit>()
        .same_as_input::<RowWidth, Exchange>()
        .on::<RowWidth, Join>(join)
}

fn sum_of_columns(_: &AnyNode, call: &Call<'_, RowWidth>) -> Answer<RowWidth> {
    let plan = call.plan();
    let (mut fixed, mut varying) = (0.0, Estimate::exact(0.0));
    for &column in plan.node(call.node()).columns() {
        match plan.column(column).data_type().fixed_width() {
            Some(width) => fixed += f64::from(width),
            None => varying = varying + call.ask(ColumnWidth, call.node(), column)?,
        }
    }
    Ok(Some(varying + Estimate::exact(fixed)))
}

fn join(join: &Join, call: &Call<'_, RowWidth>) -> Answer<RowWidth> {
    let appended = match join.kind {
        vaterite_algebra::JoinKind::Mark(_) => Estimate::exact(1.0),
        kind if kind.outputs_right() => call.forward(call.input(1))?,
        _ => Estimate::exact(0.0),
    };
    Ok(Some(call.forward(call.input(0))? + appended))
}
