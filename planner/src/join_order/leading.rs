//! The order that a hint asks for. The relations that it leaves out follow greedily.

use vaterite_algebra::{ColumnSet, Hint, Node, NodeId};

use super::greedy;
use super::joiner::{Joiner, Link, Part};
use super::relations::Partition;
use crate::cost::Rank;
use crate::effects::any_node;
use crate::{Error, Result};

struct Progress<'a> {
    joiner: &'a Joiner<'a>,
    sets: Partition,
    parts: Vec<Part>,
}

/// It is `None` unless two of the hint's relations meet in this tree of joins.
pub(super) fn order(joiner: &Joiner<'_>, hint: &Hint) -> Result<Option<NodeId>> {
    let plan = joiner.context.plan();
    let is_within = |relation: usize, columns: &ColumnSet| {
        any_node(plan, joiner.parts[relation].node, |_| true, |node: &Node| !node.column_set().is_disjoint(columns))
    };
    // A subquery may have become several relations, and a join that is not needed none.
    let mut left: Vec<usize> = (0..joiner.parts.len()).collect();
    let mut groups: Vec<(&str, Vec<usize>)> = Vec::new();
    for (name, columns) in &hint.leading {
        let members: Vec<usize> = left.extract_if(.., |&mut relation| is_within(relation, columns)).collect();
        groups.extend((!members.is_empty()).then_some((&**name, members)));
    }
    if groups.len() < 2 {
        return Ok(None);
    }
    let mut progress = Progress { joiner, sets: Partition::new(joiner.parts.len()), parts: joiner.parts.clone() };
    let first = groups[0].1[0];
    for (name, mut members) in groups {
        let own = members.remove(0);
        while !members.is_empty() {
            let linked = members.iter().position(|&other| progress.link(own, other).is_some());
            progress.join(own, members.remove(linked.unwrap_or(0)), name)?;
        }
        if own != first {
            progress.join(first, own, name)?;
        }
    }
    greedy::finish(joiner, progress.sets, progress.parts).map(Some)
}

impl Progress<'_> {
    fn link(&self, one: usize, other: usize) -> Option<Link> {
        self.joiner.link([one, other].map(|set| &self.parts[set].shape))
    }

    fn join(&mut self, kept: usize, gone: usize, name: &str) -> Result<()> {
        let parts = [kept, gone].map(|set| &self.parts[set]);
        let are_inner = parts.iter().all(|part| part.shape.pending_join.is_none());
        let link = self.link(kept, gone).or(are_inner.then_some(Link::CROSS));
        let link = link.ok_or_else(|| Error::Leading(name.to_owned()))?;
        self.parts[kept] = self.joiner.join(parts, link, Rank::default())?;
        self.sets.merge(kept, gone);
        Ok(())
    }
}
