//! What is true of every row: predicates pulled up from below.

use std::sync::Arc;

use hashbrown::HashSet;
use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, ColumnSet, Comparison, ExprId, Filter, Grouping, Join, JoinKind, Limit, Plan,
    Project, SetKind, SetOperation, Side, Test, Values, Window,
};

use super::support::equal_columns;
use crate::{Answer, Call, Kind, Nature, Provider, Result};

/// Predicates that are proven true on every row of a node. In a cycle there are none.
///
/// They read only the node's columns and those of enclosing queries, are not volatile and hold no subquery.
#[derive(Clone, Copy, Debug)]
pub struct Predicates;

/// The most that are listed, so that a long chain of filters takes linear time. The newest are kept.
const MOST: usize = 256;

impl Kind for Predicates {
    const NAME: &'static str = "predicates";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Arc<[ExprId]>;

    fn unknown() -> Self::Value {
        Arc::default()
    }

    fn merge(older: Self::Value, newer: Self::Value) -> Self::Value {
        list(older.iter().chain(&*newer).copied())
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<Predicates, AnyNode>()
        .same_for_the_same_rows::<Predicates>()
        .same_as_input::<Predicates, Limit>()
        .same_as_input::<Predicates, Window>()
        .on::<Predicates, Values>(values)
        .on::<Predicates, Filter>(|filter, call| {
            Ok(Some(list(
                call.forward(call.input(0))?.iter().copied().chain(stable_conjuncts(call.plan(), filter.predicate)),
            )))
        })
        .on::<Predicates, Project>(project)
        .on::<Predicates, Join>(join)
        .on::<Predicates, Aggregate>(|aggregate, call| match aggregate.grouping {
            Grouping::Keys(_) => Ok(Some(list(surviving(call, &[])?))),
            // There may be a row without any input.
            _ => Ok(None),
        })
        .on::<Predicates, SetOperation>(set_operation)
}

fn list(predicates: impl IntoIterator<Item = ExprId>) -> Arc<[ExprId]> {
    let mut seen = HashSet::new();
    let all: Vec<ExprId> = predicates.into_iter().filter(|&predicate| seen.insert(predicate)).collect();
    all[all.len().saturating_sub(MOST)..].into()
}

/// The conjuncts that would be true again if they were evaluated again.
pub(super) fn stable_conjuncts(plan: &Plan, predicate: ExprId) -> impl Iterator<Item = ExprId> + Clone {
    plan.conjuncts(predicate)
        .filter(|&conjunct| !plan.expr(conjunct).is_volatile() && !plan.expr(conjunct).has_subquery())
}

/// `column = value`, if `value` is a constant that equals itself.
fn holds(plan: &Plan, column: ColumnId, value: ExprId) -> Option<ExprId> {
    let (reference, data_type) = (plan.reference(column), plan.expr(value).data_type());
    match plan.expr(value).as_literal()? {
        vaterite_algebra::Value::Null => Some(plan.is(Test::Null, reference)),
        vaterite_algebra::Value::Float(_) | vaterite_algebra::Value::Other(_) => None,
        _ => (data_type == plan.column(column).data_type()).then(|| plan.compare(Comparison::Eq, reference, value)),
    }
}

fn values(values: &Values, call: &Call<'_, Predicates>) -> Answer<Predicates> {
    let Some(first) = values.rows.first() else { return Ok(None) };
    let constant = (0..first.len()).filter(|&at| values.rows.iter().all(|row| row[at] == first[at]));
    Ok(Some(list(constant.filter_map(|at| holds(call.plan(), values.columns[at], first[at])))))
}

/// The input's predicates that can be said of the output. A dropped column gives way to a copy or an equal.
fn surviving(call: &Call<'_, Predicates>, copies: &[(ColumnId, ColumnId)]) -> Result<Vec<ExprId>> {
    let (plan, below) = (call.plan(), call.forward(call.input(0))?);
    let (input, output) = (call.input_columns(0), plan.node(call.node()).column_set());
    let equal: Vec<_> =
        copies.iter().copied().chain(below.iter().filter_map(|&predicate| equal_columns(plan, predicate))).collect();
    let is_dropped = |column| input.contains(column) && !output.contains(column);
    let stand_in = |column| {
        let others = equal.iter().filter_map(|&(a, b)| if a == column { Some(b) } else { (b == column).then_some(a) });
        others.filter(|_| is_dropped(column)).find(|&other| output.contains(other)).map(|other| plan.reference(other))
    };
    let respelled = below.iter().filter_map(|&predicate| plan.substitute(predicate, stand_in));
    let is_informative = |&predicate: &ExprId| equal_columns(plan, predicate).is_none_or(|(a, b)| a != b);
    Ok(respelled
        .filter(|&predicate| !plan.expr(predicate).columns().iter().any(is_dropped))
        .filter(is_informative)
        .collect())
}

fn project(project: &Project, call: &Call<'_, Predicates>) -> Answer<Predicates> {
    let (plan, output) = (call.plan(), call.plan().node(call.node()).column_set());
    let copies: Vec<_> =
        project.computed().iter().filter_map(|&(copy, expr)| Some((copy, plan.expr(expr).as_column()?))).collect();
    let mut predicates = surviving(call, &copies)?;
    predicates.extend(project.computed().iter().filter_map(|&(column, expr)| holds(plan, column, expr)));
    let both_output = copies.iter().filter(|&&(_, source)| output.contains(source));
    predicates
        .extend(both_output.map(|&(copy, source)| {
            plan.compare(Comparison::NotDistinct, plan.reference(copy), plan.reference(source))
        }));
    Ok(Some(list(predicates)))
}

fn join(join: &Join, call: &Call<'_, Predicates>) -> Answer<Predicates> {
    let plan = call.plan();
    let mut predicates = Vec::new();
    for side in [Side::Left, Side::Right] {
        if !join.kind.pads(side) && (side == Side::Left || join.kind.outputs_right()) {
            // A lateral input's predicates may read the other side, which a right join pads.
            let other = call.input_columns(side.other().index());
            let is_safe =
                |predicate: &ExprId| join.kind == JoinKind::Inner || plan.expr(*predicate).columns().is_disjoint(other);
            predicates.extend(call.forward(call.input(side.index()))?.iter().copied().filter(is_safe));
        }
    }
    let hidden: &ColumnSet = if join.kind == JoinKind::Inner { &ColumnSet::new() } else { call.input_columns(1) };
    if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
        predicates.extend(
            stable_conjuncts(plan, join.condition)
                .filter(|&conjunct| plan.expr(conjunct).columns().is_disjoint(hidden)),
        );
    }
    Ok(Some(list(predicates)))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, Predicates>) -> Answer<Predicates> {
    let plan = call.plan();
    let of_branch = |position: usize| -> Result<Vec<ExprId>> {
        let output_of = |column| {
            operation.input_columns[position]
                .iter()
                .position(|&source| source == column)
                .map(|at| operation.columns[at])
        };
        let is_lost = |column| call.input_columns(position).contains(column) && output_of(column).is_none();
        let below = call.forward(call.input(position))?;
        let kept = below.iter().filter(|&&predicate| !plan.expr(predicate).columns().iter().any(is_lost));
        Ok(kept
            .filter_map(|&predicate| {
                plan.substitute(predicate, |column| output_of(column).map(|output| plan.reference(output)))
            })
            .collect())
    };
    let mut predicates = of_branch(0)?;
    for position in 1..operation.input_columns.len() {
        match operation.kind {
            SetKind::Union if !predicates.is_empty() => {
                let others = of_branch(position)?;
                predicates.retain(|predicate| others.contains(predicate));
            }
            SetKind::Intersect => predicates.extend(of_branch(position)?),
            _ => break,
        }
    }
    Ok(Some(list(predicates)))
}
