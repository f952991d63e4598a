//! Groups of equivalent nodes.
//!
//! A group is a [`Group`] node, so the metadata query serves it. Its oldest member there is the node that it was
//! made for, as that was given, and so the estimates of the plan that came in are not computed again.

use hashbrown::HashMap;
use smallvec::SmallVec;
use vaterite_algebra::{Group, NodeId, with_stack};

use crate::{Context, Result};

pub(super) struct Memo<'a> {
    context: &'a Context<'a>,
    /// The members of each group that has not been merged away. Their inputs are such groups.
    members: HashMap<NodeId, Vec<NodeId>>,
    /// The group of each node that has been seen. For a group that was merged away, the one that took it in.
    group_of: HashMap<NodeId, NodeId>,
    /// For each group, the groups that were made over it and that the metadata query does not yet see it below.
    unaware_readers: HashMap<NodeId, Vec<NodeId>>,
    has_adopted: bool,
}

impl<'a> Memo<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            members: HashMap::new(),
            group_of: HashMap::new(),
            unaware_readers: HashMap::new(),
            has_adopted: false,
        }
    }

    /// The number of groups.
    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether the plan came with groups of its own.
    pub(super) fn has_adopted(&self) -> bool {
        self.has_adopted
    }

    pub(super) fn find(&self, mut node: NodeId) -> Option<NodeId> {
        while !self.members.contains_key(&node) {
            node = *self.group_of.get(&node)?;
        }
        Some(node)
    }

    pub(super) fn members(&self, group: NodeId) -> &[NodeId] {
        self.find(group).map_or(&[], |group| &self.members[&group])
    }

    /// The group of `node`, which is made if there is none.
    pub(super) fn insert(&mut self, node: NodeId) -> Result<NodeId> {
        if let Some(group) = self.find(node) {
            return Ok(group);
        }
        let plan = self.context.plan();
        if let Some(foreign) = plan.node(node).exact_operator::<Group>() {
            self.has_adopted = true;
            self.members.insert(node, Vec::new());
            foreign.members().into_iter().try_for_each(|member| self.add(node, member).map(drop))?;
            return self.insert(node);
        }
        let member = self.over_groups(node)?;
        let group = match self.find(member) {
            Some(group) => group,
            None => {
                let group = plan.add_group(node)?;
                for &input in plan.node(member).inputs().iter().filter(|_| member != node) {
                    self.unaware_readers.entry(input).or_default().push(group);
                }
                self.members.insert(group, vec![member]);
                self.group_of.insert(member, group);
                group
            }
        };
        self.group_of.insert(node, group);
        Ok(group)
    }

    pub(super) fn over_groups(&mut self, node: NodeId) -> Result<NodeId> {
        let plan = self.context.plan();
        let inputs = plan.node(node).inputs().iter().map(|&input| with_stack(|| self.insert(input)));
        Ok(plan.with_inputs(node, &inputs.collect::<Result<SmallVec<[NodeId; 2]>>>()?)?)
    }

    /// Records that `node` computes `group`, and says whether that was news.
    pub(super) fn add(&mut self, group: NodeId, node: NodeId) -> Result<bool> {
        let is_group = self.context.plan().node(node).exact_operator::<Group>().is_some();
        let member = if is_group { self.insert(node)? } else { self.over_groups(node)? };
        let group = self.insert(group)?;
        match self.find(member) {
            Some(other) if other == group => return Ok(false),
            Some(other) => self.merge(group, other)?,
            None => {
                self.members.entry(group).or_default().push(member);
                self.group_of.insert(member, group);
                self.tell_metadata(group, &[member])?;
            }
        }
        Ok(true)
    }

    /// Lets the facts of `new` members count for the group, and for all above it.
    fn tell_metadata(&mut self, group: NodeId, new: &[NodeId]) -> Result<()> {
        let mut pending = vec![(group, new.to_vec())];
        while let Some((group, mut new)) = pending.pop() {
            let heard = self.heard(group);
            new.retain(|member| !heard.contains(member));
            self.context.plan().set_members(group, [heard, new].concat())?;
            self.context.query().invalidate(group)?;
            let readers = self.unaware_readers.remove(&group).into_iter().flatten().filter_map(|it| self.find(it));
            pending.extend(readers.map(|reader| (reader, self.members(reader).to_vec())));
        }
        Ok(())
    }

    fn heard(&self, group: NodeId) -> Vec<NodeId> {
        self.context.plan().node(group).operator::<Group>().map(Group::members).unwrap_or_default()
    }

    /// Makes one of two groups, and then of any two whose members have become equal by that.
    fn merge(&mut self, a: NodeId, b: NodeId) -> Result<()> {
        let mut pending = vec![(a, b)];
        while let Some((a, b)) = pending.pop() {
            let (a, b) = (self.insert(a)?, self.insert(b)?);
            let (kept, gone) = (a.min(b), a.max(b));
            if kept == gone {
                continue;
            }
            let moved = self.members.remove(&gone).unwrap_or_default();
            self.members.entry(kept).or_default().extend(moved);
            self.group_of.insert(gone, kept);
            let readers = self.unaware_readers.remove(&gone).unwrap_or_default();
            self.unaware_readers.entry(kept).or_default().extend(readers);
            self.tell_metadata(kept, &self.heard(gone))?;
            self.context.plan().set_members(gone, vec![kept])?;
            self.context.query().invalidate(gone)?;
            self.redirect_readers(gone, &mut pending)?;
        }
        Ok(())
    }

    /// Rebuilds the members that read `gone`, and notes the pairs of groups that then share one.
    fn redirect_readers(&mut self, gone: NodeId, equal: &mut Vec<(NodeId, NodeId)>) -> Result<()> {
        let plan = self.context.plan();
        let reads_it = |member: &NodeId| plan.node(*member).inputs().contains(&gone);
        let mut readers: Vec<(NodeId, NodeId)> = (self.members.iter_mut())
            .flat_map(|(&group, members)| members.extract_if(.., |member| reads_it(member)).map(move |it| (group, it)))
            .collect();
        readers.sort_unstable();
        for (group, old) in readers {
            let member = self.over_groups(old)?;
            match self.find(member) {
                Some(other) => equal.push((group, other)),
                None => {
                    self.members.entry(group).or_default().push(member);
                    self.group_of.insert(member, group);
                }
            }
        }
        Ok(())
    }
}
