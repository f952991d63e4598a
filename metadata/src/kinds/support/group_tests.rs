//! The selectivity of tests on the results of aggregates and windows, which depends on the sizes of their groups.

use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, Comparison, ExprId, ExprKind, Grouping, NodeId, Plan, Quantifier,
    Test, Window,
};

use super::from_columns::Conjuncts;
use super::group_sizes::GroupSizes;
use super::predicate_estimate::plain_column;
use super::value_points;
use crate::estimation::distinct_after_draws;
use crate::kinds::sampled::sampled_numbers;
use crate::{Call, DistinctRowCount, Estimate, Result, Selectivity};

const MOST_POINTS: usize = 2048;
/// Sums of up to so many values are simulated, and those of more are taken to be normally distributed.
const MOST_SIMULATED_ROWS: usize = 32;
const SIMULATIONS: usize = 512;

/// A column compared with a number.
#[derive(Clone, Copy)]
struct Bound {
    column: ColumnId,
    op: Comparison,
    number: f64,
}

impl Bound {
    fn of(plan: &Plan, conjunct: ExprId) -> Option<Self> {
        let (&ExprKind::Compare(op), &[a, b]) = plan.expr(conjunct).parts() else { return None };
        let (op, operand, constant) =
            if plan.expr(a).as_literal().is_some() { (op.swapped(), b, a) } else { (op, a, b) };
        Some(Self { column: plain_column(plan, operand)?, op, number: plan.expr(constant).as_literal()?.as_f64()? })
    }

    fn holds(self, value: f64) -> bool {
        value.partial_cmp(&self.number).is_some_and(|order| self.op.holds(order))
    }
}

/// The chance that a group of so many rows passes a test.
type Chance = Box<dyn Fn(f64) -> f64>;

/// The share of groups that pass those of `conjuncts` that it can judge, which it takes out.
pub(crate) fn having(
    aggregate: &Aggregate,
    call: &Call<'_, Selectivity>,
    conjuncts: &mut Conjuncts,
) -> Result<Estimate> {
    let Grouping::Keys(keys) = &aggregate.grouping else { return Ok(Estimate::exact(1.0)) };
    let chances = take_chances(call, conjuncts, |column| aggregate.call(column))?;
    if chances.is_empty() {
        return Ok(Estimate::exact(1.0));
    }
    let passing = |size| chances.iter().map(|chance| chance(size)).product();
    Ok(GroupSizes::of(call, call.input(0), &keys[..].into())?
        .map_or(Estimate::UNKNOWN, |sizes| share(&sizes, passing, |_| 1.0)))
}

/// Like [`having`], for the rows of a window: tests of a rank, and of an aggregate of the whole partition.
pub(crate) fn on_window(window: &Window, call: &Call<'_, Selectivity>, conjuncts: &mut Conjuncts) -> Result<Estimate> {
    let plan = call.plan();
    let input = call.input(0);
    let call_of = |column| window.calls.iter().find(|(own, _)| *own == column).map(|(_, it)| &it.call);
    let chances = take_chances(call, conjuncts, |column| call_of(column).filter(|_| window.order_by.is_empty()))?;

    let is_rank =
        |column| call_of(column).is_some_and(|it| matches!(it.function.name(), "row_number" | "rank" | "dense_rank"));
    let rank = conjuncts.iter().filter_map(|&it| Bound::of(plan, it)).map(|bound| bound.column).find(|&it| is_rank(it));
    let mut ranks = (1.0f64, f64::INFINITY);
    conjuncts.retain(|&mut conjunct| {
        let kept = Bound::of(plan, conjunct).filter(|bound| Some(bound.column) == rank).and_then(whole_numbers);
        kept.inspect(|kept| ranks = (ranks.0.max(kept.0), ranks.1.min(kept.1))).is_none()
    });
    if chances.is_empty() && rank.is_none() {
        return Ok(Estimate::exact(1.0));
    }
    let function = rank.and_then(call_of).map_or("row_number", |it| it.function.name());
    let order: ColumnSet = window.order_by.iter().map(|key| key.column).collect();
    let order_values = if function == "row_number" { None } else { call.ask(DistinctRowCount, input, order)?.value() };
    let passing = |size: f64| {
        // Peers share a rank. All are taken to be equally many.
        let is_all_distinct = window.partition_by.is_empty();
        let values =
            order_values.map_or(size, |it| if is_all_distinct { it.min(size) } else { distinct_after_draws(it, size) });
        let peers = size / values.max(1.0);
        let step = if function == "rank" { peers } else { 1.0 };
        let first = ((ranks.0 - 1.0) / step).ceil();
        let end = (((ranks.1 - 1.0) / step).floor() + 1.0).min(values);
        (end - first).max(0.0) * peers * chances.iter().map(|chance| chance(size)).product::<f64>()
    };
    let sizes = GroupSizes::of(call, input, &window.partition_by[..].into())?;
    let share = sizes.map_or(Estimate::UNKNOWN, |sizes| share(&sizes, passing, |size| size));
    let has_first_peers = function != "row_number" && chances.is_empty() && ranks.0 <= 1.0 && ranks.1 >= 1.0;
    Ok(if has_first_peers { share.max(first_peers(window, call)?) } else { share })
}

