//! Makes one aggregate of several without keys that read one table through different filters, so that it can be shared.
//!
//! The one reads the rows that any of them keeps, and each call gets the filter of its own aggregate.

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, DataType, Expr, ExprId, Filter, Grouping, NodeId, Plan, Project, Scan,
};

use super::candidates::cuttable_children;
use super::shapes::TableIdentity;
use crate::Result;
use crate::rewrite::{extended, filtered, rewrite_top_down};

/// An aggregate whose projections add up to a larger expression is left alone.
const LARGEST_INLINED: u32 = 256;

/// An aggregate, in terms of the columns of its scan.
struct Member<'p> {
    node: NodeId,
    scan: &'p Scan,
    predicate: ExprId,
    calls: Vec<(ColumnId, AggregateCall)>,
}

/// Aggregates whose filters all test one column. Their OR can then still skip parts of the table.
struct Family<'p> {
    members: Vec<Member<'p>>,
    /// The positions in the table of such columns.
    tested: Vec<usize>,
}

fn expressions(calls: &mut [(ColumnId, AggregateCall)]) -> impl Iterator<Item = &mut ExprId> {
    calls.iter_mut().flat_map(|(_, call)| call.args.iter_mut().chain(&mut call.filter))
}

impl<'p> Member<'p> {
    fn of(plan: &'p Plan, id: NodeId) -> Option<Self> {
        let mut node = plan.node(id);
        let aggregate = node.exact_operator::<Aggregate>().filter(|it| it.grouping == Grouping::Global)?;
        let is_ordered = aggregate.calls.iter().any(|(_, call)| !call.order_by.is_empty());
        if is_ordered || node.is_volatile() || !node.outer_columns().is_empty() {
            return None;
        }
        let (mut calls, mut predicate) = (aggregate.calls.clone(), plan.literal(true));
        loop {
            node = plan.node(*node.inputs().first()?);
            if let Some(scan) = node.exact_operator::<Scan>() {
                // They may come to be evaluated on the rows of the others.
                let is_plain = |expr: &Expr| !expr.may_fail() && !expr.has_subquery();
                let is_safe = expressions(&mut calls).chain([&mut predicate]).all(|expr| is_plain(plan.expr(*expr)));
                return is_safe.then_some(Self { node: id, scan, predicate, calls });
            } else if let Some(filter) = node.exact_operator::<Filter>() {
                predicate = plan.and([filter.predicate, predicate]);
            } else {
                let project = node.exact_operator::<Project>()?;
                for expr in expressions(&mut calls).chain([&mut predicate]) {
                    let most_terms = plan.expr(*expr).size().max(LARGEST_INLINED);
                    *expr = plan.substitute(*expr, |column| project.definition(column))?;
                    if plan.expr(*expr).size() > most_terms {
                        return None;
                    }
                }
            }
        }
    }

    fn tested(&self, plan: &Plan) -> Vec<usize> {
        plan.expr(self.predicate).columns().iter().filter_map(|column| self.scan.position(column)).collect()
    }
}

fn families(plan: &Plan, root: NodeId) -> Vec<Family<'_>> {
    let (mut families, mut seen, mut pending) = (Vec::<Family<'_>>::new(), HashSet::new(), vec![root]);
    while let Some(id) = pending.pop() {
        let Some(member) = Member::of(plan, id) else {
            pending.extend(cuttable_children(plan, id).into_iter().rev().filter(|&child| seen.insert(child)));
            continue;
        };
        let tested = member.tested(plan);
        let fits = |family: &&mut Family<'_>| {
            TableIdentity::of(family.members[0].scan) == TableIdentity::of(member.scan)
                && family.tested.iter().any(|position| tested.contains(position))
        };
        match families.iter_mut().find(fits) {
            Some(family) => {
                family.tested.retain(|position| tested.contains(position));
                family.members.push(member);
            }
            None => families.push(Family { members: vec![member], tested }),
        }
    }
    families.retain(|family| family.members.len() > 1);
    families
}

/// The aggregate for all `members`. What reads it in the place of each goes to `readers`.
fn merge(plan: &Plan, mut members: Vec<Member<'_>>, readers: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
    let scan = Scan::all(plan, &members[0].scan.table);
    let (mut masks, mut calls, mut renamings) = (Vec::<(ColumnId, ExprId)>::new(), Vec::new(), Vec::new());
    for member in &mut members {
        let common = |column| Some(plan.reference(scan.column_at(member.scan.position(column)?)?));
        for expr in expressions(&mut member.calls).chain([&mut member.predicate]) {
            *expr = plan.replace(*expr, &mut |part| plan.expr(part).as_column().and_then(common));
        }
        let mask = masks.iter().find(|mask| mask.1 == member.predicate).map(|mask| mask.0).unwrap_or_else(|| {
            masks.push((plan.new_column("kept", DataType::Boolean), member.predicate));
            masks[masks.len() - 1].0
        });
        let mut renaming = Vec::with_capacity(member.calls.len());
        for (output, mut call) in std::mem::take(&mut member.calls) {
            call.filter = Some(plan.and([plan.reference(mask)].into_iter().chain(call.filter)));
            let result = plan.new_column_like(output);
            calls.push((result, call));
            renaming.push((output, plan.reference(result)));
        }
        renamings.push(renaming);
    }
    let rows = filtered(plan, plan.add(scan, &[])?, [plan.or(masks.iter().map(|&(_, predicate)| predicate))])?;
    let merged = plan.add(Aggregate::new(Grouping::Global, calls), &[extended(plan, rows, masks)?])?;
    for (Member { node, .. }, renaming) in members.into_iter().zip(renamings) {
        readers.insert(node, plan.add(Project::new(plan.node(node).columns().to_vec(), renaming), &[merged])?);
    }
    Ok(merged)
}

/// The plan with such aggregates, and those, unless it has none to merge.
pub(super) fn with_merged_aggregates(plan: &Plan, root: NodeId) -> Result<Option<(NodeId, Vec<NodeId>)>> {
    let mut readers = HashMap::new();
    let merged = families(plan, root).into_iter().map(|family| merge(plan, family.members, &mut readers));
    let merged = merged.collect::<Result<Vec<_>>>()?;
    if merged.is_empty() {
        return Ok(None);
    }
    Ok(Some((rewrite_top_down(plan, root, &mut |id| Ok(readers.get(&id).copied()))?, merged)))
}
