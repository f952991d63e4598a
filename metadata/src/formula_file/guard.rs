//! The guard `table = "name"`, as a number that generated code can compare.

use std::hash::{DefaultHasher, Hash, Hasher};

use vaterite_algebra::ClassId;

use crate::{Estimate, Formula, Host, Kind, Nature, Provider};

/// The [`key`] of the one table that a node reads, itself or through nodes of one input.
#[derive(Clone, Copy)]
struct SoleTable;

impl Kind for SoleTable {
    const NAME: &'static str = "sole_table";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

/// As many bits of a hash as a double holds.
fn key(table: &str) -> f64 {
    let mut hasher = DefaultHasher::new();
    table.to_lowercase().hash(&mut hasher);
    (hasher.finish() >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64
}

pub(super) fn only_for_table(formula: Formula, table: &str) -> Formula {
    formula.only_if(Formula::own(SoleTable).equals(key(table)))
}

/// Adds what guards read.
pub(super) fn register<H: Host>(provider: Provider<H>) -> Provider<H> {
    provider.on_class::<SoleTable>(ClassId::ANY, |call| match call.plan().table(call.node()) {
        Some(table) => Ok(Some(Estimate::exact(key(table)))),
        None if call.inputs().len() == 1 => call.forward(call.input(0)).map(Some),
        None => Ok(Some(Estimate::UNKNOWN)),
    })
}
