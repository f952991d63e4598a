//! Merges filters and moves them towards the scans.
//!
//! A volatile conjunct may only pass an operator that shows it the same rows, each once. No rule here
//! passes a limit, a hint or an unknown operator.

use vaterite_algebra::{
    Aggregate, ColumnSet, Exchange, ExprId, Filter, Grouping, HoldError, PassThrough, Plan, Project, Quantifier,
    RowEffect, SetKind, SetOperation, Sort, Window,
};

use super::Offer;
use super::pushdown::{Pushdown, Rows};
use crate::rewrite::{Conjuncts, filtered};
use crate::{Match, Rule};

/// A conjunct may grow to so many terms on its way down. The definitions that it takes in are then computed twice.
const LARGEST_COPIED: u32 = 200;
/// And to so many levels. Each step copies it, so a long chain of projections would take cubic time.
const DEEPEST_COPIED: usize = 24;

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::of("FilterRemove", |found, filter: &Filter| {
            Ok(found.plan().conjuncts(filter.predicate).next().is_none().then(|| found.input(0, 0)))
        }),
        Rule::of_pair("FilterMerge", |found, top: &Filter, below: &Filter| {
            filtered(found.plan(), found.input(1, 0), [below.predicate, top.predicate]).map(Some)
        }),
        Rule::of_pair("FilterProjectTranspose", through_project),
        Rule::of_pair("FilterAggregateTranspose", through_aggregate),
        // A filter on the partition's columns removes whole partitions, so no frame changes.
        Rule::of_pair("FilterWindowTranspose", |found, filter, window: &Window| {
            let partition = window.partition_by[..].into();
            push(found, filter, |conjunct| removes_whole_groups(found, conjunct, &partition).then_some(conjunct))
        }),
        Rule::of_pair("FilterSortTranspose", |found, filter, _: &Sort| push(found, filter, Some)),
        Rule::of_pair("FilterExchangeTranspose", |found, filter, _: &Exchange| push(found, filter, Some)),
        Rule::of_pair("FilterHoldErrorTranspose", |found, filter, _: &HoldError| push(found, filter, Some)),
        Rule::of_pair("FilterSetOperationTranspose", through_set_operation),
        Rule::of_pair("FilterPassThroughTranspose", through_own_class),
    ]
}

/// Moves below operand 1 each conjunct for which `below` has a spelling.
fn push(found: &Match<'_>, filter: &Filter, below: impl Fn(ExprId) -> Option<ExprId>) -> Offer {
    push_to(found, filter, Rows::Same, below)
}

fn push_to(found: &Match<'_>, filter: &Filter, rows: Rows, below: impl Fn(ExprId) -> Option<ExprId>) -> Offer {
    let plan = found.plan();
    let mut pushdown = Pushdown::new(found);
    let mut moved = Conjuncts::new();
    for conjunct in plan.conjuncts(filter.predicate) {
        match below(conjunct) {
            Some(respelled) => moved.extend(pushdown.push(conjunct, respelled, rows)),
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

fn levels(plan: &Plan, expr: ExprId) -> usize {
    1 + plan.expr(expr).args().iter().map(|&operand| levels(plan, operand)).max().unwrap_or(0)
}

/// A volatile definition would be drawn twice: once for the filter, and once for the result.
fn through_project(found: &Match<'_>, filter: &Filter, project: &Project) -> Offer {
    let plan = found.plan();
    push(found, filter, |conjunct| {
        let mut definitions = plan.expr(conjunct).columns().iter().filter_map(|column| project.definition(column));
        let below = plan.substitute(conjunct, |column| project.definition(column))?;
        let size = plan.expr(below).size();
        let is_small =
            size <= plan.expr(conjunct).size() || (size <= LARGEST_COPIED && levels(plan, below) <= DEEPEST_COPIED);
        (is_small && !definitions.any(|definition| plan.expr(definition).is_volatile())).then_some(below)
    })
}

/// Below an operator that drops rows, a conjunct would see more than it was written for.
fn through_own_class(found: &Match<'_>, filter: &Filter, own: &PassThrough) -> Offer {
    let plan = found.plan();
    let rows = match own.rows {
        RowEffect::Maps => Rows::Same,
        RowEffect::Filters | RowEffect::Expands => Rows::More(found.node(1)),
        _ => return Ok(None),
    };
    push_to(found, filter, rows, |conjunct| {
        let expr = plan.expr(conjunct);
        let is_passed = !own.adds.iter().any(|&added| expr.columns().contains(added));
        (is_passed && !expr.is_volatile()).then_some(conjunct)
    })
}

/// Never through a global aggregate or an empty grouping set, which yield a row even if the filter leaves none.
fn through_aggregate(found: &Match<'_>, filter: &Filter, aggregate: &Aggregate) -> Offer {
    let plan = found.plan();
    match &aggregate.grouping {
        Grouping::Keys(keys) => {
            let keys = keys[..].into();
            push(found, filter, |conjunct| removes_whole_groups(found, conjunct, &keys).then_some(conjunct))
        }
        // A key that a set leaves out is NULL there, whatever the input holds.
        Grouping::Sets(sets) if sets.sets.iter().all(|set| !set.is_empty()) => {
            let in_every_set = (0..sets.keys.len()).filter(|key| sets.sets.iter().all(|set| set.contains(key)));
            let keys = in_every_set.map(|key| sets.keys[key].0).collect();
            let source = |column| {
                sets.keys.iter().find(|(output, _)| *output == column).map(|&(_, input)| plan.reference(input))
            };
            push(found, filter, |conjunct| {
                plan.substitute(conjunct, source).filter(|_| removes_whole_groups(found, conjunct, &keys))
            })
        }
        _ => Ok(None),
    }
}

/// Equal rows pass or fail together, so the filter can go into every input, even the subtracted ones.
fn through_set_operation(found: &Match<'_>, filter: &Filter, operation: &SetOperation) -> Offer {
    let plan = found.plan();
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
    for conjunct in plan.conjuncts(filter.predicate) {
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