/// The share of the rows with the value that sorts first of all. They rank first in any partition, however many they are.
fn first_peers(window: &Window, call: &Call<'_, Selectivity>) -> Result<Estimate> {
    let (plan, input) = (call.plan(), call.input(0));
    let &[key] = &window.order_by[..] else { return Ok(Estimate::UNKNOWN) };
    let statistics = call.ask(crate::ColumnStats, input, key.column)?;
    let is_ascending = key.direction == vaterite_algebra::Direction::Ascending;
    let Some(first) = statistics.and_then(|it| if is_ascending { it.min.clone() } else { it.max.clone() }) else {
        return Ok(Estimate::UNKNOWN);
    };
    let first = plan.typed_literal(first, plan.column(key.column).data_type().clone());
    call.ask(Selectivity, input, plan.compare(Comparison::Eq, plan.reference(key.column), first))
}

/// The least and the greatest whole number within `bound`.
fn whole_numbers(Bound { op, number, .. }: Bound) -> Option<(f64, f64)> {
    Some(match op {
        Comparison::Eq => (number.ceil(), number.floor()),
        Comparison::Lt => (f64::NEG_INFINITY, number.ceil() - 1.0),
        Comparison::LtEq => (f64::NEG_INFINITY, number.floor()),
        Comparison::Gt => (number.floor() + 1.0, f64::INFINITY),
        Comparison::GtEq => (number.ceil(), f64::INFINITY),
        _ => return None,
    })
}

/// What passes, of all that there is. Statistics age, so it is never nothing.
fn share(sizes: &GroupSizes, passing: impl Fn(f64) -> f64, all: impl Fn(f64) -> f64) -> Estimate {
    Estimate::new((sizes.sum(passing).max(0.5) / sizes.sum(all)).min(1.0), sizes.source)
}

fn take_chances<'a>(
    call: &Call<'_, Selectivity>,
    conjuncts: &mut Conjuncts,
    call_of: impl Fn(ColumnId) -> Option<&'a AggregateCall>,
) -> Result<Vec<Chance>> {
    let mut chances = Vec::new();
    for conjunct in std::mem::take(conjuncts) {
        let tested = Bound::of(call.plan(), conjunct).and_then(|bound| Some((call_of(bound.column)?, bound)));
        match tested.map(|(of, bound)| chance(call, of, bound)).transpose()?.flatten() {
            Some(chance) => chances.push(chance),
            None => conjuncts.push(conjunct),
        }
    }
    Ok(chances)
}

