//! How a question finds the memo table of its kind without hashing.

use std::any::TypeId;

use vaterite_algebra::type_bits;
use vaterite_jit::MemoTableId;

use crate::erased::{ErasedKind, is};
use crate::{
    ColumnStats, DistinctRowCount, Kind, MaxRows, MinRows, NullFraction, OutputBytes, PopulationSize, RowCount,
    RowWidth, Selectivity, UniqueKeys,
};

macro_rules! fixed_tables {
    ($($kind:ty),*) => {
        /// The kinds that are asked most. Every chain gives them its first memo tables, with or without handlers.
        pub(crate) fn fixed_kinds() -> Vec<ErasedKind> {
            vec![$(ErasedKind::of::<$kind>()),*]
        }

        /// The memo table of such a kind. It is a constant, once optimized.
        #[inline(always)]
        pub(crate) fn fixed_table<K: Kind>() -> Option<MemoTableId> {
            let mut tables = 0..;
            $(if let (table, true) = (tables.next()?, is::<K, $kind>()) {
                return Some(MemoTableId(table));
            })*
            None
        }
    };
}

fixed_tables!(
    RowCount,
    MinRows,
    MaxRows,
    Selectivity,
    PopulationSize,
    DistinctRowCount,
    NullFraction,
    UniqueKeys,
    RowWidth,
    OutputBytes,
    ColumnStats
);

pub(crate) const BUCKETS: usize = 256;

/// Where a chain notes the likely memo table of any other kind.
#[inline(always)]
pub(crate) fn bucket(kind: TypeId) -> usize {
    type_bits(kind) as usize % BUCKETS
}
