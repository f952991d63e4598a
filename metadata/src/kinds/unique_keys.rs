//! The sets of columns that identify a row.

use smallvec::SmallVec;
use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, ColumnSet, Comparison, Enforcement, Filter, Grouping, Join, JoinKind, Limit, Project,
    Quantifier, Scan, SetKind, SetOperation, Side, Values, Window,
};

use super::support::fixed_columns;
use super::support::keys::{Key, Strength};
use crate::{Answer, Call, IsConstant, Keys, Kind, Nature, NotNull, Provider};

/// The sets of columns that are proven to identify a row: see [`Keys`]. In a cycle there are none.
#[derive(Clone, Copy, Debug)]
pub struct UniqueKeys;

impl Kind for UniqueKeys {
    const NAME: &'static str = "unique_keys";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Keys;

    fn unknown() -> Keys {
        Keys::default()
    }

    fn merge(older: Keys, newer: Keys) -> Keys {
        Keys::collect(older.all().iter().chain(newer.all()).cloned())
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<UniqueKeys, AnyNode>()
        .same_for_the_same_rows::<UniqueKeys>()
        .on::<UniqueKeys, Scan>(scan)
        .on::<UniqueKeys, Values>(values)
        .on::<UniqueKeys, Filter>(filter)
        .on::<UniqueKeys, Project>(project)
        .on::<UniqueKeys, Limit>(|limit, call| match limit.fetch {
            Some(0 | 1) => Ok(Some(Keys::single_row())),
            _ => call.forward(call.input(0)).map(Some),
        })
        .on::<UniqueKeys, Join>(join)
        .on::<UniqueKeys, Aggregate>(aggregate)
        .on::<UniqueKeys, Window>(window)
        .on::<UniqueKeys, SetOperation>(set_operation)
}

/// Makes strict each lax key that is known to hold no NULL.
#[inline(always)]
fn tighten(keys: Keys, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    if keys.lax().next().is_none() { Ok(Some(keys)) } else { tighten_lax(&keys, call) }
}

fn tighten_lax(keys: &Keys, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let not_null = call.get(NotNull, call.node())?;
    let tightened =
        |key: &Key| if key.columns.is_subset(&not_null) { Key::strict(key.columns.clone()) } else { key.clone() };
    Ok(Some(Keys::collect(keys.all().iter().map(tightened))))
}

fn scan(scan: &Scan, _: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let table = &scan.table;
    if table.fixed_rows.is_some_and(|rows| rows <= 1) {
        return Ok(Some(Keys::single_row()));
    }
    let enforced = table.keys.iter().filter(|key| key.enforcement == Enforcement::Enforced);
    Ok(Some(Keys::collect(enforced.filter_map(|key| {
        let mut columns = ColumnSet::new();
        for &position in &key.columns {
            columns.insert(scan.column_at(position)?);
        }
        Some(if key.columns.iter().all(|&position| table.is_not_null(position)) {
            Key::strict(columns)
        } else {
            Key::lax(columns)
        })
    }))))
}

fn values(values: &Values, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    if values.rows.len() <= 1 {
        return Ok(Some(Keys::single_row()));
    }
    let plan = call.plan();
    // Literals of a type that the core understands are distinct values if their ids are distinct.
    let is_unique = |at: usize| {
        let data_type = plan.column(values.columns[at]).data_type();
        let is_plain = !data_type.is_float() && !matches!(data_type, vaterite_algebra::DataType::Other(_));
        let mut seen = hashbrown::HashSet::new();
        is_plain
            && values.rows.iter().all(|row| {
                let cell = plan.expr(row[at]);
                cell.as_literal().is_some() && cell.data_type() == data_type && seen.insert(row[at])
            })
    };
    Ok(Some(Keys::new((0..values.columns.len()).filter(|&at| is_unique(at)).map(|at| values.columns[at].into()), [])))
}

/// A column that holds one value adds nothing to a key. It must not be NULL to leave a lax one.
#[inline(always)]
fn without_fixed(keys: Keys, mut fixed: impl Iterator<Item = (ColumnId, Comparison)>) -> Keys {
    let Some(first) = fixed.next() else { return keys };
    let fixed: SmallVec<[_; 4]> = [first].into_iter().chain(fixed).collect();
    Keys::collect(keys.all().iter().cloned().map(|mut key| {
        for &(column, comparison) in &fixed {
            if key.strength == Strength::Strict || comparison == Comparison::Eq {
                key.columns.remove(column);
            }
        }
        key
    }))
}

fn filter(filter: &Filter, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let keys = call.forward(call.input(0))?;
    tighten(without_fixed(keys, fixed_columns(call.plan(), filter.predicate, call.input_columns(0))), call)
}

fn project(project: &Project, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let plan = call.plan();
    let (below, output) = (call.forward(call.input(0))?, plan.node(call.node()).column_set());
    if project.computed().is_empty() {
        let survives = |key: &&Key| key.columns.is_subset(output);
        let all_survive = below.all().iter().all(|key| survives(&key));
        return Ok(Some(if all_survive { below } else { Keys::collect(below.all().iter().filter(survives).cloned()) }));
    }

    let copies_of = |column: ColumnId| {
        let copies = project.computed().iter().filter(move |&&(_, expr)| plan.widened_column(expr) == Some(column));
        output.contains(column).then_some(column).into_iter().chain(copies.map(|&(copy, _)| copy))
    };
    Ok(Some(Keys::collect(below.all().iter().flat_map(|key| {
        // Cut at each step: twelve columns with four copies each would make 4^12 keys.
        let spellings = key.columns.iter().fold(vec![ColumnSet::new()], |prefixes, column| {
            let longer = prefixes.iter().flat_map(|prefix| copies_of(column).map(|copy| prefix.union(&copy.into())));
            longer.take(Keys::MOST).collect()
        });
        spellings.into_iter().map(|columns| Key { strength: key.strength, columns })
    }))))
}

fn join(join: &Join, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let inputs = [call.input(0), call.input(1)];
    let left = call.forward(inputs[0])?;
    if !join.kind.outputs_right() {
        return tighten(left, call);
    }
    let right = call.forward(inputs[1])?;
    let mut keys = SmallVec::<[Key; 8]>::new();
    let mut one_side_suffices = false;
    for (side, own) in [(Side::Left, &left), (Side::Right, &right)] {
        if own.all().is_empty() || !call.matches_at_most_one(join, inputs, side.other())? {
            continue;
        }
        if join.kind.pads(side) {
            // Each padded row is NULL on the whole key, so "at most one row" says nothing any more.
            keys.extend(
                own.all().iter().filter(|key| !key.columns.is_empty()).map(|key| Key::lax(key.columns.clone())),
            );
        } else {
            keys.extend(own.all().iter().cloned());
            one_side_suffices = true;
        }
    }
    if !one_side_suffices {
        for (left, right) in left.all().iter().flat_map(|left| right.all().iter().map(move |right| (left, right))) {
            // A full join can yield an all-NULL row from each side.
            let strength = if join.kind == JoinKind::Full { Strength::Lax } else { left.strength.max(right.strength) };
            let columns = left.columns.union(&right.columns);
            if strength == Strength::Strict || !columns.is_empty() {
                keys.push(Key { strength, columns });
            }
        }
    }
    let mut keys = Keys::collect(keys);
    if join.kind == JoinKind::Inner {
        keys =
            without_fixed(keys, fixed_columns(call.plan(), join.condition, call.plan().node(call.node()).column_set()));
    }
    tighten(keys, call)
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let input = call.input(0);
    match &aggregate.grouping {
        Grouping::Global => Ok(Some(Keys::single_row())),
        Grouping::Keys(keys) => {
            let all = ColumnSet::from(&keys[..]);
            let mut varying = ColumnSet::new();
            for key in &all {
                if !call.ask(IsConstant, input, key)? {
                    varying.insert(key);
                }
            }
            let below = call.forward(input)?;
            let inherited = below.all().iter().filter(|key| key.columns.is_subset(&all)).cloned();
            Ok(Some(Keys::collect(inherited.chain([Key::strict(varying)]))))
        }
        // A real NULL looks like a key that its set leaves out, so the set's id is needed. A set may also repeat.
        Grouping::Sets(sets) => {
            let mut distinct = hashbrown::HashSet::new();
            let is_distinct = sets
                .sets
                .iter()
                .all(|set| distinct.insert(set.iter().map(|&key| sets.keys[key].0).collect::<ColumnSet>()));
            Ok(is_distinct.then(|| Keys::new([aggregate.grouping.output_columns().into_iter().collect()], [])))
        }
        _ => Ok(None),
    }
}

fn window(window: &Window, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let numbers = window.calls.iter().filter(|(_, of)| of.call.function.name() == "row_number");
    let numbered =
        numbers.map(|&(number, _)| Key::strict(window.partition_by.iter().copied().chain([number]).collect()));
    Ok(Some(Keys::collect(call.forward(call.input(0))?.all().iter().cloned().chain(numbered))))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, UniqueKeys>) -> Answer<UniqueKeys> {
    let mut keys = Vec::new();
    if operation.quantifier == Quantifier::Distinct {
        keys.push(Key::strict(operation.columns.iter().copied().collect()));
    }
    // The result is part of these inputs. A key of every branch is no key of their union.
    let containing = match operation.kind {
        SetKind::Intersect => operation.input_columns.len(),
        SetKind::Except => 1,
        _ => 0,
    };
    for (input, sources) in call.inputs().zip(&operation.input_columns).take(containing) {
        let output_of = |column| sources.iter().position(|&source| source == column).map(|at| operation.columns[at]);
        for key in call.forward(input)?.all() {
            let columns: Option<ColumnSet> = key.columns.iter().map(output_of).collect();
            keys.extend(columns.map(|columns| Key { strength: key.strength, columns }));
        }
    }
    tighten(Keys::collect(keys), call)
}
