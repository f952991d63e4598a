//! How far apart in time the rows that a join matches can be.

use vaterite_algebra::{
    AnyNode, Arithmetic, ColumnId, Comparison, DataType, ExprId, ExprKind, Join, Plan, WindowBound,
};

use super::{TimeAttributes, TimeDomain, WindowProperties};
use crate::{Answer, Call, Kind, Nature, Provider, Result};

/// The bounds that a join's condition puts on a time of each side, if it has both. In a cycle it has none.
///
/// A time is a time attribute, or the end of a window.
#[derive(Clone, Copy, Debug)]
pub struct JoinTimeBounds;

/// How far apart two times can be in rows that match.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeBounds {
    /// The time of the left input, and that of the right.
    pub times: [ColumnId; 2],
    /// The clock that both follow.
    pub domain: TimeDomain,
    /// For each side, what adds up to the most that a match's time can lie after that of the side's own row.
    pub reach: [Vec<Shift>; 2],
}

/// A constant interval, which only the engine can measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shift {
    /// The literal.
    pub interval: ExprId,
    /// Whether it counts backwards.
    pub is_negated: bool,
}

impl Kind for JoinTimeBounds {
    const NAME: &'static str = "join_time_bounds";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Option<TimeBounds>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.unknown::<JoinTimeBounds, AnyNode>().on::<JoinTimeBounds, Join>(join)
}

fn join(join: &Join, call: &Call<'_, JoinTimeBounds>) -> Answer<JoinTimeBounds> {
    let (left, right) = (advancing(call, 0)?, advancing(call, 1)?);
    let reach = |from, to| call.plan().conjuncts(join.condition).find_map(|it| upper_bound(call.plan(), it, from, to));
    let mut pairs = left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
    Ok(Some(pairs.find_map(|(&(left, domain), &(right, other))| {
        let reach = [reach(left, right)?, reach(right, left)?];
        (domain == other).then_some(TimeBounds { times: [left, right], domain, reach })
    })))
}

/// The columns of an input in which no row is to come with a value behind the clock.
fn advancing(call: &Call<'_, JoinTimeBounds>, input: usize) -> Result<Vec<(ColumnId, TimeDomain)>> {
    let (times, windows) =
        (call.get(TimeAttributes, call.input(input))?, call.get(WindowProperties, call.input(input))?);
    let times = times.iter().filter(|(_, it)| it.is_watermarked).map(|&(column, it)| (column, it.domain));
    let ends = windows.iter().filter(|(_, it)| it.bound == WindowBound::End).map(|&(column, it)| (column, it.domain));
    Ok(times.chain(ends).collect())
}

/// The shifts for which `conjunct` implies `to <= from + shifts`.
fn upper_bound(plan: &Plan, conjunct: ExprId, from: ColumnId, to: ColumnId) -> Option<Vec<Shift>> {
    let (&ExprKind::Compare(op), &[a, b]) = plan.expr(conjunct).parts() else { return None };
    [(op, a, b), (op.swapped(), b, a)].into_iter().find_map(|(op, lesser, greater)| {
        let mut shifts = Vec::new();
        let is_bound = matches!(op, Comparison::Lt | Comparison::LtEq | Comparison::Eq)
            && shifted(plan, lesser, true, &mut shifts)? == to
            && shifted(plan, greater, false, &mut shifts)? == from;
        is_bound.then_some(shifts)
    })
}

/// The column that `expr` shifts by constants, which are added to `shifts`.
fn shifted(plan: &Plan, mut expr: ExprId, is_negated: bool, shifts: &mut Vec<Shift>) -> Option<ColumnId> {
    let is_interval =
        |id| plan.expr(id).as_literal().is_some() && matches!(plan.expr(id).data_type(), DataType::Other(_));
    loop {
        let (time, shift) = match plan.expr(expr).parts() {
            (&ExprKind::Column(column), _) => return Some(column),
            (ExprKind::Cast(_), &[time]) if keeps_instants(plan, time, expr) => (time, None),
            (ExprKind::Arithmetic(Arithmetic::Add), &[time, interval] | &[interval, time]) if is_interval(interval) => {
                (time, Some(Shift { interval, is_negated }))
            }
            (ExprKind::Arithmetic(Arithmetic::Subtract), &[time, interval]) if is_interval(interval) => {
                (time, Some(Shift { interval, is_negated: !is_negated }))
            }
            _ => return None,
        };
        shifts.extend(shift);
        expr = time;
    }
}

fn keeps_instants(plan: &Plan, operand: ExprId, cast: ExprId) -> bool {
    match (plan.expr(operand).data_type(), plan.expr(cast).data_type()) {
        (DataType::Timestamp(from, old_zone), DataType::Timestamp(to, new_zone)) => {
            to.per_second() >= from.per_second() && old_zone.is_some() == new_zone.is_some()
        }
        _ => false,
    }
}
