//! The most rows that a node can return.

use std::ops::{Add, Mul};

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, DataType, Filter, Grouping, Join, JoinKind, Limit, Project, Scan, SetKind,
    SetOperation, Side, Value, Values, Window,
};

use super::support::fixed_columns;
use crate::{Answer, Call, Formula, IsConstant, Kind, Nature, Provider, Result, Source, UniqueKeys};

/// The most rows that a node can return. It is proven, so rules may rely on it. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct MaxRows;

/// An upper bound on a number of rows. A tighter one compares as less. Past 2^53 it becomes unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Bound {
    /// No more than so many.
    AtMost(u64),
    /// No bound is proven.
    Unknown,
}

/// Bounds cross generated code as floats, which hold every integer up to here.
pub(super) const LARGEST_BOUND: u64 = (1 << f64::MANTISSA_DIGITS) - 1;

impl Bound {
    /// The number of rows, if there is a bound.
    #[inline]
    pub fn rows(self) -> Option<u64> {
        match self {
            Self::AtMost(rows) => Some(rows),
            Self::Unknown => None,
        }
    }

    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        self.rows().filter(|&rows| rows <= LARGEST_BOUND).map_or(f64::INFINITY, |rows| rows as i64 as f64)
    }

    #[inline]
    pub(crate) fn from_f64(rows: f64) -> Self {
        if rows <= LARGEST_BOUND as f64 { Self::AtMost(rows as i64 as u64) } else { Self::Unknown }
    }
}

impl Add for Bound {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.rows().zip(other.rows()).and_then(|(a, b)| a.checked_add(b)).map_or(Self::Unknown, Self::AtMost)
    }
}

impl Mul for Bound {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        if self.min(other) == NONE {
            return NONE;
        }
        self.rows().zip(other.rows()).and_then(|(a, b)| a.checked_mul(b)).map_or(Self::Unknown, Self::AtMost)
    }
}

const NONE: Bound = Bound::AtMost(0);
const ONE: Bound = Bound::AtMost(1);

impl Kind for MaxRows {
    const NAME: &'static str = "max_rows";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Bound;

    fn unknown() -> Bound {
        Bound::Unknown
    }

