//! How a question finds the lane of its kind without hashing.

use std::any::TypeId;

use vaterite_algebra::type_bits;
use vaterite_jit::LaneId;

use crate::erased::{ErasedKind, is};
use crate::{
    DistinctRowCount, Kind, MaxRows, MinRows, NullFraction, OutputBytes, PopulationSize, RowCount, RowWidth,
    Selectivity, UniqueKeys,
};

macro_rules! fixed_lanes {
    ($($kind:ty),*) => {
        /// The kinds that are asked most. Every chain gives them its first lanes, whether it has handlers for them or not.
        pub(crate) fn fixed_kinds() -> Vec<ErasedKind> {
            vec![$(ErasedKind::of::<$kind>()),*]
        }

        /// The lane of such a kind. It is a constant, once optimized.
        #[inline(always)]
        pub(crate) fn fixed_lane<K: Kind>() -> Option<LaneId> {
            let mut lanes = 0..;
            $(if let (lane, true) = (lanes.next()?, is::<K, $kind>()) {
                return Some(LaneId(lane));
            })*
            None
        }
    };
}

fixed_lanes!(
    RowCount,
    MinRows,
    MaxRows,
    Selectivity,
    PopulationSize,
    DistinctRowCount,
    NullFraction,
    UniqueKeys,
    RowWidth,
    OutputBytes
);

pub(crate) const BUCKETS: usize = 256;

/// Where a chain notes the likely lane of any other kind.
#[inline(always)]
pub(crate) fn bucket(kind: TypeId) -> usize {
    type_bits(kind) as usize % BUCKETS
}
