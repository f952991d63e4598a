//! The columns by which a stream's time advances.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Exchange, ExprId, Filter, Hint, Join, Project, Scan, SetOperation, TableKind, Window,
    WindowBound,
};

use super::window_properties::closed_windows;
use super::{ByColumn, Changelog, IsStream, JoinTimeBounds, in_every_branch, of_column, passed_on, side_that_looks_up};
use crate::{Answer, Call, Kind, Nature, Provider, Result};

/// The columns of a node that are event time or processing time. In a cycle there are none.
///
/// A column stays one while it is passed along or copied. Whatever is computed from it is a plain timestamp.
#[derive(Clone, Copy, Debug)]
pub struct TimeAttributes;

/// Which clock a time attribute follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeDomain {
    /// The watermark, which comes from the rows.
    Event,
    /// The machine's clock.
    Processing,
}

/// What is known of a time attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TimeAttribute {
    /// Which clock it follows.
    pub domain: TimeDomain,
    /// Whether that clock still bounds the rows to come. A join without time bounds may bring back a row of any age.
    pub is_watermarked: bool,
}

impl Kind for TimeAttributes {
    const NAME: &'static str = "time_attributes";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = ByColumn<TimeAttribute>;

    fn unknown() -> Self::Value {
        Self::Value::default()
    }
}

const EVENT_TIME: TimeAttribute = TimeAttribute { domain: TimeDomain::Event, is_watermarked: true };
const PROCESSING_TIME: TimeAttribute = TimeAttribute { domain: TimeDomain::Processing, is_watermarked: true };

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<TimeAttributes, AnyNode>()
        .same_as_input::<TimeAttributes, Filter>()
        .same_as_input::<TimeAttributes, Exchange>()
        .same_as_input::<TimeAttributes, Hint>()
        .on::<TimeAttributes, Scan>(|scan, _| {
            let watermark = scan.table.watermark.filter(|_| scan.table.kind == TableKind::Stream);
            Ok(watermark.and_then(|it| scan.column_at(it.column)).map(|column| [(column, EVENT_TIME)].into()))
        })
        .on::<TimeAttributes, Project>(project)
        .on::<TimeAttributes, SetOperation>(|operation, call| in_every_branch(operation, call).map(Some))
        .on::<TimeAttributes, Join>(join)
        .on::<TimeAttributes, Window>(|window, call| {
            let waits = call.closing_window(&window.partition_by, call.input(0))?.is_some();
            let passes_at_once = !waits && call.get(Changelog, call.node())?.is_insert_only();
            passes_at_once.then(|| call.forward(call.input(0))).transpose()
        })
        .on::<TimeAttributes, Aggregate>(|aggregate, call| {
            let windows = closed_windows(aggregate, call)?;
            let times =
                windows.iter().filter(|(_, it)| (it.bound, it.domain) == (WindowBound::Time, TimeDomain::Event));
            Ok(Some(times.map(|&(column, _)| (column, EVENT_TIME)).collect()))
        })
}

/// `time`, as an attribute of the first input.
pub(super) fn attribute_of<K: Kind>(call: &Call<'_, K>, time: ExprId) -> Result<Option<TimeAttribute>> {
    let known = call.get(TimeAttributes, call.input(0))?;
    Ok(call.plan().expr(time).as_column().and_then(|column| of_column(&known, column)))
}

fn project(project: &Project, call: &Call<'_, TimeAttributes>) -> Answer<TimeAttributes> {
    let (plan, mut found) = (call.plan(), Vec::new());
    for &column in project.columns() {
        let definition = project.definition(column);
        let window = definition.and_then(|expr| plan.window_assignment(expr));
        let attribute = match window.filter(|window| window.bound == WindowBound::Time) {
            Some(window) => attribute_of(call, window.time)?.filter(|it| it.domain == TimeDomain::Event),
            None if definition.is_some_and(|expr| plan.is_processing_time(expr)) => {
                call.get(IsStream, call.node())?.then_some(PROCESSING_TIME)
            }
            None => passed_on(project, call, column)?,
        };
        found.extend(attribute.map(|attribute| (column, attribute)));
    }
    Ok(Some(found.into()))
}

fn join(join: &Join, call: &Call<'_, TimeAttributes>) -> Answer<TimeAttributes> {
    if let Some(side) = side_that_looks_up(join, call)? {
        return call.forward(call.input(side.index())).map(Some);
    }
    // An interval join holds the watermark back for the two times that it bounds.
    let bounds = call.get(JoinTimeBounds, call.node())?.filter(|bounds| bounds.domain == TimeDomain::Event);
    let is_held = |column: ColumnId| bounds.as_ref().is_some_and(|bounds| bounds.times.contains(&column));
    let both = [call.forward(call.input(0))?, call.forward(call.input(1))?].concat();
    let output = both.into_iter().filter(|&(column, _)| call.plan().node(call.node()).column_set().contains(column));
    Ok(Some(output.map(|(column, it)| (column, TimeAttribute { is_watermarked: is_held(column), ..it })).collect()))
}