    fn merge(older: Bound, newer: Bound) -> Bound {
        older.min(newer)
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<MaxRows, AnyNode>()
        .built_in_formula::<MaxRows, Scan>(Formula::field("fixed_rows"), Source::Exact)
        .built_in_formula::<MaxRows, Values>(Formula::field("row_count"), Source::Exact)
        .same_as_input::<MaxRows, Project>()
        .same_as_input::<MaxRows, Window>()
        .same_for_the_same_rows::<MaxRows>()
        .same_as_input_unless::<MaxRows, Filter>("equalities")
        .on::<MaxRows, Filter>(filter)
        .on::<MaxRows, Limit>(limit)
        .built_in_formula::<MaxRows, Join>(unbounded_join(), Source::Exact)
        .on::<MaxRows, Join>(join)
        .on::<MaxRows, Aggregate>(aggregate)
        .on::<MaxRows, SetOperation>(set_operation)
}

/// A join of two inputs without a bound has none, unless its condition is false. Any number past the largest says so.
fn unbounded_join() -> Formula {
    let tighter = Formula::input_bound(MaxRows, 0).min(Formula::input_bound(MaxRows, 1));
    let is_unbounded = Formula::from(LARGEST_BOUND as f64).less(tighter);
    Formula::from(f64::MAX).only_if(is_unbounded - Formula::field("constant"))
}

fn is_never_true(call: &Call<'_, MaxRows>, predicate: vaterite_algebra::ExprId) -> bool {
    matches!(call.plan().expr(predicate).as_literal(), Some(Value::Boolean(false) | Value::Null))
}

fn filter(filter: &Filter, call: &Call<'_, MaxRows>) -> Answer<MaxRows> {
    if is_never_true(call, filter.predicate) {
        return Ok(Some(NONE));
    }
    let input = call.forward(call.input(0))?;
    let fixes_a_column = || fixed_columns(call.plan(), filter.predicate, call.input_columns(0)).next().is_some();
    let is_lookup = input > ONE && fixes_a_column() && call.get(UniqueKeys, call.node())?.is_single_row();
    Ok(Some(if is_lookup { ONE } else { input }))
}

fn limit(limit: &Limit, call: &Call<'_, MaxRows>) -> Answer<MaxRows> {
    let rows = call.forward(call.input(0))?.rows().map(|rows| limit.apply(rows));
    Ok(Some(rows.or(limit.fetch).map_or(Bound::Unknown, Bound::AtMost)))
}

fn join(join: &Join, call: &Call<'_, MaxRows>) -> Answer<MaxRows> {
    let inputs = [call.input(0), call.input(1)];
    let (left, right) = (call.forward(inputs[0])?, call.forward(inputs[1])?);
    let never_matches = is_never_true(call, join.condition);
    if left.min(right) == Bound::Unknown && !never_matches {
        return Ok(None);
    }
    // How many rows of `side` one row of the other side can match.
    let fan_out = |side: Side, rows: Bound| -> Result<Bound> {
        Ok(match () {
            () if never_matches => NONE,
            () if rows > ONE && call.matches_at_most_one(join, inputs, side)? => ONE,
            () => rows,
        })
    };
    let is_lateral = !call.plan().node(inputs[1]).outer_columns().is_disjoint(call.input_columns(0));
    let all_right = if is_lateral { left * right } else { right };
    let (per_left, per_right) = (fan_out(Side::Right, right)?, fan_out(Side::Left, left)?);
    let pairs = (left * per_left).min(all_right * per_right);
    let with_left = (left * per_left.max(ONE)).min(pairs + left);
    Ok(Some(match join.kind {
        JoinKind::Inner => pairs,
        JoinKind::Left => with_left,
        JoinKind::Right => (all_right * per_right.max(ONE)).min(pairs + all_right),
        JoinKind::Full => with_left + all_right,
        JoinKind::Semi => left.min(pairs),
        JoinKind::Anti | JoinKind::Mark(_) => left,
        _ => Bound::Unknown,
    }))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, MaxRows>) -> Answer<MaxRows> {
    let input = call.input(0);
    let groups = |keys: &mut dyn Iterator<Item = ColumnId>| -> Result<Bound> {
        let mut combinations = ONE;
        for key in keys {
            if !call.ask(IsConstant, input, key)? {
                // True, false and NULL.
                let is_boolean = *call.plan().column(key).data_type() == DataType::Boolean;
                combinations = combinations * if is_boolean { Bound::AtMost(3) } else { Bound::Unknown };
            }
            if combinations == Bound::Unknown {
                break;
            }
        }
        Ok(combinations.min(call.forward(input)?))
    };
    Ok(Some(match &aggregate.grouping {
        Grouping::Global => ONE,
        // The newest column first, as it is the nearest: the first that varies ends the search.
        Grouping::Keys(keys) => groups(&mut vaterite_algebra::ColumnSet::from(&keys[..]).iter().rev())?,
        Grouping::Sets(sets) => sets.sets.iter().try_fold(NONE, |total, set| -> Result<Bound> {
            Ok(total + if set.is_empty() { ONE } else { groups(&mut set.iter().map(|&key| sets.keys[key].1))? })
        })?,
        _ => Bound::Unknown,
    }))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, MaxRows>) -> Answer<MaxRows> {
    let mut bound = call.forward(call.input(0))?;
    for input in call.inputs().skip(1) {
        bound = match operation.kind {
            SetKind::Union => bound + call.forward(input)?,
            SetKind::Intersect => bound.min(call.forward(input)?),
            _ => bound,
        };
    }
    Ok(Some(bound))
}