fn chance(call: &Call<'_, Selectivity>, of: &AggregateCall, bound: Bound) -> Result<Option<Chance>> {
    let plan = call.plan();
    let input = call.input(0);
    let function = of.function.name();
    if !matches!(function, "count" | "sum" | "avg" | "min" | "max") || of.args.len() > 1 {
        return Ok(None);
    }
    let argument = of.args.first().copied().filter(|&it| function != "count" || !plan.expr(it).columns().is_empty());
    let is_counted = plan.and(argument.map(|it| plan.is(Test::NotNull, it)).into_iter().chain(of.filter));
    let Some(counted) = call.ask(Selectivity, input, is_counted)?.value() else { return Ok(None) };
    let of_count: Chance = match (function, argument, of.quantifier) {
        ("count", Some(argument), Quantifier::Distinct) => {
            let values = call.ask(DistinctRowCount, input, plan.expr(argument).columns().clone())?;
            let Some(values) = values.value() else { return Ok(None) };
            Box::new(move |rows| between_whole(distinct_after_draws(values, rows), |count| bound.holds(count).into()))
        }
        ("count", ..) => Box::new(move |rows| bound.holds(rows).into()),
        (_, Some(argument), Quantifier::All) if !matches!(bound.op, Comparison::Eq | Comparison::NotDistinct) => {
            let Some(points) = points_of(call, input, argument)? else { return Ok(None) };
            let of_values = if matches!(function, "min" | "max") {
                of_extreme(function, &points, bound)
            } else {
                of_total(function, &points, bound)
            };
            Box::new(move |rows| if rows < 1.0 { 0.0 } else { of_values(rows) })
        }
        _ => return Ok(None),
    };
    Ok(Some(Box::new(move |size| between_whole(size * counted, &of_count))))
}

/// `of_whole` at a number that stands for a mix of the two whole ones around it.
fn between_whole(number: f64, of_whole: impl Fn(f64) -> f64) -> f64 {
    of_whole(number.floor()) * (1.0 - number.fract()) + of_whole(number.ceil()) * number.fract()
}

/// Equally likely values of a number, without NULLs.
fn points_of(call: &Call<'_, Selectivity>, node: NodeId, expr: ExprId) -> Result<Option<Vec<f64>>> {
    use vaterite_algebra::DataType::{Date, Timestamp};
    // A sample counts times in other units than a constant does.
    let is_time = matches!(call.plan().expr(expr).data_type(), Date | Timestamp(..));
    let mut points = if is_time { None } else { sampled_numbers(call, node, expr, MOST_POINTS)? };
    points.iter_mut().for_each(|points| points.retain(|point| point.is_finite()));
    match points.filter(|points| !points.is_empty()) {
        Some(points) => Ok(Some(points)),
        None => value_points::from_statistics(call, node, expr),
    }
}

fn of_extreme(function: &str, points: &[f64], bound: Bound) -> Chance {
    let hits = points.iter().filter(|&&point| bound.holds(point)).count() as f64;
    let one_passes = hits.clamp(0.25, points.len() as f64) / points.len() as f64;
    let one_is_enough = (function == "max") == matches!(bound.op, Comparison::Gt | Comparison::GtEq);
    Box::new(move |rows| if one_is_enough { 1.0 - (1.0 - one_passes).powf(rows) } else { one_passes.powf(rows) })
}

fn of_total(function: &str, points: &[f64], bound: Bound) -> Chance {
    let is_average = function == "avg";
    let divisor = move |rows: f64| if is_average { rows } else { 1.0 };
    let mut passed = [0.0; MOST_SIMULATED_ROWS];
    // A fixed generator (Knuth's MMIX), so that the same points give the same answer.
    let mut state = 0u64;
    for _ in 0..SIMULATIONS {
        let mut sum = 0.0;
        for (passed, rows) in passed.iter_mut().zip(1..) {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            sum += points[(state >> 33) as usize % points.len()];
            *passed += f64::from(bound.holds(sum / divisor(rows.into())));
        }
    }
    let mean = points.iter().sum::<f64>() / points.len() as f64;
    let variance = points.iter().map(|point| (point - mean).powi(2)).sum::<f64>() / points.len() as f64;
    Box::new(move |rows| {
        if let Some(passed) = passed.get(rows as usize - 1) {
            return passed / SIMULATIONS as f64;
        }
        // The logistic curve with this slope is within 1% of the normal one.
        let deviations = (rows * mean - bound.number * divisor(rows)) / (rows * variance).sqrt().max(f64::MIN_POSITIVE);
        let above = 1.0 / (1.0 + (-1.702 * deviations).exp());
        above * f64::from(bound.holds(f64::INFINITY)) + (1.0 - above) * f64::from(bound.holds(f64::NEG_INFINITY))
    })
}
