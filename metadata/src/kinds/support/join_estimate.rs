//! How many rows of a join's inputs match.

use smallvec::SmallVec;
use vaterite_algebra::{ColumnSet, Comparison, EquiKey, ExprId, ExprKind, Join, Side, Test};

use super::population_source::population_source;
use super::predicate_estimate::{Columns, estimate};
use super::unfiltered_rows::UnfilteredRows;
use crate::estimation::join_key_domain;
use crate::kinds::sampled::sampled_join;
use crate::{
    Answer, Call, DistinctRowCount, Estimate, Kind, Nature, NullFraction, PopulationSize, Provider, Range, Result,
    RowCount, Selectivity, Source,
};

const SIDES: [Side; 2] = [Side::Left, Side::Right];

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
#[derive(Default)]
struct Condition {
    /// For each side, the columns that its keys read.
    keys: [ColumnSet; 2],
    matches_nulls: bool,
    /// For each side, the conjuncts that read only that side.
    local: [SmallVec<[ExprId; 4]>; 2],
    residual: SmallVec<[ExprId; 4]>,
}

impl Condition {
    #[inline(always)]
    fn of<K: Kind>(join: &Join, call: &Call<'_, K>) -> Self {
        let plan = call.plan();
        let columns = [call.input_columns(0), call.input_columns(1)];
        let mut condition = Self::default();
        for mut conjunct in plan.conjuncts(join.condition) {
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
        condition
    }

    fn local_selectivity<K: Kind>(&self, side: Side, call: &Call<'_, K>) -> Result<Estimate> {
        match &self.local[side.index()][..] {
            [] => Ok(Estimate::exact(1.0)),
            conjuncts => call.ask(Selectivity, call.input(side.index()), call.plan().and(conjuncts.iter().copied())),
        }
    }

    fn residual_selectivity<K: Kind>(&self, call: &Call<'_, K>) -> Result<Estimate> {
        estimate(&Columns::Inputs(call), &self.residual)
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
            call.ask(
                PopulationSize,
                if is_built_in { population_source(call.plan(), input, keys) } else { input },
                keys.clone(),
            )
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

/// The pairs of rows that satisfy the condition, whatever the kind of the join.
pub(crate) fn pairs_from_columns<K: Kind>(join: &Join, rows: [Estimate; 2], call: &Call<'_, K>) -> Result<Estimate> {
    let condition = Condition::of(join, call);
    let mut pairs = condition.key_selectivity(rows, call)? * rows[0] * rows[1];
    for side in SIDES {
        if !condition.local[side.index()].is_empty() {
            pairs = pairs * condition.local_selectivity(side, call)?;
        }
    }
    Ok(if condition.residual.is_empty() { pairs } else { pairs * condition.residual_selectivity(call)? })
}

fn match_fraction(join: &Join, call: &Call<'_, MatchFraction>) -> Answer<MatchFraction> {
    let side = call.args();
    let from_columns = || matched_from_columns(join, call);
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
    let condition = Condition::of(join, call);
    let other = call.input(side.other().index());
    let rows = [call.get(RowCount, call.input(0))?, call.get(RowCount, call.input(1))?];
    let other_rows = rows[side.other().index()];
    let other_keys = call.ask(DistinctRowCount, other, condition.keys[side.other().index()].clone())?;

    let key_is_there =
        (other_keys * condition.key_selectivity(rows, call)?).zip(condition.key_filled(side, call)?, f64::min);
    let candidates = other_rows.zip(other_keys, |rows, keys| rows / keys.max(1.0));
    let passes = condition.local_selectivity(side.other(), call)? * condition.residual_selectivity(call)?;
    let one_passes = passes.zip(candidates, |passes, candidates| 1.0 - (1.0 - passes).powf(candidates));
    Ok(key_is_there * one_passes * condition.local_selectivity(side, call)?)
}
