//! The guards `table = "name"`, as a number that generated code can compare, and `column = "name"`.

use std::hash::{DefaultHasher, Hash, Hasher};

use vaterite_algebra::{ClassId, ColumnId, ColumnSet, ExprId, Plan};

use crate::kinds::is_compound;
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

/// The arguments of a kind that a `column` guard can look at.
pub(super) trait AboutColumn {
    /// The one column that a question is about.
    fn column(&self, plan: &Plan) -> Option<ColumnId>;
}

impl AboutColumn for ColumnId {
    fn column(&self, _: &Plan) -> Option<ColumnId> {
        Some(*self)
    }
}

impl AboutColumn for ColumnSet {
    fn column(&self, _: &Plan) -> Option<ColumnId> {
        self.iter().next().filter(|_| self.len() == 1)
    }
}

/// A predicate that has parts is asked about again for each of them.
impl AboutColumn for ExprId {
    fn column(&self, plan: &Plan) -> Option<ColumnId> {
        plan.expr(*self).columns().column(plan).filter(|_| !is_compound(plan, *self))
    }
}

/// Declares `formula` for the questions about the column of this `name`.
pub(super) fn for_column<K: Kind<Args: AboutColumn, Value = Estimate>>(
    provider: Provider,
    class: ClassId,
    formula: Formula,
    name: &str,
) -> crate::Result<Provider> {
    let name = name.to_lowercase();
    provider.class_formula_if::<K>(class, formula, move |plan, args| {
        args.column(plan).is_some_and(|column| plan.column(column).name().to_lowercase() == name)
    })
}
