//! Which columns determine which.

use std::sync::Arc;

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, ColumnSet, ExprId, Filter, Grouping, Join, JoinKind, Limit, PassThrough, Plan,
    Project, Side, Window,
};

use super::support::{equal_columns, fixed_columns};
use crate::{Answer, Call, Kind, Nature, NotNull, Provider, Result, UniqueKeys};

/// The functional dependencies that are proven among a node's columns. In a cycle there are none.
#[derive(Clone, Copy, Debug)]
pub struct FunctionalDependencies;

/// Dependencies of the form "rows that agree on these columns also agree on those", where NULL agrees with NULL.
///
/// | tag | gears |
/// |---|---|
/// | 70 | 3 |
/// | NULL | 7 |
/// | NULL | 1 |
///
/// Here `tag` is `UNIQUE`, and yet it does not determine `gears`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dependencies(Arc<[(ColumnSet, ColumnSet)]>);

/// The most that are kept, so that a closure stays cheap in a very large plan. The newest are kept.
const MOST: usize = 256;

impl Dependencies {
    /// In each pair, the first set determines the second.
    pub fn new(dependencies: impl IntoIterator<Item = (ColumnSet, ColumnSet)>) -> Self {
        let mut all: Vec<(ColumnSet, ColumnSet)> = Vec::new();
        for (from, to) in dependencies {
            let to = to.difference(&from);
            match all.iter_mut().find(|(known, _)| *known == from) {
                Some((_, known)) => known.extend(&to),
                None if to.is_empty() => {}
                None => all.push((from, to)),
            }
        }
        Self(all.drain(all.len().saturating_sub(MOST)..).collect())
    }

    /// Each determining set, with what it determines directly.
    pub fn iter(&self) -> impl Iterator<Item = (&ColumnSet, &ColumnSet)> {
        self.0.iter().map(|(from, to)| (from, to))
    }

    /// `columns`, and every column that they determine. For the empty set, those are the constant ones.
    pub fn closure(&self, columns: &ColumnSet) -> ColumnSet {
        let mut closure = columns.clone();
        let mut pending: Vec<_> = self.0.iter().collect();
        loop {
            let before = pending.len();
            pending.retain(|(from, to)| {
                let applies = from.is_subset(&closure);
                if applies {
                    closure.extend(to);
                }
                !applies
            });
            if pending.len() == before {
                return closure;
            }
        }
    }

    /// Whether `columns` determine `column`.
    pub fn determines(&self, columns: &ColumnSet, column: ColumnId) -> bool {
        self.closure(columns).contains(column)
    }

    fn pairs(&self) -> impl Iterator<Item = (ColumnSet, ColumnSet)> {
        self.0.iter().cloned()
    }

    /// What follows among `visible` alone. A hidden column in a determining set gives way to one that determines it.
    fn restricted_to(&self, visible: &ColumnSet) -> Self {
        if self.iter().all(|(from, to)| from.is_subset(visible) && to.is_subset(visible)) {
            return self.clone();
        }
        let singles = self.iter().filter(|(from, _)| from.len() == 1 && from.is_subset(visible));
        let singles: Vec<_> = singles.map(|(from, _)| (from, self.closure(from))).collect();
        let respelled = |from: &ColumnSet| {
            let stand_in =
                |hidden| singles.iter().find(|(_, closure)| closure.contains(hidden)).map(|(single, _)| *single);
            from.intersection(visible)
                .iter()
                .chain(from.difference(visible).iter().filter_map(stand_in).flatten())
                .collect()
        };
        let mut candidates: Vec<ColumnSet> = self.iter().map(|(from, _)| respelled(from)).collect();
        candidates.sort_unstable();
        candidates.dedup();
        Self::new(candidates.into_iter().map(|from| {
            let to = self.closure(&from).intersection(visible);
            (from, to)
        }))
    }
}

impl Kind for FunctionalDependencies {
    const NAME: &'static str = "functional_dependencies";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Dependencies;

    fn unknown() -> Dependencies {
        Dependencies::default()
    }

    fn merge(older: Dependencies, newer: Dependencies) -> Dependencies {
        Dependencies::new(older.pairs().chain(newer.pairs()))
    }
}

