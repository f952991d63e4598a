//! The direction in which updates move a column.

use vaterite_algebra::{Aggregate, AnyNode, ColumnId, Exchange, Filter, Hint, Project};

use super::{Changelog, ImmutableColumns};
use crate::{Answer, Call, Kind, Nature, Provider};

/// How the value of a column differs between the two rows of an update. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct UpdateMonotonicity;

/// How updates move a value. One that moves may start as NULL, and never becomes NULL again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Monotonicity {
    /// Not at all.
    Constant,
    /// It never falls.
    Increasing,
    /// It never rises.
    Decreasing,
    /// In any way.
    Unknown,
}

impl Kind for UpdateMonotonicity {
    const NAME: &'static str = "update_monotonicity";
    const NATURE: Nature = Nature::Fact;
    type Args = ColumnId;
    type Value = Monotonicity;

    fn unknown() -> Monotonicity {
        Monotonicity::Unknown
    }

    /// Any member may be the one that runs.
    fn merge(older: Monotonicity, newer: Monotonicity) -> Monotonicity {
        if older == newer { older } else { Monotonicity::Unknown }
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<UpdateMonotonicity, AnyNode>(|_, call| {
            Ok(call.get(ImmutableColumns, call.node())?.contains(call.args()).then_some(Monotonicity::Constant))
        })
        .same_as_input::<UpdateMonotonicity, Filter>()
        .same_as_input::<UpdateMonotonicity, Exchange>()
        .same_as_input::<UpdateMonotonicity, Hint>()
        .on::<UpdateMonotonicity, Project>(|project, call| {
            let definition = project.definition(call.args());
            let source = definition.map_or(Some(call.args()), |expr| call.plan().widened_column(expr));
            source.map(|source| call.ask(UpdateMonotonicity, call.input(0), source)).transpose()
        })
        .on::<UpdateMonotonicity, Aggregate>(aggregate)
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, UpdateMonotonicity>) -> Answer<UpdateMonotonicity> {
    let Some(computed) = aggregate.call(call.args()) else { return Ok(None) };
    if !call.get(Changelog, call.input(0))?.is_insert_only() || !call.get(Changelog, call.node())?.has_updates() {
        return Ok(None);
    }
    Ok(match computed.function.name() {
        "count" | "max" => Some(Monotonicity::Increasing),
        "min" => Some(Monotonicity::Decreasing),
        _ => None,
    })
}
