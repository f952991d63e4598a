//! The mean size of a column's values.

use vaterite_algebra::{Aggregate, AnyNode, ColumnId, ExprId, Grouping, Project, Scan, SetOperation, Value, Values};

use super::support::mean_over_branches;
use crate::estimation::defaults;
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Result};

/// The estimated mean bytes of a column's values, uncompressed. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct ColumnWidth;

impl Kind for ColumnWidth {
    const NAME: &'static str = "column_width";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<ColumnWidth, AnyNode>(any_node)
        .on::<ColumnWidth, Scan>(|scan, call| {
            Ok(super::column_stats::of_scan(scan, call, call.args())?
                .and_then(|known| known.average_width)
                .map(|width| Estimate::measured(Some(width))))
        })
        .on::<ColumnWidth, Values>(values)
        .on::<ColumnWidth, Project>(|project, call| {
            project.definition(call.args()).map(|expr| expr_width(call, expr)).transpose()
        })
        .on::<ColumnWidth, Aggregate>(aggregate)
        .on::<ColumnWidth, SetOperation>(|operation, call| mean_over_branches(ColumnWidth, operation, call).map(Some))
}

fn width_of_type(call: &Call<'_, ColumnWidth>) -> Option<Estimate> {
    call.plan().column(call.args()).data_type().fixed_width().map(|width| Estimate::exact(width.into()))
}

fn any_node(_: &AnyNode, call: &Call<'_, ColumnWidth>) -> Answer<ColumnWidth> {
    match call.input_with(call.args()) {
        Some(input) => call.forward(input).map(Some),
        None => Ok(Some(width_of_type(call).unwrap_or(Estimate::guess(defaults::WIDTH)))),
    }
}

/// A function of strings is taken to be as long as the longest of them.
fn expr_width(call: &Call<'_, ColumnWidth>, expr: ExprId) -> Result<Estimate> {
    if let Some(width) = width_of_type(call) {
        return Ok(width);
    }
    let expr = call.plan().expr(expr);
    if let Some(Value::Text(text)) = expr.as_literal() {
        return Ok(Estimate::exact(text.len() as f64));
    }
    let mut widest = Estimate::UNKNOWN;
    for column in expr.columns().iter().filter(|&column| call.plan().column(column).data_type().fixed_width().is_none())
    {
        if let Some(input) = call.input_with(column) {
            widest = widest.max(call.ask(ColumnWidth, input, column)?);
        }
    }
    Ok(widest.or(Estimate::guess(defaults::WIDTH)))
}

fn values(values: &Values, call: &Call<'_, ColumnWidth>) -> Answer<ColumnWidth> {
    let Some(at) = values.columns.iter().position(|&column| column == call.args()).filter(|_| !values.rows.is_empty())
    else {
        return Ok(None);
    };
    let total = values
        .rows
        .iter()
        .try_fold(Estimate::exact(0.0), |total, row| expr_width(call, row[at]).map(|width| total + width))?;
    Ok(Some(total.map(|total| total / values.rows.len() as f64)))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, ColumnWidth>) -> Answer<ColumnWidth> {
    let column = call.args();
    let source = match (&aggregate.grouping, aggregate.call(column)) {
        (_, Some(computed)) => {
            computed.args.first().copied().filter(|_| matches!(computed.function.name(), "min" | "max"))
        }
        (Grouping::Sets(sets), _) => {
            sets.keys.iter().find(|(output, _)| *output == column).map(|&(_, key)| call.plan().reference(key))
        }
        _ => None,
    };
    source.map(|source| expr_width(call, source)).transpose()
}
