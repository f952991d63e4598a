//! Hash, merge, index and nested-loop joins.

use smallvec::SmallVec;
use vaterite_algebra::{
    ColumnId, Comparison, DataType, Distribution, ExprId, ExprKind, HashJoin, IndexJoin, Join, JoinKind, Lookup,
    MergeJoin, NestedLoopJoin, NodeId, Operator, Shipping, Side, SortKey,
};
use vaterite_metadata::{Bound, DistinctRowCount, MaxRows, RowCount, Source};

use crate::cost::GuessRisk;
use crate::cost::joins::{Keys, SIDES, hashable, key_columns, must_gather};
use crate::cost::memory::{HASHED_SHARE, SORTED_SHARE, fits};
use crate::rewrite::is_lateral;
use crate::{Alternative, Request, Result, Traits};

/// A smaller hash table does no harm, though it is on the wrong side.
const LEAST_RISKY_BYTES: f64 = (1 << 20) as f64;

/// With so few rows on one side, nested loops take no longer than look-ups.
const FEW_ROWS: f64 = 32.0;

/// The two inputs. The right input of a lateral join runs anew for each left row, so it has no algorithm to choose.
fn sides(request: &Request<'_>) -> Option<[NodeId; 2]> {
    <[NodeId; 2]>::try_from(request.inputs()).ok().filter(|&inputs| !is_lateral(request.plan(), inputs))
}

/// Whether a join may load this side: it ends, or neither does.
fn may_load(request: &Request<'_>, inputs: [NodeId; 2], side: Side) -> bool {
    let is_endless = |side: Side| request.context().is_endless(inputs[side.index()]);
    !is_endless(side) || is_endless(side.other())
}

/// The first offer wins a tie of heuristic costs, and is all that a search without budget sees.
fn smaller_first(request: &Request<'_>, inputs: [NodeId; 2]) -> Result<[Side; 2]> {
    let bytes = |input| request.pricing().size(request.query(), input).map(|size| size.bytes());
    Ok(if bytes(inputs[0])? < bytes(inputs[1])? { SIDES } else { [Side::Right, Side::Left] })
}

/// Whether each row of the result stays where its part from `side` was, with the values that it had.
fn keeps_layout(kind: JoinKind, side: Side) -> bool {
    !kind.pads(side) && (side == Side::Left || kind.outputs_right())
}

pub(super) fn hash(join: &Join, request: &mut Request<'_>) -> Result<()> {
    let Some(inputs) = sides(request) else { return Ok(()) };
    let (plan, pricing) = (request.plan(), request.pricing().clone());
    let keys = if pricing.is_parallel() { key_columns(plan, join, inputs) } else { None };
    let mut choices: SmallVec<[_; 4]> = Keys::of(plan, join, inputs).hash_joins(&pricing, join.kind).collect();
    let strategies = request.strategies();
    if !strategies.prefer_hash_joins && merge_keys(request, join, inputs).is_some() {
        return Ok(());
    }
    narrow(&mut choices, |&(build, _)| may_load(request, inputs, build));
    if !strategies.repartition_joins {
        narrow(&mut choices, |&(_, shipping)| shipping == Shipping::Broadcast);
    }
    if !strategies.reorder_joins {
        narrow(&mut choices, |&(build, _)| build == Side::Left);
    }
    let smaller = smaller_first(request, inputs)?[0];
    if is_too_risky(request, inputs, smaller)? {
        narrow(&mut choices, |&(build, _)| build != smaller);
    }
    let fitting =
        [fits(request.context(), inputs[0], HASHED_SHARE)?, fits(request.context(), inputs[1], HASHED_SHARE)?];
    let may_spill = Keys::of(plan, join, inputs) == Keys::Some && strategies.repartition_joins;
    if may_spill && !pricing.is_parallel() {
        choices.iter_mut().filter(|it| !fitting[it.0.index()]).for_each(|it| it.1 = Shipping::Repartition);
    }
    narrow(&mut choices, |&(build, shipping)| shipping == Shipping::Repartition || fitting[build.index()]);
    choices.sort_by_key(|&(build, _)| build != smaller);
    for (build, shipping) in choices {
        let operator = HashJoin::new(join.clone(), build).with_shipping(shipping);
        match (shipping, &keys) {
            (Shipping::Broadcast, _) => broadcasting(request, operator, join.kind, build)?,
            (_, Some(keys)) => partitioning(request, operator, join.kind, keys, |_| Vec::new())?,
            (_, None) => request.offer(&Traits::batch(), |plan| Ok(Alternative::new(plan.add(operator, &inputs)?)))?,
        }
    }
    Ok(())
}

