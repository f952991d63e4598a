//! A join along a foreign key, carried out on a synopsis.

use std::sync::Arc;

use vaterite_algebra::{
    AnyNode, Comparison, EquiKey, ExprId, ExprKind, Join, JoinKind, NO_ROW, Plan, RowSet, Side, Test,
};

use super::Sampled;
use super::cache::{Path, PerRow};
use super::share::prior_weight;
use super::view::{View, follow, follow_all};
use crate::estimation::{Repeats, share_from_sample};
use crate::kinds::support::join_estimate::{is_condition_stated, pairs_from_columns};
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Result, RowCount, Source};

/// The matches of a join whose one side, the child, finds its partner through a synopsis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampledJoin;

#[derive(Debug)]
pub(crate) struct Joined {
    child_side: Side,
    child: Arc<View>,
    parent: Arc<View>,
    /// From a stored row of the child's root to its partner in the parent's root.
    path: Path,
    /// The child's rows that have a match.
    matched: Arc<RowSet>,
    /// Their estimated share, if the parent has the rows that the built-in estimates give it.
    share: f64,
    /// The matching pairs, given the row counts of the inputs.
    pub(crate) pairs: Estimate,
    /// The ratio of `pairs` to the estimate from column statistics.
    surprise: f64,
}

impl Kind for SampledJoin {
    const NAME: &'static str = "sampled_join";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Option<Arc<Joined>>;

    fn unknown() -> Self::Value {
        None
    }
}

/// The matches of the join of `call`, if a synopsis can tell them.
#[inline]
pub(crate) fn sampled_join<K: Kind>(call: &Call<'_, K>) -> Result<Option<Arc<Joined>>> {
    if call.plan().has_samples() { call.get(SampledJoin, call.node()) } else { Ok(None) }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.unknown::<SampledJoin, AnyNode>().on::<SampledJoin, Join>(join)
}

/// The foreign-key path from the child's root to the parent's, and the conjuncts that it covers.
struct Link {
    path: Path,
    conjuncts: Vec<ExprId>,
}

fn find_link(plan: &Plan, keys: &[(ExprId, EquiKey)], child_side: Side, child: &View, parent: &View) -> Option<Link> {
    let column = |view: &View, operand| plan.widened_column(view.expanded(plan, operand)?);
    child.members().iter().find_map(|member| {
        let pair = |&(conjunct, key): &(ExprId, EquiKey)| {
            let own = member.position(column(child, key.operand(child_side))?)?;
            Some((conjunct, own, parent.root().position(column(parent, key.operand(child_side.other()))?)?))
        };
        let pairs: Vec<_> = keys.iter().filter_map(pair).collect();
        let singles = pairs.chunks(1).filter(|_| pairs.len() > 1);
        std::iter::once(&pairs[..]).filter(|all| !all.is_empty()).chain(singles).find_map(|pairs| {
            let (own, theirs): (Vec<_>, Vec<_>) = pairs.iter().map(|&(_, own, theirs)| (own, theirs)).unzip();
            let partners = member.sample.partners(&own, &*parent.root().sample, &theirs)?;
            let path = member.path.iter().cloned().chain([PerRow(partners)]).collect();
            Some(Link { path, conjuncts: pairs.iter().map(|&(conjunct, ..)| conjunct).collect() })
        })
    })
}

