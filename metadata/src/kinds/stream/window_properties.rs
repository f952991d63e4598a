//! The columns that say which window a row is in.

use std::time::Duration;

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Exchange, Filter, Grouping, Hint, Join, NodeId, Project, SetOperation, WindowBound,
};

use super::time_attributes::attribute_of;
use super::{ByColumn, TimeDomain, in_every_branch, passed_on, side_that_looks_up};
use crate::{Answer, Call, Kind, Nature, Provider, Query, Result};

/// The columns that are a bound of a window which time closes: no more rows come for it after that. In a cycle there are none.
#[derive(Clone, Copy, Debug)]
pub struct WindowProperties;

/// What a column says of its row's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WindowColumn {
    /// Which bound it is.
    pub bound: WindowBound,
    /// The length of the window.
    pub size: Duration,
    /// The clock that closes it.
    pub domain: TimeDomain,
}

impl Kind for WindowProperties {
    const NAME: &'static str = "window_properties";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = ByColumn<WindowColumn>;

    fn unknown() -> Self::Value {
        Self::Value::default()
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<WindowProperties, AnyNode>()
        .same_as_input::<WindowProperties, Filter>()
        .same_as_input::<WindowProperties, Exchange>()
        .same_as_input::<WindowProperties, Hint>()
        .on::<WindowProperties, Project>(project)
        .on::<WindowProperties, SetOperation>(|operation, call| in_every_branch(operation, call).map(Some))
        .on::<WindowProperties, Join>(|join, call| {
            side_that_looks_up(join, call)?.map(|side| call.forward(call.input(side.index()))).transpose()
        })
        .on::<WindowProperties, Aggregate>(|aggregate, call| closed_windows(aggregate, call).map(Some))
}

fn project(project: &Project, call: &Call<'_, WindowProperties>) -> Answer<WindowProperties> {
    let mut found = Vec::new();
    for &column in project.columns() {
        let window = match project.definition(column).and_then(|expr| call.plan().window_assignment(expr)) {
            Some(window) => attribute_of(call, window.time)?
                .filter(|time| time.is_watermarked)
                .map(|time| WindowColumn { bound: window.bound, size: window.size, domain: time.domain }),
            None => passed_on(project, call, column)?,
        };
        found.extend(window.map(|window| (column, window)));
    }
    Ok(Some(found.into()))
}

impl Query<'_> {
    /// The one of `keys` whose window, once it is over, completes a group of the rows of `input` that agree on them.
    pub fn closing_window(&self, keys: &[ColumnId], input: NodeId) -> Result<Option<(ColumnId, WindowColumn)>> {
        let windows = self.get(WindowProperties, input)?;
        Ok(windows.iter().copied().filter(|(column, _)| keys.contains(column)).min_by_key(|(_, window)| window.size))
    }
}

/// The keys that describe the window on which the aggregate closes its groups.
pub(super) fn closed_windows<K: Kind>(aggregate: &Aggregate, call: &Call<'_, K>) -> Result<ByColumn<WindowColumn>> {
    let Grouping::Keys(keys) = &aggregate.grouping else { return Ok(ByColumn::default()) };
    let closing = call.closing_window(keys, call.input(0))?.map(|(_, it)| (it.size, it.domain));
    let output = call.plan().node(call.node()).column_set();
    let windows = call.get(WindowProperties, call.input(0))?;
    Ok(windows
        .iter()
        .copied()
        .filter(|(key, it)| output.contains(*key) && Some((it.size, it.domain)) == closing)
        .collect())
}
