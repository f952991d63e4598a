//! The share of pairs that satisfy inequalities between the inputs of a join: ranges, bands and overlaps.

use std::ops::Bound;

use smallvec::{SmallVec, smallvec};
use vaterite_algebra::{
    Arithmetic, ColumnSet, Comparison, DataType, ExprId, ExprKind, Join, NodeId, Plan, Project, Value,
};

use super::from_columns::Conjuncts;
use super::overrides::is_any_column_stated;
use super::predicate_estimate::plain_column;
use super::value_points;
use crate::estimation::range_fraction;
use crate::kinds::sampled::{Inequality, sampled_pairs};
use crate::{Call, ColumnStats, Estimate, Kind, Result};

/// Two make a band or an overlap. Any others are guessed.
const MOST_INEQUALITIES: usize = 2;

/// The share of pairs that pass those of `conjuncts` that it can judge, which it takes out.
pub(super) fn take_inequalities<K: Kind>(call: &Call<'_, K>, conjuncts: &mut Conjuncts) -> Result<Estimate> {
    let plan = call.plan();
    let sides = [call.input_columns(0), call.input_columns(1)];
    let mut taken = Conjuncts::new();
    let mut all = SmallVec::<[Inequality; 2]>::new();
    for &conjunct in conjuncts.iter() {
        if let Some(own) = inequalities(plan, conjunct, sides).filter(|own| all.len() + own.len() <= MOST_INEQUALITIES)
        {
            taken.push(conjunct);
            all.extend(own);
        }
    }
    if all.is_empty() {
        return Ok(Estimate::exact(1.0));
    }
    let read = |side: usize| all.iter().flat_map(|it| plan.expr(it.operands[side]).columns()).collect::<ColumnSet>();
    let sources = [0, 1].map(|side| source(plan, call.input(side), &read(side)));
    let is_stated =
        is_any_column_stated(call, sources[0], &read(0))? || is_any_column_stated(call, sources[1], &read(1))?;
    let sampled = if is_stated { None } else { sampled_pairs(call, sources, &taken, &all)? };
    let mut share = sampled.as_ref().map_or(Estimate::UNKNOWN, |sampled| sampled.share);
    // Too low an estimate does the most harm.
    for side in (0..2).filter(|_| sampled.as_ref().is_none_or(|sampled| sampled.is_doubtful)) {
        share = share.max(from_statistics(call, sources, &all, side)?.unwrap_or(Estimate::UNKNOWN));
    }
    conjuncts.retain(|conjunct| !share.is_known() || !taken.contains(conjunct));
    Ok(share.or(Estimate::exact(1.0)))
}

/// The relation below all joins that has `columns`. It is the same for every set of a join search.
fn source(plan: &Plan, mut id: NodeId, columns: &ColumnSet) -> NodeId {
    loop {
        let node = plan.node(id);
        let is_passed_over = node.operator::<Join>().is_some() || node.operator::<Project>().is_some();
        let has_all = |input: &&NodeId| is_passed_over && columns.is_subset(plan.node(**input).column_set());
        match node.inputs().iter().find(has_all) {
            Some(&input) => id = input,
            None => return id,
        }
    }
}

/// `conjunct` as inequalities, if it is like `l < r`, `l - r < 5` or `abs(l - r) < 5`.
fn inequalities(plan: &Plan, conjunct: ExprId, sides: [&ColumnSet; 2]) -> Option<SmallVec<[Inequality; 2]>> {
    let (&ExprKind::Compare(op), &[a, b]) = plan.expr(conjunct).parts() else { return None };
    let is_constant = |expr| plan.expr(expr).columns().is_empty();
    let (op, a, b) = if is_constant(a) { (op.swapped(), b, a) } else { (op, a, b) };
    let (is_less, allows_equal) = match op {
        Comparison::Lt => (true, false),
        Comparison::LtEq => (true, true),
        Comparison::Gt => (false, false),
        Comparison::GtEq => (false, true),
        _ => return None,
    };
    // `first` is less or greater than `second` plus the offset.
    let between = |first: ExprId, second: ExprId, offset: Option<ExprId>| {
        let is_of = |expr, side: usize| plan.expr(expr).columns().is_subset(sides[side]);
        let is_in_order = is_of(first, 0) && is_of(second, 1);
        (is_in_order || is_of(first, 1) && is_of(second, 0)).then(|| Inequality {
            operands: if is_in_order { [first, second] } else { [second, first] },
            offset: offset.map(|constant| (constant, if is_in_order { 1.0 } else { -1.0 })),
            left_is_less: is_less == is_in_order,
            allows_equal,
        })
    };
    if !is_constant(b) {
        return Some(smallvec![between(a, b, None)?]);
    }
    let difference = |expr| match plan.expr(uncast(plan, expr)).parts() {
        (ExprKind::Arithmetic(Arithmetic::Subtract), &[first, second]) => Some((first, second)),
        _ => None,
    };
    match plan.expr(uncast(plan, a)).parts() {
        (ExprKind::Call { function, .. }, &[operand]) if function.name() == "abs" && is_less => {
            let (first, second) = difference(operand)?;
            Some(smallvec![between(first, second, Some(b))?, between(second, first, Some(b))?])
        }
        _ => difference(a).and_then(|(first, second)| Some(smallvec![between(first, second, Some(b))?])),
    }
}