fn join(join: &Join, call: &Call<'_, SampledJoin>) -> Answer<SampledJoin> {
    let Some(right) = call.get(Sampled, call.input(1))? else { return Ok(None) };
    let Some(left) = call.get(Sampled, call.input(0))? else { return Ok(None) };
    let plan = call.plan();
    if is_condition_stated(join.condition, call)? {
        return Ok(None);
    }
    let views = [left, right];
    let plain = |conjunct| match plan.expr(conjunct).parts() {
        (ExprKind::Is(Test::NotFalse), &[inner]) => inner,
        _ => conjunct,
    };
    let conjuncts: Vec<ExprId> = plan.conjuncts(join.condition).map(plain).collect();
    let key = |&conjunct: &ExprId| {
        Some((conjunct, EquiKey::of(plan, conjunct, call.input_columns(0), call.input_columns(1))?))
    };
    let keys: Vec<_> = conjuncts.iter().filter_map(key).filter(|(_, key)| key.comparison == Comparison::Eq).collect();

    // If either side can be the child, the better sampled one is.
    let mut sides = [Side::Left, Side::Right];
    sides.sort_by(|a, b| views[b.index()].coverage().total_cmp(&views[a.index()].coverage()));
    let link_from =
        |side: Side| Some((side, find_link(plan, &keys, side, &views[side.index()], &views[side.other().index()])?));
    let Some((child_side, link)) = sides.into_iter().find_map(link_from) else { return Ok(None) };
    let (child, parent) = (views[child_side.index()].clone(), views[child_side.other().index()].clone());

    let mut matched = Arc::new(child.leading_to(call.query(), &link.path, parent.passing()));
    if conjuncts.len() > link.conjuncts.len() {
        let both = child.joined(&parent, &link.path);
        let others = plan.and(conjuncts.into_iter().filter(|it| !link.conjuncts.contains(it)));
        let Some(rows) = both.can_evaluate(plan, others).then(|| both.select(call.query(), others, &matched)).flatten()
        else {
            return Ok(None);
        };
        matched = rows;
    }

    let rows = [call.get(RowCount, call.input(0))?, call.get(RowCount, call.input(1))?];
    let (child_rows, parent_rows) = (rows[child_side.index()], rows[child_side.other().index()]);
    let expected = pairs_from_columns(join, rows, call)?;
    // The pairs there would be if every row of the child matched, and the parent is as much larger as a provider says.
    let most_pairs = child_rows * parent_rows.map(|rows| rows / parent.own_rows());
    let Some((most, prior)) = most_pairs.value().zip(expected.value()).filter(|&(most, _)| most > 0.0) else {
        return Ok(None);
    };
    let (hits, sampled) = (child.count(&matched), child.count(child.passing()));
    let share = share_from_sample(hits, sampled, child.coverage(), (prior / most).min(1.0), prior_weight(expected, 2));
    let pairs = most_pairs * Estimate::new(share, if sampled > 0 { Source::Sample } else { expected.source() });
    let surprise = most * share / prior.max(f64::MIN_POSITIVE);
    Ok(Some(Some(Arc::new(Joined { child_side, child, parent, path: link.path, matched, share, pairs, surprise }))))
}

impl Joined {
    /// The join's result, if it has at most one row for each row of the child.
    pub(super) fn view(&self, kind: JoinKind) -> Option<Arc<View>> {
        let child = &self.child;
        let matched = self.matched.clone();
        Some(Arc::new(match (kind, self.child_side) {
            (JoinKind::Inner, _) => child.joined(&self.parent, &self.path).narrowed(matched, self.share),
            (JoinKind::Left, Side::Left) | (JoinKind::Right, Side::Right) => {
                let partner = |row| if matched.contains(row) { follow(&self.path, row) } else { NO_ROW };
                let padded = (0..child.root().sample.stored_rows() as u32).map(partner).collect();
                // A computed column of the parent is NULL on padded rows, whatever its definition says.
                child.joined(&self.parent.without_computed(), &[PerRow(padded)])
            }
            (JoinKind::Semi, Side::Left) => child.narrowed(matched, self.share),
            (JoinKind::Anti, Side::Left) => {
                child.narrowed(Arc::new(child.passing().difference(&matched)), 1.0 - self.share)
            }
            (JoinKind::Mark(_), Side::Left) => return Some(child.clone()),
            _ => return None,
        }))
    }

    /// The share of the rows of `side` that have a match. There are `rows`, and `prior` is what column statistics say.
    pub(crate) fn matched_share(
        &self,
        side: Side,
        rows: Estimate,
        prior: impl FnOnce() -> Result<Estimate>,
    ) -> Result<Estimate> {
        let per_row = |count: Estimate| count.zip(rows, |count, rows| (count / rows.max(f64::MIN_POSITIVE)).min(1.0));
        if side == self.child_side {
            return Ok(per_row(self.pairs));
        }
        let sampled = self.child.uniform(&self.matched);
        let partners = follow_all(&self.path, self.matched.first(sampled.count)).into_iter().map(u64::from);
        let repeats = Repeats::count(partners);
        let own_rows = self.parent.own_rows();
        // Each parent is taken to have as many more chances of a match as there are more pairs than expected.
        let prior = prior()?.map(|share| 1.0 - (1.0 - share).powf(self.surprise));
        let share = prior.map(|prior| repeats.blend(sampled.coverage, prior * own_rows) / own_rows);
        // A filter that leaves each parent a few children on average leaves some with none, as in Poisson's law.
        let is_thinned = sampled.coverage < 1.0 && 2 * sampled.count < self.child.root().sample.uniform_rows();
        let most = |mean: f64| if is_thinned && mean > 2.0 { 1.0 - (-mean).exp() } else { mean.min(1.0) };
        Ok(share
            .zip(self.pairs.zip(rows, |pairs, rows| most(pairs / rows.max(f64::MIN_POSITIVE))), f64::min)
            .value()
            .map_or(Estimate::UNKNOWN, |share| Estimate::new(share, self.pairs.source())))
    }
}
