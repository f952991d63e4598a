//! How many rows of a join's inputs match.

use std::borrow::Cow;

use smallvec::SmallVec;
use vaterite_algebra::{
    Aggregate, ColumnId, ColumnSet, Comparison, EquiKey, Exchange, ExprId, ExprKind, Grouping, Join, NodeId, Plan,
    Side, Test,
};

use super::from_columns::Conjuncts;
use super::overrides::{is_any_column_stated, may_state_columns, stated_population};
use super::population_source::population_source;
use super::predicate_estimate::{Columns, estimate};
use super::range_join::take_inequalities;
use super::unfiltered_rows::UnfilteredRows;
use crate::estimation::join_key_domain;
use crate::kinds::sampled::sampled_join;
use crate::kinds::skewed::SkewedKeys;
use crate::{
    Answer, Call, DistinctRowCount, Estimate, Kind, Nature, NullFraction, PopulationSize, Provider, Range, Result,
    RowCount, Selectivity, Source,
};

const SIDES: [Side; 2] = [Side::Left, Side::Right];
/// A longer `OR` of keys is judged from columns.
const MOST_ALTERNATIVE_KEYS: usize = 8;

/// The share of the rows on one side of a join that have a match.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatchFraction;

impl Kind for MatchFraction {
    const NAME: &'static str = "match_fraction";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::Fraction;
    type Args = Side;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(crate) fn register(provider: Provider) -> Provider {
    provider.on::<MatchFraction, Join>(match_fraction)
}

/// A join's condition, sorted by what each conjunct reads.
#[derive(Clone, Default)]
struct Condition {
    /// For each side, the columns that its keys read.
    keys: [ColumnSet; 2],
    /// For each side with keys, the [`population_source`] of those.
    sources: [Option<NodeId>; 2],
    matches_nulls: bool,
    /// For each side, the conjuncts that read only that side.
    local: [SmallVec<[ExprId; 4]>; 2],
    residual: SmallVec<[ExprId; 4]>,
}

impl Condition {
    #[inline]
    fn of<'c, K: Kind>(condition: ExprId, call: &'c Call<'_, K>) -> Cow<'c, Self> {
        Self::at(call.plan(), call.node(), condition)
    }

    /// A join keeps its own condition, so that is parsed once.
    #[inline]
    fn at(plan: &Plan, id: NodeId, condition: ExprId) -> Cow<'_, Self> {
        let node = plan.node(id);
        let parse = |condition| Self::parse(plan, condition, [node.inputs()[0], node.inputs()[1]]);
        match node.derived(|| node.operator::<Join>().map(|join| (join.condition, parse(join.condition)))) {
            Some(Some((own, parsed))) if *own == condition => Cow::Borrowed(parsed),
            _ => Cow::Owned(parse(condition)),
        }
    }

    fn parse(plan: &Plan, condition: ExprId, inputs: [NodeId; 2]) -> Self {
        let columns = inputs.map(|input| plan.node(input).column_set());
        let conjuncts = plan.conjuncts(condition);
        let mut condition = Self::default();
        for mut conjunct in conjuncts {
            // The NULLs of a `NOT IN` are left to `all_match_a_null`.
            if let (ExprKind::Is(Test::NotFalse), &[inner]) = plan.expr(conjunct).parts() {
                conjunct = inner;
            }
            if let Some(key) = EquiKey::of(plan, conjunct, columns[0], columns[1]) {
                for side in SIDES {
                    plan.expr(key.operand(side))
                        .columns()
                        .iter()
                        .for_each(|column| _ = condition.keys[side.index()].insert(column));
                }
                condition.matches_nulls |= key.comparison != Comparison::Eq;
            } else {
                let reads = |side: Side| !plan.expr(conjunct).columns().is_disjoint(columns[side.index()]);
                match SIDES.into_iter().find(|side| !reads(side.other())) {
                    Some(side) => condition.local[side.index()].push(conjunct),
                    None => condition.residual.push(conjunct),
                }
            }
        }
        for (side, input) in inputs.into_iter().enumerate() {
            let keys = Some(&condition.keys[side]).filter(|keys| !keys.is_empty());
            condition.sources[side] = keys.map(|keys| population_source(plan, input, keys));
        }
        condition
    }

    fn local_selectivity<K: Kind>(&self, side: Side, call: &Call<'_, K>) -> Result<Estimate> {
        match &self.local[side.index()][..] {
            [] => Ok(Estimate::exact(1.0)),
            conjuncts => call.ask(Selectivity, call.input(side.index()), call.plan().and(conjuncts.iter().copied())),
        }
    }

    fn residual_selectivity<K: Kind>(&self, call: &Call<'_, K>) -> Result<Estimate> {
        let mut residual: Conjuncts = self.residual.iter().copied().collect();
        let mut share = take_inequalities(call, &mut residual)?;
        let mut others = Conjuncts::new();
        for conjunct in residual {
            match alternative_keys(conjunct, call)? {
                Some(any) => share = share * any,
                None => others.push(conjunct),
            }
        }
        Ok(share * estimate(&Columns::Inputs(call), &others)?)
    }

