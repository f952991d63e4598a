//! Copies an e-graph into a plan. Each e-class becomes a group, and each of its e-nodes a member.

use std::collections::HashMap;

use egg::{EGraph, Id, Language, Symbol};
use vaterite_metadata::algebra::{ColumnId, Join, JoinKind, NodeId, Plan, Result};

use crate::Relation;

/// The query: a scan of each table, and the pairs of columns that it equates.
pub struct Joins {
    pub scans: HashMap<Symbol, NodeId>,
    pub keys: Vec<[ColumnId; 2]>,
}

/// The group of each e-class.
pub fn groups(egraph: &EGraph<Relation, ()>, joins: &Joins, plan: &Plan) -> Result<HashMap<Id, NodeId>> {
    let mut groups = HashMap::new();
    // A group starts from one member whose inputs have groups. So cycles wait until all are there.
    while let Some((class, first)) = egraph.classes().filter(|it| !groups.contains_key(&it.id)).find_map(|class| {
        let is_ready = |node: &&Relation| node.all(|input| groups.contains_key(&input));
        Some((class.id, class.iter().find(is_ready)?))
    }) {
        groups.insert(class, plan.add_group(member(first, &groups, joins, plan)?)?);
    }
    for class in egraph.classes() {
        let members = class.iter().map(|node| member(node, &groups, joins, plan));
        plan.set_members(groups[&class.id], members.collect::<Result<_>>()?)?;
    }
    Ok(groups)
}

fn member(node: &Relation, groups: &HashMap<Id, NodeId>, joins: &Joins, plan: &Plan) -> Result<NodeId> {
    match node {
        Relation::Table(name) => Ok(joins.scans[name]),
        Relation::Join(inputs) => {
            let inputs = inputs.map(|class| groups[&class]);
            let has_one_of = |input: &NodeId, key: &[ColumnId; 2]| {
                key.iter().any(|&column| plan.node(*input).column_set().contains(column))
            };
            let between = joins.keys.iter().filter(|key| inputs.iter().all(|input| has_one_of(input, key)));
            let condition = plan.and(between.map(|&[one, other]| plan.columns_equal(one, other)));
            plan.add(Join::new(JoinKind::Inner, condition), &inputs)
        }
    }
}
