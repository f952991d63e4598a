//! Removes a join that changes no row and adds no column that is needed.

use vaterite_algebra::{
    ColumnId, ColumnSet, Comparison, Enforcement, EquiKey, Join, JoinKind, NodeId, Plan, Project, Scan, Side, Test,
};
use vaterite_metadata::{ColumnOrigins, Derivation, NotNull};

use super::Offer;
use crate::rewrite::{extended, filtered, is_lateral};
use crate::{Match, Result};

/// What `project` needs of its input.
fn needed(plan: &Plan, project: &Project) -> ColumnSet {
    let computed_from = project.computed().iter().flat_map(|&(_, definition)| plan.expr(definition).columns());
    project.columns().iter().copied().chain(computed_from).collect()
}

/// Each preserved row comes out exactly once if it has at most one match. A mark join never repeats a row.
pub(super) fn outer_by_key(found: &Match<'_>, project: &Project, join: &Join) -> Offer {
    let (inputs, needed) = (found.sides(1), needed(found.plan(), project));
    let unused = match join.kind {
        JoinKind::Mark(mark) if !needed.contains(mark) => return found.over(0, &inputs[..1]).map(Some),
        JoinKind::Left => Side::Right,
        JoinKind::Right if !is_lateral(found.plan(), inputs) => Side::Left,
        _ => return Ok(None),
    };
    let is_needless = needed.is_disjoint(found.columns_of(inputs[unused.index()]))
        && found.query().matches_at_most_one(join, inputs, unused)?;
    is_needless.then(|| found.over(0, &[inputs[unused.other().index()]])).transpose()
}

/// The parent's key may still be needed: it equals the foreign key.
pub(super) fn inner_by_foreign_key(found: &Match<'_>, project: &Project, join: &Join) -> Offer {
    let (plan, inputs) = (found.plan(), found.sides(1));
    if join.kind != JoinKind::Inner {
        return Ok(None);
    }
    for parent in [Side::Right, Side::Left] {
        let Some(pairs) = foreign_key(found, join, inputs, parent)? else { continue };
        let wanted = needed(plan, project).intersection(found.columns_of(inputs[parent.index()]));
        let copies: Option<Vec<_>> = wanted
            .iter()
            .map(|key| pairs.iter().find(|pair| pair.1 == key).map(|pair| (key, plan.reference(pair.0))))
            .collect();
        if let Some(copies) = copies {
            let child = with_partner(found, inputs[parent.other().index()], &pairs)?;
            return found.over(0, &[extended(plan, child, copies)?]).map(Some);
        }
    }
    Ok(None)
}

pub(super) fn semi_by_foreign_key(found: &Match<'_>, join: &Join) -> Offer {
    let inputs = found.sides(0);
    if join.kind != JoinKind::Semi {
        return Ok(None);
    }
    foreign_key(found, join, inputs, Side::Right)?.map(|pairs| with_partner(found, inputs[0], &pairs)).transpose()
}

/// A foreign key promises a partner only to the rows without a NULL in it.
fn with_partner(found: &Match<'_>, child: NodeId, pairs: &[(ColumnId, ColumnId)]) -> Result<NodeId> {
    let (plan, not_null) = (found.plan(), found.query().get(NotNull, child)?);
    let nullable = pairs.iter().filter(|pair| !not_null.contains(pair.0));
    filtered(plan, child, nullable.map(|pair| plan.is(Test::NotNull, plan.reference(pair.0))))
}

/// The scan, if `node` has every row of a table.
fn whole_table(plan: &Plan, node: NodeId) -> Option<&Scan> {
    let node = plan.node(node);
    match node.exact_operator::<Project>() {
        Some(project) if project.computed().is_empty() => plan.node(node.inputs()[0]).exact_operator(),
        _ => node.exact_operator(),
    }
}

/// The pairs of child and parent columns, if the condition is exactly an enforced foreign key to the whole of `parent`.
fn foreign_key(
    found: &Match<'_>,
    join: &Join,
    inputs: [NodeId; 2],
    parent: Side,
) -> Result<Option<Vec<(ColumnId, ColumnId)>>> {
    let (plan, query) = (found.plan(), found.query());
    let Some(parent_scan) = whole_table(plan, inputs[parent.index()]).filter(|scan| !scan.table.keys.is_empty()) else {
        return Ok(None);
    };
    let pair = |conjunct| {
        let key = EquiKey::of(plan, conjunct, found.columns_of(inputs[0]), found.columns_of(inputs[1]))?;
        let [child, parent] = [parent.other(), parent].map(|side| plan.expr(key.operand(side)));
        child
            .as_column()
            .zip(parent.as_column())
            .filter(|_| key.comparison == Comparison::Eq && child.data_type() == parent.data_type())
    };
    let Some(pairs) = plan.conjuncts(join.condition).map(pair).collect::<Option<Vec<_>>>() else { return Ok(None) };

    let (mut child_scan, mut positions) = (None, Vec::new());
    for &(child, key) in &pairs {
        let origins = query.ask(ColumnOrigins, inputs[parent.other().index()], child)?;
        let Some(&[origin]) = origins.as_deref() else { return Ok(None) };
        // All columns must come from one row of one occurrence of the child's table.
        if origin.derivation != Derivation::Copied || *child_scan.get_or_insert(origin.scan) != origin.scan {
            return Ok(None);
        }
        positions.push(
            plan.node(origin.scan)
                .operator::<Scan>()
                .and_then(|scan| scan.position(origin.column))
                .zip(parent_scan.position(key)),
        );
    }
    let Some(child_table) = child_scan.and_then(|scan| plan.node(scan).operator::<Scan>()).map(|scan| &scan.table)
    else {
        return Ok(None);
    };
    let is_declared = child_table.foreign_keys.iter().any(|key| {
        let declared: Vec<_> = key.columns.iter().copied().zip(key.parent_columns.iter().copied()).map(Some).collect();
        (key.enforcement, &key.parent) == (Enforcement::Enforced, &parent_scan.table.name)
            && declared.iter().all(|pair| positions.contains(pair))
            && positions.iter().all(|pair| declared.contains(pair))
    });
    Ok((is_declared && query.matches_at_most_one(join, inputs, parent)?).then_some(pairs))
}