type Pairs = Vec<(ColumnSet, ColumnSet)>;

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<FunctionalDependencies, AnyNode>(|_, call| with_keys(call, Vec::new()))
        .same_for_the_same_rows::<FunctionalDependencies>()
        .on::<FunctionalDependencies, Limit>(|_, call| with_keys(call, of_input(call, Side::Left)?))
        .on::<FunctionalDependencies, Window>(|_, call| with_keys(call, of_input(call, Side::Left)?))
        .on::<FunctionalDependencies, Filter>(|filter, call| {
            let mut pairs = of_input(call, Side::Left)?;
            pairs.extend(from_predicate(call.plan(), filter.predicate, call.input_columns(0)));
            with_keys(call, pairs)
        })
        .on::<FunctionalDependencies, PassThrough>(|_, call| {
            let passed = call.forward(call.input(0))?.restricted_to(call.plan().node(call.node()).column_set());
            with_keys(call, passed.pairs().collect())
        })
        .on::<FunctionalDependencies, Project>(project)
        .on::<FunctionalDependencies, Join>(join)
        .on::<FunctionalDependencies, Aggregate>(|aggregate, call| match &aggregate.grouping {
            Grouping::Keys(keys) => {
                with_keys(call, call.forward(call.input(0))?.restricted_to(&keys[..].into()).pairs().collect())
            }
            _ => Ok(None),
        })
}

fn of_input(call: &Call<'_, FunctionalDependencies>, side: Side) -> Result<Pairs> {
    Ok(call.forward(call.input(side.index()))?.pairs().collect())
}

/// A strict key determines every column.
fn with_keys(call: &Call<'_, FunctionalDependencies>, pairs: Pairs) -> Answer<FunctionalDependencies> {
    let (keys, all) = (call.get(UniqueKeys, call.node())?, call.plan().node(call.node()).column_set());
    Ok(Some(Dependencies::new(pairs.into_iter().chain(keys.strict().map(|key| (key.clone(), all.clone()))))))
}

fn from_predicate(plan: &Plan, predicate: ExprId, own: &ColumnSet) -> Pairs {
    let fixed = fixed_columns(plan, predicate, own).map(|(column, _)| column).collect();
    let equal = plan.conjuncts(predicate).filter_map(|conjunct| equal_columns(plan, conjunct));
    let equal = equal.filter(|&(a, b)| own.contains(a) && own.contains(b));
    equal.flat_map(|(a, b)| [(a.into(), b.into()), (b.into(), a.into())]).chain([(ColumnSet::new(), fixed)]).collect()
}

fn project(project: &Project, call: &Call<'_, FunctionalDependencies>) -> Answer<FunctionalDependencies> {
    let plan = call.plan();
    let mut pairs = of_input(call, Side::Left)?;
    for &(column, definition) in
        project.computed().iter().filter(|&&(_, definition)| !plan.expr(definition).is_volatile())
    {
        let read = plan.expr(definition).columns().intersection(call.input_columns(0));
        let copied = plan.widened_column(definition).filter(|&source| read.contains(source));
        // 0 and -0 agree, but a function can tell them apart.
        if copied.is_some() || !read.iter().any(|source| plan.column(source).data_type().is_float()) {
            pairs.push((read, column.into()));
        }
        pairs.extend(copied.map(|source| (column.into(), source.into())));
    }
    with_keys(call, Dependencies::new(pairs).restricted_to(plan.node(call.node()).column_set()).pairs().collect())
}

fn join(join: &Join, call: &Call<'_, FunctionalDependencies>) -> Answer<FunctionalDependencies> {
    let (plan, inputs) = (call.plan(), [call.input(0), call.input(1)]);
    let is_lateral = !plan.node(inputs[1]).outer_columns().is_disjoint(call.input_columns(0));
    let mut pairs = Vec::new();
    for side in [Side::Left, Side::Right] {
        if side == Side::Right && (is_lateral || !join.kind.outputs_right()) {
            continue;
        }
        let mut own = of_input(call, side)?;
        if join.kind.pads(side) {
            // Padded rows agree with each other. They must not agree with a real row on the determining columns.
            let not_null = call.get(NotNull, inputs[side.index()])?;
            own.retain(|(from, _)| !from.is_disjoint(&not_null));
        }
        pairs.append(&mut own);
    }
    let condition = plan.expr(join.condition);
    if join.kind == JoinKind::Inner {
        pairs.extend(from_predicate(plan, join.condition, plan.node(call.node()).column_set()));
    } else if join.kind == JoinKind::Left
        && !is_lateral
        && !condition.is_volatile()
        && !plan.node(inputs[1]).is_volatile()
    {
        // Left rows that look the same to the condition find the same single partner, or none.
        let read = condition.columns().intersection(call.input_columns(0));
        if !read.iter().any(|column| plan.column(column).data_type().is_float())
            && call.matches_at_most_one(join, inputs, Side::Right)?
        {
            pairs.push((read, call.input_columns(1).clone()));
        }
    }
    with_keys(call, pairs)
}