fn uncast(plan: &Plan, mut expr: ExprId) -> ExprId {
    while let (ExprKind::Cast(_), &[operand]) = plan.expr(expr).parts() {
        expr = operand;
    }
    expr
}

/// `expr` as a column, and the number that is added to it.
fn shifted(plan: &Plan, expr: ExprId) -> Option<(ExprId, f64)> {
    match plan.expr(uncast(plan, expr)).parts() {
        (ExprKind::Arithmetic(Arithmetic::Add), &[column, constant]) => Some((column, amount(plan, constant, column)?)),
        (ExprKind::Arithmetic(Arithmetic::Subtract), &[column, constant]) => {
            Some((column, -amount(plan, constant, column)?))
        }
        _ => Some((expr, 0.0)),
    }
}

/// A constant that is added to `operand`, on the scale of its points.
fn amount(plan: &Plan, constant: ExprId, operand: ExprId) -> Option<f64> {
    let number = plan.expr(constant).as_literal()?.as_f64()?;
    let is_date = *plan.expr(uncast(plan, operand)).data_type() == DataType::Date;
    Some(if is_date { number * Value::Date(1).as_f64()? } else { number })
}

/// For inequalities that bound one column of `side`: the mean share of it within the bounds, which are taken to rise together.
fn from_statistics<K: Kind>(
    call: &Call<'_, K>,
    sources: [NodeId; 2],
    all: &[Inequality],
    side: usize,
) -> Result<Option<Estimate>> {
    let plan = call.plan();
    let bounded = |inequality: &Inequality| plain_column(plan, shifted(plan, inequality.operands[side])?.0);
    let Some(column) = bounded(&all[0]).filter(|&column| all.iter().all(|it| bounded(it) == Some(column))) else {
        return Ok(None);
    };
    let Some(statistics) = call.ask(ColumnStats, sources[side], column)? else { return Ok(None) };
    let mut ranges: Vec<[Bound<Value>; 2]> = Vec::new();
    for inequality in all {
        let offset =
            inequality.offset.map_or(Some(0.0), |(it, sign)| Some(sign * amount(plan, it, inequality.operands[0])?));
        let (Some((_, own_shift)), Some((bound, shift)), Some(offset)) =
            (shifted(plan, inequality.operands[side]), shifted(plan, inequality.operands[1 - side]), offset)
        else {
            return Ok(None);
        };
        let Some(points) = value_points::from_statistics(call, sources[1 - side], bound)? else { return Ok(None) };
        let shift = shift - own_shift + if side == 0 { offset } else { -offset };
        let end = usize::from(inequality.left_is_less == (side == 0));
        ranges.resize(points.len(), [Bound::Unbounded, Bound::Unbounded]);
        for (range, point) in ranges.iter_mut().zip(points) {
            let value = Value::Float(point + shift);
            range[end] = if inequality.allows_equal { Bound::Included(value) } else { Bound::Excluded(value) };
        }
    }
    let shares = ranges.iter().map(|[low, high]| range_fraction(&statistics, (low.as_ref(), high.as_ref())));
    let mean = shares.sum::<Option<f64>>().map(|total| total / ranges.len() as f64);
    // Bounds that do not rise together may leave no room between them here.
    Ok(mean.filter(|&mean| mean > 0.0).map(|mean| Estimate::measured(Some(mean))))
}
