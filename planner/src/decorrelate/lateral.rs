//! Makes a join whose right input may read the left into one whose inputs are independent.

use vaterite_algebra::{
    Aggregate, ColumnSet, ExprId, Filter, Grouping, Join, JoinKind, Limit, NodeId, Opaque, Plan, Project, Side, Sort,
    with_stack,
};

use super::domain::{Domain, draws_for_each_row, needs_quota};
use super::guards::Guard;
use super::on_demand::with_outer_rows;
use crate::effects::{any_node, can_fail, is_loop};
use crate::rewrite::{Conjuncts, filtered, is_lateral, joined, narrowed, new_columns_like, renamed};
use crate::{Context, Error, Result};

pub(super) fn join(context: &Context<'_>, kind: JoinKind, inputs: [NodeId; 2], condition: ExprId) -> Result<NodeId> {
    guarded_join(context, kind, inputs, condition, None)
}

/// The right input raises no error for a left row that fails the `guard`. Such a row is kept, with any match or none.
pub(super) fn guarded_join(
    context: &Context<'_>,
    kind: JoinKind,
    [left, right]: [NodeId; 2],
    condition: ExprId,
    guard: Guard,
) -> Result<NodeId> {
    let plan = context.plan();
    let right = with_outer_rows(context, [left, right], guard)?;
    let first_match = first_match(plan, kind, [left, right], condition)?;
    let (right, condition) = first_match.map_or((right, condition), |first| (first, plan.literal(true)));
    if !is_lateral(plan, [left, right]) {
        return joined(plan, kind, [left, right], [condition]);
    }
    if kind.pads(Side::Left) {
        return Err(Error::Correlated("a right or full join whose right input reads the left".into()));
    }
    let left_columns = plan.node(left).column_set();
    let output = plan.node(joined(plan, kind, [left, right], [condition])?).column_set();
    let (right, condition) = if kind.outputs_right() || first_match.is_some() {
        (right, condition)
    } else {
        for_existence(plan, right, condition)
    };

    let is_risky = plan.expr(condition).may_fail() || any_node(plan, right, |_| true, |node| can_fail(plan, node));
    if guard.is_some() && is_risky {
        let kind = if kind == JoinKind::Inner { JoinKind::Left } else { kind };
        // The condition is evaluated on pairs, and so has a guard of its own.
        let own_guard = guard.filter(|_| plan.expr(condition).may_fail());
        let condition = plan.and(own_guard.into_iter().chain([condition]));
        return narrowed(plan, Domain::of(context, left, right, guard)?.join(kind, right, condition)?, output);
    }
    let mut lifted = Conjuncts::new();
    let independent =
        if draws_for_each_row(context, right) { None } else { lift(plan, right, left_columns, &mut lifted)? };
    let result = match independent {
        Some(independent) => joined(plan, kind, [left, independent], lifted.into_iter().chain([condition]))?,
        None if kind == JoinKind::Inner => filtered(plan, for_each_row(context, left, right)?, [condition])?,
        None => Domain::of(context, left, right, None)?.join(kind, right, condition)?,
    };
    narrowed(plan, result, output)
}

/// A join that asks only for a match must not wait for the end of a recursive query, so there it says `LIMIT 1`.
pub(super) fn first_match(
    plan: &Plan,
    kind: JoinKind,
    [left, right]: [NodeId; 2],
    condition: ExprId,
) -> Result<Option<NodeId>> {
    let mut below = right;
    while let &[input] = plan.node(below).inputs() {
        below = input;
    }
    if kind.outputs_right() || !is_loop(plan.node(below)) {
        return Ok(None);
    }
    let (rows, test) = for_existence(plan, right, condition);
    let matches = filtered(plan, rows, [test])?;
    let is_needed = needs_quota(plan, matches, plan.node(left).column_set());
    Ok(is_needed.then(|| plan.add(Limit::new(0, Some(1)), &[matches])).transpose()?)
}

/// Strips from the top of `right` what does not change whether it has a matching row.
fn for_existence(plan: &Plan, mut right: NodeId, mut condition: ExprId) -> (NodeId, ExprId) {
    loop {
        let node = plan.node(right);
        let reads_rows = !plan.expr(condition).columns().is_disjoint(node.column_set());
        if let Some(project) = node.operator::<Project>() {
            match plan.substitute(condition, |column| project.definition(column)) {
                Some(below) if !plan.expr(below).is_volatile() => condition = below,
                _ => return (right, condition),
            }
        } else {
            let is_distinct = node
                .operator::<Aggregate>()
                .is_some_and(|it| it.calls.is_empty() && matches!(it.grouping, Grouping::Keys(_)));
            let keeps_a_row = node.operator::<Limit>().is_some_and(|limit| limit.offset == 0 && limit.fetch != Some(0))
                && !reads_rows;
            if !(is_distinct || keeps_a_row || node.operator::<Sort>().is_some()) {
                return (right, condition);
            }
        }
        right = node.inputs()[0];
    }
}

