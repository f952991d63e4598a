//! Classes of nodes that are unknown until their first use.

use vaterite_algebra::{Builder, Filter, Operator, Result};

use super::Failure;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Late<const ROW: usize, const COLUMN: usize>(Filter);

impl<const ROW: usize, const COLUMN: usize> Operator for Late<ROW, COLUMN> {
    const NAME: &'static str = "LateFilter";
    type Parent = Filter;

    fn parent(&self) -> &Filter {
        &self.0
    }
}

type Apply = for<'p> fn(Builder<'p>, Filter) -> Result<Builder<'p>>;

fn apply<const ROW: usize, const COLUMN: usize>(input: Builder<'_>, filter: Filter) -> Result<Builder<'_>> {
    input.apply(Late::<ROW, COLUMN>(filter))
}

const fn row<const N: usize>() -> [Apply; 8] {
    [
        apply::<N, 0>,
        apply::<N, 1>,
        apply::<N, 2>,
        apply::<N, 3>,
        apply::<N, 4>,
        apply::<N, 5>,
        apply::<N, 6>,
        apply::<N, 7>,
    ]
}

const CLASSES: [[Apply; 8]; 8] =
    [row::<0>(), row::<1>(), row::<2>(), row::<3>(), row::<4>(), row::<5>(), row::<6>(), row::<7>()];

/// Puts `filter` on `input`, as a node of the sub-class with this number.
pub(super) fn filter(class: usize, input: Builder<'_>, filter: Filter) -> Result<Builder<'_>, Failure> {
    let apply = CLASSES.as_flattened().get(class).ok_or("a soak has classes for 64 rounds")?;
    Ok(apply(input, filter)?)
}
