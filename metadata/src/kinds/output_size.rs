//! How large a node's result is: the width of a row, and the bytes of all rows.

use vaterite_algebra::{AnyNode, Exchange, Filter, Hint, Job, Join, Limit, NodeId, Project, Sink, Sort};

use crate::{Answer, Call, ColumnWidth, Estimate, Formula, Kind, Nature, Provider, Result, RowCount, Source};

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
    let both_sides = Formula::input(RowWidth) + Formula::input_at(RowWidth, 1);
    provider
        .built_in_formula::<OutputBytes, AnyNode>(Formula::own(RowCount) * Formula::own(RowWidth), Source::Exact)
        .on::<OutputBytes, Hint>(|hint, _| Ok(hint.hints.bytes.map(|bytes| Estimate::new(bytes, Source::Hint))))
        .on::<RowWidth, AnyNode>(|_, call| sum_of_columns(call, call.node()).map(Some))
        .on::<RowWidth, Project>(project)
        .on::<RowWidth, Hint>(hint)
        .same_as_input::<RowWidth, Sink>()
        .built_in_formula::<OutputBytes, Job>(Formula::sum_of_inputs(OutputBytes), Source::Exact)
        .same_as_input::<RowWidth, Filter>()
        .same_as_input::<RowWidth, Sort>()
        .same_as_input::<RowWidth, Limit>()
        .same_as_input::<RowWidth, Exchange>()
        .built_in_formula::<RowWidth, Join>(both_sides.only_if(Formula::field("outputs_right")), Source::Exact)
        .on::<RowWidth, Join>(join)
}

fn sum_of_columns(call: &Call<'_, RowWidth>, node: NodeId) -> Result<Estimate> {
    let plan = call.plan();
    let (mut fixed, mut varying) = (0.0, Estimate::exact(0.0));
    for &column in plan.node(node).columns() {
        match plan.column(column).data_type().fixed_width() {
            Some(width) => fixed += f64::from(width),
            None => varying = varying + call.ask(ColumnWidth, node, column)?,
        }
    }
    Ok(varying + Estimate::exact(fixed))
}

/// Where a hint or a provider has changed the width of the input, that of the projection changes in proportion.
fn project(_: &Project, call: &Call<'_, RowWidth>) -> Answer<RowWidth> {
    let (own, stated) = (sum_of_columns(call, call.node())?, call.forward(call.input(0))?);
    let plain = sum_of_columns(call, call.input(0))?;
    Ok(Some(match stated.value().zip(plain.value()) {
        Some((width, plain)) if plain > 0.0 && (width / plain - 1.0).abs() > 1e-9 => {
            own.value().map_or(own, |own| Estimate::new(own * width / plain, stated.source()))
        }
        _ => own,
    }))
}

fn hint(hint: &Hint, call: &Call<'_, RowWidth>) -> Answer<RowWidth> {
    let width = match (hint.hints.width, hint.hints.bytes) {
        (None, Some(bytes)) => call.get(RowCount, call.node())?.value().map(|rows| bytes / rows.max(1.0)),
        (width, _) => width,
    };
    width.map_or_else(|| call.forward(call.input(0)), |width| Ok(Estimate::new(width, Source::Hint))).map(Some)
}

fn join(join: &Join, call: &Call<'_, RowWidth>) -> Answer<RowWidth> {
    let appended = match join.kind {
        vaterite_algebra::JoinKind::Mark(_) => Estimate::exact(1.0),
        // The formula has declined, so a side is unknown.
        kind if kind.outputs_right() => Estimate::UNKNOWN,
        _ => Estimate::exact(0.0),
    };
    Ok(Some(call.forward(call.input(0))? + appended))
}