    /// Of the pairs whose keys are equal, the share that satisfy the rest.
    #[inline]
    fn beyond_keys<K: Kind>(&self, mut pairs: Estimate, call: &Call<'_, K>) -> Result<Estimate> {
        for side in SIDES {
            if !self.local[side.index()].is_empty() {
                pairs = pairs * self.local_selectivity(side, call)?;
            }
        }
        Ok(if self.residual.is_empty() { pairs } else { pairs * self.residual_selectivity(call)? })
    }

    /// The share of all pairs of rows whose keys are equal.
    fn key_selectivity<K: Kind>(&self, rows: [Estimate; 2], call: &Call<'_, K>) -> Result<Estimate> {
        if self.keys[0].is_empty() {
            return Ok(Estimate::exact(1.0));
        }
        let is_built_in = call.query().has_one_provider::<PopulationSize>();
        let population = |side: usize| {
            let input = call.input(side);
            let keys = &self.keys[side];
            let stated = stated_population(call, input, keys)?;
            if stated.is_known() {
                return Ok(stated);
            }
            call.ask(PopulationSize, self.sources[side].filter(|_| is_built_in).unwrap_or(input), keys.clone())
        };
        let (mut left, mut right) = (population(0)?, population(1)?);
        let is_composite = self.keys[0].len() > 1;
        if is_composite {
            // A guess at a combination is a product, and too high, so any other figure is better.
            let (left_is_better, right_is_better) = (left.source() < Source::Default, right.source() < Source::Default);
            (left, right) = match (left_is_better, right_is_better) {
                (true, true) => (left, right),
                (true, false) => (left, Estimate::UNKNOWN),
                (false, true) => (Estimate::UNKNOWN, right),
                (false, false) => (left.min(right), Estimate::UNKNOWN),
            };
        }

        // The smaller table is then taken to have the key. A filter on it leaves the other side fewer partners.
        let unfiltered = |side: usize| match self.keys[side].iter().next() {
            Some(key) if !left.or(right).is_known() => call.ask(UnfilteredRows, call.input(side), key),
            _ => Ok(rows[side]),
        };
        let Some((left_rows, right_rows)) = unfiltered(0)?.value().zip(unfiltered(1)?.value()) else {
            return Ok(Estimate::UNKNOWN);
        };
        let domain = join_key_domain((left.value(), left_rows), (right.value(), right_rows));
        let mut selectivity = Estimate::new(1.0 / domain, left.or(right).source().max(right.or(left).source()));
        // Without distinct counts for both sides, NULLs are the smaller error by far.
        if left.is_known() && right.is_known() {
            for side in SIDES {
                selectivity = selectivity * self.key_filled(side, call)?;
            }
        }
        Ok(selectivity)
    }

    /// The share of a side's rows whose key can match. NULLs in several columns are taken to coincide.
    fn key_filled<K: Kind>(&self, side: Side, call: &Call<'_, K>) -> Result<Estimate> {
        let mut nulls = Estimate::exact(0.0);
        for column in self.keys[side.index()].iter().filter(|_| !self.matches_nulls) {
            nulls = nulls.max(call.ask(NullFraction, call.input(side.index()), column)?);
        }
        Ok(nulls.complement())
    }
}

/// For each side, the column of its key and the [`population_source`] of that, if `join` has no more than one equality.
pub(crate) fn only_key(plan: &Plan, id: NodeId, join: &Join) -> Option<[(ColumnId, NodeId); 2]> {
    let Condition { keys, sources, matches_nulls, local, residual } = &*Condition::at(plan, id, join.condition);
    let is_plain = !matches_nulls && residual.is_empty() && local.iter().all(SmallVec::is_empty);
    match (keys[0].as_slice(), keys[1].as_slice()) {
        (&[left], &[right]) if is_plain => Some([(left, sources[0]?), (right, sources[1]?)]),
        _ => None,
    }
}

/// The pairs of rows that satisfy the condition, whatever the kind of the join. Keys are taken to be spread evenly.
pub(crate) fn pairs_from_columns<K: Kind>(join: &Join, rows: [Estimate; 2], call: &Call<'_, K>) -> Result<Estimate> {
    let condition = Condition::of(join.condition, call);
    condition.beyond_keys(condition.key_selectivity(rows, call)? * rows[0] * rows[1], call)
}

/// Likewise for any `condition` on the inputs, and by the frequencies of the keys where those are skewed.
#[inline]
pub(crate) fn pairs<K: Kind>(condition: ExprId, rows: [Estimate; 2], call: &Call<'_, K>) -> Result<Estimate> {
    let mut equal = None;
    if let Some(keys) = SkewedKeys::of(condition, call)?
        && let Some(mut share) = keys.equal_share(call)
    {
        for &other in &keys.others {
            share = share * Condition::of(other, call).key_selectivity(rows, call)?;
        }
        equal = Some(share);
    }
    let condition = Condition::of(condition, call);
    let equal = equal.map_or_else(|| condition.key_selectivity(rows, call), Ok)?;
    condition.beyond_keys(equal * rows[0] * rows[1], call)
}

