//! The fewest rows that a node can return.

use vaterite_algebra::{
    Aggregate, AnyNode, Grouping, HoldError, Join, JoinKind, Limit, Project, Quantifier, Scan, SetKind, SetOperation,
    Side, Values, Window,
};

use super::max_rows::LARGEST_BOUND;
use crate::{Answer, Bound, Call, Formula, Kind, MaxRows, Nature, Provider, Source};

/// The fewest rows that a node can return. It is proven, so rules may rely on it. In a cycle it is 0.
#[derive(Clone, Copy, Debug)]
pub struct MinRows;

/// A lower bound on a number of rows. It saturates at 2^53.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AtLeast(pub u64);

impl AtLeast {
    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        self.0.min(LARGEST_BOUND) as i64 as f64
    }

    #[inline]
    pub(crate) fn from_f64(rows: f64) -> Self {
        Self((rows as i64 as u64).min(LARGEST_BOUND))
    }
}

impl Kind for MinRows {
    const NAME: &'static str = "min_rows";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = AtLeast;

    fn unknown() -> AtLeast {
        AtLeast(0)
    }

    fn merge(older: AtLeast, newer: AtLeast) -> AtLeast {
        older.max(newer)
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    let may_match_nothing = Formula::field("inner") - Formula::field("constant");
    provider
        .unknown::<MinRows, AnyNode>()
        .built_in_formula::<MinRows, Scan>(Formula::field("fixed_rows").min(LARGEST_BOUND as f64), Source::Exact)
        .built_in_formula::<MinRows, Values>(Formula::field("row_count"), Source::Exact)
        .same_as_input::<MinRows, Project>()
        .same_as_input::<MinRows, Window>()
        .same_for_the_same_rows::<MinRows>()
        .on::<MinRows, HoldError>(|_, _| Ok(Some(AtLeast(0))))
        .on::<MinRows, Limit>(|limit, call| Ok(Some(AtLeast(limit.apply(call.forward(call.input(0))?.0)))))
        .built_in_formula::<MinRows, Join>(Formula::from(0.0).only_if(may_match_nothing), Source::Exact)
        .on::<MinRows, Join>(join)
        .on::<MinRows, Aggregate>(aggregate)
        .on::<MinRows, SetOperation>(set_operation)
}

fn join(join: &Join, call: &Call<'_, MinRows>) -> Answer<MinRows> {
    let always_matches = call.plan().conjuncts(join.condition).next().is_none();
    let rows = |side: Side| call.forward(call.input(side.index())).map(|rows| rows.0);
    let preserved = |side| if join.kind.preserves(side) { rows(side) } else { Ok(0) };
    let matched = match join.kind {
        JoinKind::Anti if call.get(MaxRows, call.input(1))? == Bound::AtMost(0) => rows(Side::Left)?,
        JoinKind::Semi if always_matches => rows(Side::Left)? * rows(Side::Right)?.min(1),
        kind if always_matches && kind.outputs_right() => rows(Side::Left)?.saturating_mul(rows(Side::Right)?),
        _ => 0,
    };
    Ok(Some(AtLeast(matched.max(preserved(Side::Left)?).max(preserved(Side::Right)?))))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, MinRows>) -> Answer<MinRows> {
    let one_group = || call.forward(call.input(0)).map(|rows| rows.0.min(1));
    Ok(Some(AtLeast(match &aggregate.grouping {
        // With no grouping columns there is one row, even for empty input.
        Grouping::Global => 1,
        Grouping::Sets(sets) if one_group()? == 0 => {
            sets.sets.iter().filter(|set| set.is_empty()).count().min(1) as u64
        }
        Grouping::Sets(sets) => sets.sets.len() as u64,
        _ => one_group()?,
    })))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, MinRows>) -> Answer<MinRows> {
    if operation.kind != SetKind::Union {
        return Ok(None);
    }
    let mut total = 0u64;
    for input in call.inputs() {
        total = total.saturating_add(call.forward(input)?.0);
    }
    // All those rows may be equal.
    Ok(Some(AtLeast(if operation.quantifier == Quantifier::All { total } else { total.min(1) })))
}