/// `id` without the conjuncts that read `outer`, which go to `lifted`, and with the columns that those need.
/// It is `None` if something else reads `outer`, or if a conjunct cannot rise.
fn lift(plan: &Plan, id: NodeId, outer: &ColumnSet, lifted: &mut Conjuncts) -> Result<Option<NodeId>> {
    let node = plan.node(id);
    if node.outer_columns().is_disjoint(outer) {
        return Ok(Some(id));
    }
    let is_own = |expr: &ExprId| plan.expr(*expr).columns().is_disjoint(outer);
    let can_pass = match (node.operator::<Join>(), node.operator::<Project>()) {
        (Some(join), _) if join.kind == JoinKind::Inner => true,
        (Some(join), _) => {
            !join.kind.pads(Side::Left)
                && is_own(&join.condition)
                && plan.node(node.inputs()[1]).outer_columns().is_disjoint(outer)
        }
        (_, Some(project)) => {
            project.computed().iter().all(|(_, definition)| is_own(definition) && !plan.expr(*definition).is_volatile())
        }
        _ => node.operator::<Filter>().is_some() || node.operator::<Sort>().is_some(),
    };
    if !can_pass {
        return Ok(None);
    }
    let before = lifted.len();
    let inputs = node.inputs().iter().map(|&input| with_stack(|| lift(plan, input, outer, lifted)));
    let Some(inputs) = inputs.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };

    // What was lifted from below guards this node's expressions. Only conjuncts can follow it up.
    let is_guarded = lifted.len() > before;
    let inner_join = node.operator::<Join>().filter(|join| join.kind == JoinKind::Inner);
    let predicate = inner_join.map(|join| join.condition).or(node.operator::<Filter>().map(|filter| filter.predicate));
    if is_guarded && predicate.is_none() && can_fail(plan, node) {
        return Ok(None);
    }

    if let Some(project) = node.operator::<Project>() {
        let read: ColumnSet = lifted[before..].iter().flat_map(|&conjunct| plan.expr(conjunct).columns()).collect();
        let exposed = read.intersection(plan.node(inputs[0]).column_set()).difference(node.column_set());
        // A column of the same id may be in sight up there, if the sub-plan is used twice.
        if !exposed.is_disjoint(outer) {
            return Ok(None);
        }
        return Ok(Some(plan.add(
            Project::new([project.columns(), exposed.as_slice()].concat(), project.computed().to_vec()),
            &inputs,
        )?));
    }
    let Some(predicate) = predicate else { return Ok(Some(plan.with_inputs(id, &inputs)?)) };
    let mut own = Conjuncts::new();
    let mut correlated = Conjuncts::new();
    for conjunct in plan.conjuncts(predicate) {
        let follows = plan.expr(conjunct).may_fail() && (is_guarded || !correlated.is_empty());
        if is_own(&conjunct) && !follows { &mut own } else { &mut correlated }.push(conjunct);
    }
    if correlated.iter().any(|&conjunct| plan.expr(conjunct).is_volatile()) {
        return Ok(None);
    }
    lifted.extend(correlated);
    match inputs[..] {
        [left, right] if !plan.node(left).column_set().is_disjoint(plan.node(right).column_set()) => Ok(None),
        [left, right] => joined(plan, JoinKind::Inner, [left, right], own).map(Some),
        _ => filtered(plan, inputs[0], own).map(Some),
    }
}

/// Each row of `left` with the rows that `right` has for it.
///
/// Projections, filters and `UNNEST` on top can wait until after the join. A global aggregate then needs no domain:
/// the left rows themselves show which groups are empty.
fn for_each_row(context: &Context<'_>, left: NodeId, right: NodeId) -> Result<NodeId> {
    let (plan, node) = (context.plan(), context.plan().node(right));
    let left_columns = plan.node(left).column_set();
    if !is_lateral(plan, [left, right]) && !draws_for_each_row(context, right) {
        return joined(plan, JoinKind::Inner, [left, right], []);
    }
    let below = node.inputs().first().copied().filter(|&input| plan.node(input).column_set().is_disjoint(left_columns));
    match (below, node.operator::<Project>(), node.operator::<Filter>(), node.operator::<Aggregate>()) {
        (Some(input), Some(project), ..) => {
            let columns = [plan.node(left).columns(), project.columns()].concat();
            Ok(plan.add(
                Project::new(columns, project.computed().to_vec()),
                &[with_stack(|| for_each_row(context, left, input))?],
            )?)
        }
        (Some(input), _, Some(filter), _) => {
            filtered(plan, with_stack(|| for_each_row(context, left, input))?, [filter.predicate])
        }
        (Some(input), ..) if let Some(unnest) = node.operator::<Opaque>().filter(|it| *it.name == *Opaque::UNNEST) => {
            let columns = plan.node(left).columns();
            let carried = new_columns_like(plan, columns);
            let lists = with_stack(|| for_each_row(context, left, input))?;
            let unnested = plan.add(unnest.clone().carrying(&carried, &[columns]), &[lists])?;
            renamed(plan, unnested, node.columns(), columns, &carried)
        }
        (.., Some(aggregate))
            if let Some(result) =
                Domain::of(context, left, right, None)?.join_global_aggregate(aggregate, node.inputs()[0])? =>
        {
            Ok(result)
        }
        _ => Domain::of(context, left, right, None)?.join(JoinKind::Inner, right, plan.literal(true)),
    }
}