/// The share of all pairs that satisfy `conjunct`, if it is an `OR` each of whose parts has a key.
fn alternative_keys<K: Kind>(conjunct: ExprId, call: &Call<'_, K>) -> Result<Option<Estimate>> {
    let (ExprKind::Or, parts) = call.plan().expr(conjunct).parts() else { return Ok(None) };
    if parts.len() > MOST_ALTERNATIVE_KEYS || parts.iter().any(|&part| Condition::of(part, call).keys[0].is_empty()) {
        return Ok(None);
    }
    let rows = [call.get(RowCount, call.input(0))?, call.get(RowCount, call.input(1))?];
    let mut any = Estimate::exact(0.0);
    for &part in parts {
        let matching = vaterite_algebra::with_stack(|| pairs(part, rows, call))?;
        let share = matching.zip(rows[0] * rows[1], |matching, all| (matching / all.max(1.0)).min(1.0));
        any = any + share * any.complement();
    }
    Ok(Some(any))
}

/// Whether a provider answers for a column that `condition` reads.
#[inline]
pub(crate) fn is_condition_stated<K: Kind>(condition: ExprId, call: &Call<'_, K>) -> Result<bool> {
    if !may_state_columns(call) {
        return Ok(false);
    }
    let read = call.plan().expr(condition).columns();
    let is_stated = |side| is_any_column_stated(call, call.input(side), &read.intersection(call.input_columns(side)));
    Ok(is_stated(0)? || is_stated(1)?)
}

fn match_fraction(join: &Join, call: &Call<'_, MatchFraction>) -> Answer<MatchFraction> {
    let side = call.args();
    let from_columns = || matched_from_columns(join, call);
    if side == Side::Left
        && let Some(ungrouped) = with_repeats(call.plan(), call.input(1))
        && let Ok(same) = call.plan().add(join.clone(), &[call.input(0), ungrouped])
    {
        return call.ask(MatchFraction, same, side).map(Some);
    }
    if side == Side::Left
        && let Some(all) = all_match_a_null(join, call)?
    {
        return Ok(Some(all));
    }
    match sampled_join(call)? {
        Some(joined) => {
            joined.matched_share(side, call.get(RowCount, call.input(side.index()))?, from_columns).map(Some)
        }
        None => from_columns().map(Some),
    }
}

/// The input of `node`, if that only removes repeats. It has a partner for the same rows, and its samples are known.
fn with_repeats(plan: &Plan, mut id: NodeId) -> Option<NodeId> {
    while plan.node(id).operator::<Exchange>().is_some() {
        id = plan.node(id).inputs()[0];
    }
    let is_distinct = |it: &&Aggregate| it.calls.is_empty() && matches!(it.grouping, Grouping::Keys(_));
    plan.node(id).operator().filter(is_distinct).map(|_| plan.node(id).inputs()[0])
}

/// A share of one if `join` is a `NOT IN` whose subquery is measured to yield a NULL, which rules out every row.
fn all_match_a_null(join: &Join, call: &Call<'_, MatchFraction>) -> Result<Option<Estimate>> {
    let plan = call.plan();
    let right = call.input(1);
    let Some(key) = join.null_aware_key(plan, call.input_columns(0), call.input_columns(1)) else {
        return Ok(None);
    };
    let nulls = call.ask(Selectivity, right, plan.is(Test::Null, key.right))? * call.get(RowCount, right)?;
    let has_a_null = nulls.source() != Source::Default && nulls.value().is_some_and(|rows| rows >= 1.0);
    Ok(has_a_null.then(|| nulls.map(|_| 1.0)))
}

fn matched_from_columns(join: &Join, call: &Call<'_, MatchFraction>) -> Result<Estimate> {
    let side = call.args();
    let condition = Condition::of(join.condition, call);
    let other = call.input(side.other().index());
    let rows = [call.get(RowCount, call.input(0))?, call.get(RowCount, call.input(1))?];
    let other_rows = rows[side.other().index()];
    if let Some(keys) = SkewedKeys::of(join.condition, call)?.filter(|keys| keys.others.is_empty()) {
        let passes = condition.local_selectivity(side.other(), call)? * condition.residual_selectivity(call)?;
        if let Some(matched) = keys.matched_share(side, other_rows * passes, call) {
            return Ok(matched * condition.local_selectivity(side, call)?);
        }
    }
    let other_keys = call.ask(DistinctRowCount, other, condition.keys[side.other().index()].clone())?;

    let key_is_there =
        (other_keys * condition.key_selectivity(rows, call)?).zip(condition.key_filled(side, call)?, f64::min);
    let candidates = other_rows.zip(other_keys, |rows, keys| rows / keys.max(1.0));
    let passes = condition.local_selectivity(side.other(), call)? * condition.residual_selectivity(call)?;
    let one_passes = passes.zip(candidates, |passes, candidates| 1.0 - (1.0 - passes).powf(candidates));
    Ok(key_is_there * one_passes * condition.local_selectivity(side, call)?)
}
