//! Merges and removes projections.

use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, ExprId, Plan, Project, with_stack};

use super::{LARGEST_INLINED, Offer};
use crate::{Match, Rule};

/// A larger expression is not made part of another.
const LARGEST_GROWN: u32 = 32;

pub(crate) fn rules() -> Vec<Rule> {
    vec![
        Rule::of("ProjectRemove", |found, _: &Project| {
            Ok(Some(found.input(0, 0)).filter(|&input| found.columns_of(input) == found.columns_of(found.node(0))))
        }),
        Rule::of_pair("ProjectMerge", merge),
    ]
}

fn count_uses(plan: &Plan, expr: ExprId, uses: &mut HashMap<ColumnId, usize>) {
    let expr = plan.expr(expr);
    if let Some(column) = expr.as_column() {
        *uses.entry(column).or_default() += 1;
    }
    expr.args().iter().for_each(|&arg| with_stack(|| count_uses(plan, arg, uses)));
}

/// Not if a definition would then be evaluated twice: that costs time, and a volatile one would give two values.
fn merge(found: &Match<'_>, top: &Project, bottom: &Project) -> Offer {
    let plan = found.plan();
    let definition_of =
        |column| top.definition(column).or_else(|| bottom.definition(column).map(|_| plan.reference(column)));
    let outputs: Vec<_> = top.columns().iter().filter_map(|&column| Some((column, definition_of(column)?))).collect();

    let is_costly = |&&(_, definition): &&(ColumnId, ExprId)| {
        plan.expr(definition).size() > 1 || plan.expr(definition).is_volatile()
    };
    if bottom.computed().iter().any(|computed| is_costly(&computed)) {
        if outputs.iter().any(|&(_, expr)| plan.expr(expr).size() > LARGEST_INLINED) {
            return Ok(None);
        }
        // Each level of a deep expression costs DataFusion more than the one before.
        let is_large = |column| bottom.definition(column).is_some_and(|it| plan.expr(it).size() > LARGEST_GROWN);
        if outputs.iter().any(|&(_, it)| plan.expr(it).size() > 1 && plan.expr(it).columns().iter().any(is_large)) {
            return Ok(None);
        }
        let mut uses = HashMap::new();
        outputs.iter().for_each(|&(_, expr)| count_uses(plan, expr, &mut uses));
        if bottom.computed().iter().filter(is_costly).any(|(column, _)| uses.get(column) > Some(&1)) {
            return Ok(None);
        }
    }
    // Processing time is an attribute only as a column.
    let is_clock = |column| bottom.definition(column).is_some_and(|it| plan.is_processing_time(it));
    if outputs
        .iter()
        .any(|&(_, it)| plan.expr(it).as_column().is_none() && plan.expr(it).columns().iter().any(is_clock))
    {
        return Ok(None);
    }
    let inlined = outputs
        .into_iter()
        .map(|(column, expr)| Some((column, plan.substitute(expr, |read| bottom.definition(read))?)));
    let Some(computed) = inlined.collect::<Option<Vec<_>>>() else { return Ok(None) };
    // The top may define anew a column that the bottom had dropped, as when a join's side turned out to be empty.
    if computed.iter().any(|&(column, _)| found.columns_of(found.input(1, 0)).contains(column)) {
        return Ok(None);
    }
    Ok(Some(plan.add(Project::new(top.columns().to_vec(), computed), found.inputs(1))?))
}
