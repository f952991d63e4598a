//! Merges filters and moves them towards the scans.
//!
//! A volatile conjunct may only pass an operator that shows it the same rows, each once. No rule here
//! passes a limit, a hint or an unknown operator.

use vaterite_algebra::{
    Aggregate, ColumnSet, Exchange, ExprId, Filter, Grouping, Project, Quantifier, SetKind, SetOperation, Sort, Window,
};

use super::pushdown::{Pushdown, Rows};
use super::{Offer, pair};
use crate::rewrite::{Conjuncts, filtered};
use crate::{Match, Operand, Rule};

/// A conjunct may grow to so many terms on its way down. The definitions that it takes in are then computed twice.
const LARGEST_COPIED: u32 = 200;

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("FilterRemove", Operand::of::<Filter>(), |found| Ok(Some(found.input(0, 0))))
            .matches(|found| Ok(found.plan().conjuncts(found.operator::<Filter>(0)?.predicate).next().is_none())),
        Rule::new("FilterMerge", pair::<Filter, Filter>(), |found| {
            let predicates = [found.operator::<Filter>(1)?.predicate, found.operator::<Filter>(0)?.predicate];
            filtered(found.plan(), found.input(1, 0), predicates).map(Some)
        }),
        Rule::new("FilterProjectTranspose", pair::<Filter, Project>(), through_project),
        Rule::new("FilterAggregateTranspose", pair::<Filter, Aggregate>(), through_aggregate),
        // A filter on the partition's columns removes whole partitions, so no frame changes.
        Rule::new("FilterWindowTranspose", pair::<Filter, Window>(), |found| {
            let partition = found.operator::<Window>(1)?.partition_by[..].into();
            push(found, |conjunct| removes_whole_groups(found, conjunct, &partition).then_some(conjunct))
        }),
        Rule::new("FilterSortTranspose", pair::<Filter, Sort>(), |found| push(found, Some)),
        Rule::new("FilterExchangeTranspose", pair::<Filter, Exchange>(), |found| push(found, Some)),
        Rule::new("FilterSetOperationTranspose", pair::<Filter, SetOperation>(), through_set_operation),
    ]
}

/// Moves below operand 1 each conjunct for which `below` has a spelling.
fn push(found: &Match<'_>, below: impl Fn(ExprId) -> Option<ExprId>) -> Offer {
    let plan = found.plan();
    let mut pushdown = Pushdown::new(found);
    let mut moved = Conjuncts::new();
    for conjunct in plan.conjuncts(found.operator::<Filter>(0)?.predicate) {
        match below(conjunct) {
            Some(respelled) => moved.extend(pushdown.push(conjunct, respelled, Rows::Same)),
            None => pushdown.keep(conjunct),
        }
    }
    if moved.is_empty() {
        return Ok(None);
    }
    filtered(plan, found.over(1, &[filtered(plan, found.input(1, 0), moved)?])?, pushdown.kept).map(Some)
}

/// Whether `conjunct` has one value for all rows that agree on `keys`.
fn removes_whole_groups(found: &Match<'_>, conjunct: ExprId, keys: &ColumnSet) -> bool {
    let (plan, own) = (found.plan(), found.columns_of(found.node(1)));
    let expr = plan.expr(conjunct);
    // 0 and -0 are one group, and only a comparison is sure to treat them alike.
    let is_plain = |column| {
        !plan.column(column).data_type().has_distinct_equals() || plan.column_against_literal(conjunct).is_some()
    };
    !expr.is_volatile()
        && expr.columns().iter().all(|column| !own.contains(column) || (keys.contains(column) && is_plain(column)))
}

/// A volatile definition would be drawn twice: once for the filter, and once for the result.
fn through_project(found: &Match<'_>) -> Offer {
    let (plan, project) = (found.plan(), found.operator::<Project>(1)?);
    push(found, |conjunct| {
        let mut definitions = plan.expr(conjunct).columns().iter().filter_map(|column| project.definition(column));
        let below = plan.substitute(conjunct, |column| project.definition(column))?;
        let is_small = plan.expr(below).size() <= LARGEST_COPIED.max(plan.expr(conjunct).size());
        (is_small && !definitions.any(|definition| plan.expr(definition).is_volatile())).then_some(below)
    })
}

/// Never through a global aggregate or an empty grouping set, which yield a row even if the filter leaves none.
fn through_aggregate(found: &Match<'_>) -> Offer {
    let plan = found.plan();
    match &found.operator::<Aggregate>(1)?.grouping {
        Grouping::Keys(keys) => {
            let keys = keys[..].into();
            push(found, |conjunct| removes_whole_groups(found, conjunct, &keys).then_some(conjunct))
        }
        // A key that a set leaves out is NULL there, whatever the input holds.
        Grouping::Sets(sets) if sets.sets.iter().all(|set| !set.is_empty()) => {
            let in_every_set = (0..sets.keys.len()).filter(|key| sets.sets.iter().all(|set| set.contains(key)));
            let keys = in_every_set.map(|key| sets.keys[key].0).collect();
            let source = |column| {
                sets.keys.iter().find(|(output, _)| *output == column).map(|&(_, input)| plan.reference(input))
            };
            push(found, |conjunct| {
                plan.substitute(conjunct, source).filter(|_| removes_whole_groups(found, conjunct, &keys))
            })
        }
        _ => Ok(None),
    }
}

/// Equal rows pass or fail together, so the filter can go into every input, even the subtracted ones.
fn through_set_operation(found: &Match<'_>) -> Offer {
    let (plan, operation) = (found.plan(), found.operator::<SetOperation>(1)?);
    let in_branch = |conjunct, position| {
        plan.substitute(conjunct, |column| operation.source(column, position).map(|source| plan.reference(source)))
    };
    let compares_rows = (operation.kind, operation.quantifier) != (SetKind::Union, Quantifier::All);
    let can_move = |conjunct: ExprId| {
        !plan.expr(conjunct).is_volatile()
            && (!compares_rows || removes_whole_groups(found, conjunct, found.columns_of(found.node(1))))
            && in_branch(conjunct, 0).is_some()
    };
    let rows = if operation.kind == SetKind::Union { Rows::Same } else { Rows::More(found.node(1)) };
    let mut pushdown = Pushdown::new(found);
    let mut moved = Conjuncts::new();
    for conjunct in plan.conjuncts(found.operator::<Filter>(0)?.predicate) {
        if can_move(conjunct) {
            moved.extend(pushdown.push(conjunct, conjunct, rows));
        } else {
            pushdown.keep(conjunct);
        }
    }
    if moved.is_empty() {
        return Ok(None);
    }
    let branch =
        |(position, &input)| filtered(plan, input, moved.iter().filter_map(|&conjunct| in_branch(conjunct, position)));
    let inputs = found.inputs(1).iter().enumerate().map(branch).collect::<crate::Result<Vec<_>>>()?;
    filtered(plan, found.over(1, &inputs)?, pushdown.kept).map(Some)
}