/// Whether `smaller` owes that to a guess, and is the larger input once its guesses are half wrong.
///
/// Loading the other side then costs a little more if the guess holds, and far less time and memory if it does not.
fn is_too_risky(request: &Request<'_>, inputs: [NodeId; 2], smaller: Side) -> Result<bool> {
    let query = request.query();
    let size = |side: Side| request.pricing().size(query, inputs[side.index()]);
    let is_guessed = query.get(RowCount, inputs[smaller.index()])?.source() == Source::Default;
    if !is_guessed {
        return Ok(false);
    }
    let cautious = |side: Side| -> Result<f64> {
        let risk = query.get(GuessRisk, inputs[side.index()])?.value().unwrap_or(1.0);
        Ok(size(side)?.bytes() * risk.sqrt())
    };
    Ok(cautious(smaller)? > cautious(smaller.other())?.max(LEAST_RISKY_BYTES))
}

/// Keeps the choices that are `wanted`, unless none would be left.
fn narrow<T>(choices: &mut SmallVec<[T; 4]>, wanted: impl Fn(&T) -> bool) {
    if choices.iter().any(&wanted) {
        choices.retain(|choice| wanted(choice));
    }
}

/// With keys, one wrong estimate would make it quadratic, so it is offered only for a side that is proven tiny.
pub(super) fn nested_loops(join: &Join, request: &mut Request<'_>) -> Result<()> {
    let Some(inputs) = sides(request) else { return Ok(()) };
    let keys = Keys::of(request.plan(), join, inputs);
    let may_swap = request.strategies().reorder_joins;
    let rows = |input| request.pricing().size(request.query(), input).map(|size| size.rows());
    // Likewise without keys: the share of pairs in a range is often guessed, and then far too high.
    if keys == Keys::None
        && rows(inputs[0])?.min(rows(inputs[1])?) > FEW_ROWS
        && index_joins(join, request, inputs)?.iter().any(|(_, lookups)| lookups.iter().all(Lookup::is_narrow))
    {
        return Ok(());
    }
    let mut builds = SmallVec::from_slice(&smaller_first(request, inputs)?);
    narrow(&mut builds, |&build| may_load(request, inputs, build));
    narrow(&mut builds, |&build| may_swap || build == Side::Left);
    for build in builds {
        let is_tiny = || request.query().get(MaxRows, inputs[build.index()]).map(|rows| rows <= Bound::AtMost(1));
        if keys == Keys::None || (keys == Keys::Some && is_tiny()?) {
            broadcasting(request, NestedLoopJoin::new(join.clone(), build), join.kind, build)?;
        }
    }
    Ok(())
}

pub(super) fn index(join: &Join, request: &mut Request<'_>) -> Result<()> {
    let Some(inputs) = sides(request) else { return Ok(()) };
    for (operator, _) in index_joins(join, request, inputs)? {
        let build = operator.build;
        broadcasting(request, operator, join.kind, build)?;
    }
    Ok(())
}

/// A `NOT IN` on rows is an `OR` for each field, of which only the first two are looked up in `sorted`.
fn richest_fields_first(join: &Join, request: &Request<'_>, sorted: NodeId) -> Result<Join> {
    let plan = request.plan();
    let is_or = |conjunct: &ExprId| *plan.expr(*conjunct).kind() == ExprKind::Or;
    let (fields, others): (Vec<_>, Vec<_>) = plan.conjuncts(join.condition).partition(is_or);
    if join.kind.outputs_right() || fields.len() <= 2 || plan.expr(join.condition).may_fail() {
        return Ok(join.clone());
    }
    let mut ranked = Vec::with_capacity(fields.len());
    for field in fields {
        let columns = plan.expr(field).columns().intersection(plan.node(sorted).column_set());
        ranked.push((field, request.query().ask(DistinctRowCount, sorted, columns)?.value().unwrap_or(0.0)));
    }
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(Join::new(join.kind, plan.and(others.into_iter().chain(ranked.into_iter().map(|(field, _)| field)))))
}

