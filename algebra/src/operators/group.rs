use std::hash::{Hash, Hasher};

use parking_lot::RwLock;

use crate::{Error, NodeId, Operator, Plan, Result};

/// Stands for a set of equivalent nodes, as in a Volcano memo. Make one with [`Plan::add_group`].
///
/// Its members are the one thing in a plan that can change, and the one way to make a cycle.
#[derive(Debug)]
pub struct Group {
    members: RwLock<Vec<NodeId>>,
}

impl Group {
    pub(super) fn of(first: NodeId) -> Self {
        Self { members: RwLock::new(vec![first]) }
    }

    /// The members, the oldest first.
    pub fn members(&self) -> Vec<NodeId> {
        self.members.read().clone()
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Group {}

impl Hash for Group {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Operator for Group {
    const NAME: &'static str = "Group";
    child_of_any_node!();

    fn describe(&self, _: &Plan) -> String {
        format!("of {:?}", self.members().iter().map(|member| member.get()).collect::<Vec<_>>())
    }
}

/// Stands for a [`Ref`](crate::Ref) while its reader is optimized. Make one with [`Plan::add_cut`].
///
/// It is a group with that one member. So rules see a leaf, while every kind of metadata sees the block behind it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Cut {
    group: Group,
    member: NodeId,
}

impl Cut {
    /// The node that it stands for.
    pub fn member(&self) -> NodeId {
        self.member
    }
}

impl Operator for Cut {
    const NAME: &'static str = "Cut";
    type Parent = Group;

    fn parent(&self) -> &Group {
        &self.group
    }
}

impl Plan {
    /// A new leaf that stands for `member`.
    pub fn add_cut(&self, member: NodeId) -> Result<NodeId> {
        Ok(self.add_stand_in(Cut { group: Group::of(member), member }, self.try_node(member)?))
    }

    /// A new group with the one member `first`.
    pub fn add_group(&self, first: NodeId) -> Result<NodeId> {
        Ok(self.add_stand_in(Group::of(first), self.try_node(first)?))
    }

    /// Replaces the members of `group`, the oldest first. Each must have the group's columns.
    ///
    /// Every metadata query that is in use on this plan must then be told to invalidate the group.
    pub fn set_members(&self, group: NodeId, members: Vec<NodeId>) -> Result<()> {
        let invalid = |reason| Error::InvalidNode { class: Group::NAME.to_owned(), reason };
        let node = self.try_node(group)?;
        let operator = node.exact_operator::<Group>().ok_or_else(|| invalid(format!("node {group} is no group")))?;
        if members.is_empty() {
            return Err(invalid("it needs a member".into()));
        }
        for &member in &members {
            if self.try_node(member)?.column_set() != node.column_set() {
                return Err(invalid(format!("node {member} has other columns than the group")));
            }
        }
        *operator.members.write() = members;
        Ok(())
    }
}
