//! How many NULLs a column holds, here and where it comes from.

use vaterite_algebra::{AnyNode, ColumnId};

use crate::{Answer, Call, ColumnOrigins, Derivation, Estimate, Kind, Nature, NullFraction, Provider, Range, RowCount};

/// The estimated number of a node's rows in which a column is NULL. In a cycle it is unknown.
///
/// It follows from [`NullFraction`], which is the kind to override.
#[derive(Clone, Copy, Debug)]
pub struct NullCount;

/// The estimated number of NULLs in the columns of tables that a column is copied from.
/// It is unknown if the column is derived, and in a cycle.
#[derive(Clone, Copy, Debug)]
pub struct OriginNullCount;

impl Kind for NullCount {
    const NAME: &'static str = "null_count";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::UpToRows;
    type Args = ColumnId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

impl Kind for OriginNullCount {
    const NAME: &'static str = "origin_null_count";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<NullCount, AnyNode>(|_, call| {
            Ok(Some(call.ask(NullFraction, call.node(), call.args())? * call.get(RowCount, call.node())?))
        })
        .on::<OriginNullCount, AnyNode>(of_origins)
}

fn of_origins(_: &AnyNode, call: &Call<'_, OriginNullCount>) -> Answer<OriginNullCount> {
    let origins = call.ask(ColumnOrigins, call.node(), call.args())?;
    let copied =
        origins.filter(|all| !all.is_empty() && all.iter().all(|origin| origin.derivation == Derivation::Copied));
    let total = |all: std::sync::Arc<[crate::Origin]>| {
        all.iter().try_fold(Estimate::exact(0.0), |total, origin| {
            Ok(total + call.ask(NullCount, origin.scan, origin.column)?)
        })
    };
    copied.map(total).transpose()
}