/// Those that can run `join`, and look up more than a hash join does.
fn index_joins(join: &Join, request: &Request<'_>, inputs: [NodeId; 2]) -> Result<Vec<(IndexJoin, Vec<Lookup>)>> {
    let (plan, strategies) = (request.plan(), request.strategies());
    let [left, right] = inputs.map(|input| plan.node(input).column_set());
    let has_keys = Keys::of(plan, join, inputs) != Keys::None;
    let hashed = hashable(plan, join, [left, right]).equi_keys(plan, left, right).count();
    let has_band = |lookup: &Lookup| lookup.restrictions().count() > lookup.equalities.len() + 1;
    let finds_less = |lookup: &Lookup| has_band(lookup) || lookup.equalities.len() > hashed;
    let (mut fitting, mut too_large) = (Vec::new(), Vec::new());
    let may_swap = strategies.reorder_joins;
    let may_index = |&side: &Side| (may_swap || side == Side::Left) && may_load(request, inputs, side);
    for build in SIDES.into_iter().filter(|_| strategies.index_joins).filter(may_index) {
        let operator = IndexJoin::new(richest_fields_first(join, request, inputs[build.index()])?, build);
        let lookups = operator.lookups(plan, [left, right]);
        if !lookups.is_empty() && (!has_keys || lookups.iter().all(finds_less)) {
            let is_small = fits(request.context(), inputs[build.index()], SORTED_SHARE)?;
            if is_small { &mut fitting } else { &mut too_large }.push((operator, lookups));
        }
    }
    Ok(if fitting.is_empty() { too_large } else { fitting })
}

pub(super) fn merge(join: &Join, request: &mut Request<'_>) -> Result<()> {
    let Some(keys) = sides(request).and_then(|inputs| merge_keys(request, join, inputs)) else { return Ok(()) };
    let order = |columns: &[ColumnId]| columns.iter().map(|&column| SortKey::ascending(column)).collect();
    partitioning(request, MergeJoin::new(join.clone()), join.kind, &keys, order)
}

/// The keys, if every engine's merge join would do: on `=` of plainly ordered columns, and more only in an inner join.
fn merge_keys(request: &Request<'_>, join: &Join, inputs: [NodeId; 2]) -> Option<[Vec<ColumnId>; 2]> {
    if !join.kind.outputs_right() || (request.pricing().is_parallel() && !request.strategies().repartition_joins) {
        return None;
    }
    let plan = request.plan();
    let keys = key_columns(plan, join, inputs)?;
    let [left, right] = inputs.map(|input| plan.node(input).column_set());
    let is_ordered = |&column: &ColumnId| {
        let data_type = plan.column(column).data_type();
        !data_type.has_distinct_equals() && *data_type != DataType::Null
    };
    let has_no_repeats =
        |columns: &Vec<ColumnId>| vaterite_algebra::ColumnSet::from(&columns[..]).len() == columns.len();
    let can_merge = keys[0].iter().all(is_ordered)
        && keys.iter().all(has_no_repeats)
        && join.equi_keys(plan, left, right).all(|key| key.comparison == Comparison::Eq)
        && (join.kind == JoinKind::Inner || plan.conjuncts(join.condition).count() == keys[0].len());
    can_merge.then_some(keys)
}

/// Offers a join that loads all of `build`, and leaves the other input spread as it is.
fn broadcasting(request: &mut Request<'_>, operator: impl Operator, kind: JoinKind, build: Side) -> Result<()> {
    let (inputs, probe) = (request.inputs(), build.other());
    if must_gather(request.pricing(), kind, build) {
        let single = request.spread(Distribution::Single);
        return request.offer(&single, |plan| {
            Ok(Alternative::new(plan.add(operator, inputs)?).needing(0, single.clone()).needing(1, single.clone()))
        });
    }
    let wanted = request.required().distribution();
    let probe_columns = request.plan().node(inputs[probe.index()]).column_set();
    let is_inherited = match wanted {
        Distribution::Single => true,
        Distribution::Broadcast => false,
        _ => keeps_layout(kind, probe) && wanted.columns().iter().all(|&column| probe_columns.contains(column)),
    };
    let delivered = request.spread(if is_inherited { wanted.clone() } else { Distribution::Any });
    let broadcast = request.spread(Distribution::Broadcast);
    request.offer(&delivered, |plan| {
        let alternative = Alternative::new(plan.add(operator, inputs)?).needing(build.index(), broadcast);
        Ok(alternative.inheriting(probe.index(), delivered.clone()))
    })
}

/// Offers a join whose inputs are partitioned by `keys`, and each in the `order` of its own.
fn partitioning(
    request: &mut Request<'_>,
    operator: impl Operator,
    kind: JoinKind,
    keys: &[Vec<ColumnId>; 2],
    order: impl Fn(&[ColumnId]) -> Vec<SortKey>,
) -> Result<()> {
    let (inputs, required) = (request.inputs(), request.required());
    let needs =
        keys.each_ref().map(|keys| request.spread(Distribution::Hash(keys.clone())).with_collation(order(keys)));
    let mut kept = SIDES.into_iter().filter(|&side| keeps_layout(kind, side)).map(|side| &needs[side.index()]);
    let delivered = kept.find(|traits| traits.satisfies(required)).cloned().unwrap_or_else(Traits::batch);
    let [left, right] = needs;
    request
        .offer(&delivered, |plan| Ok(Alternative::new(plan.add(operator, inputs)?).needing(0, left).needing(1, right)))
}
