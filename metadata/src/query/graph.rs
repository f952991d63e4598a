//! The query's own copy of the host's nodes, which is all that generated code reads.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;
use vaterite_algebra::NodeId;
use vaterite_jit::{MemoTableId, SlotIndex};

use crate::{ErrorKind, Host, Query, Result};

/// Indexes derived from the nodes in the machine.
#[derive(Default)]
pub(super) struct Graph {
    /// The names of each class's fields, so that the registry's lock is taken once for a class.
    fields: HashMap<u32, Arc<[Arc<str>]>>,
    /// The readers of each node, among the first `linked` nodes. Only groups and invalidation need them.
    parents: HashMap<u32, SmallVec<[u32; 4]>>,
    linked: u32,
    /// The slots of each node beyond its own, as of the last invalidation.
    pub(super) extra_slots: HashMap<u32, Vec<(MemoTableId, SlotIndex)>>,
    /// The members that answer for each group that has been asked about.
    pub(super) representatives: HashMap<u32, Arc<[u32]>>,
}

impl<H: Host> Query<'_, H> {
    /// Reads `node` from the plan again, and forgets all answers about it and about its ancestors.
    ///
    /// Call it after a node has changed, as when a group gains a member. An ancestor is a node that
    /// reaches it through inputs; a handler that reads any other node must have its own invalidated.
    ///
    /// It fails if it is called from a handler.
    pub fn invalidate(&self, node: NodeId) -> Result<()> {
        if self.is_answering() {
            return Err(ErrorKind::InvalidatedInHandler(node).into());
        }
        if node.index() >= self.plan.node_count() {
            return Err(ErrorKind::UnknownNode(node).into());
        }
        let node = node.get();
        if self.machine().class(node).is_none() {
            return Ok(());
        }
        self.link_parents();
        self.relink(node, |parents| parents.retain(|parent| *parent != node));
        let loaded = self.load(node);
        self.relink(node, |parents| parents.push(node));

        let stale = self.ancestry(node);
        let graph = &mut *self.memo.graph.borrow_mut();
        for (node, table, slot) in self.memo.new_slots.borrow_mut().drain(..) {
            graph.extra_slots.entry(node).or_default().push((table, slot));
        }
        for node in stale {
            graph.representatives.remove(&node);
            let own = self.memo.chain.dispatchers.iter().map(|it| (it.table.id, it.kind.keying.own_slot(node)));
            let extra = graph.extra_slots.get(&node).into_iter().flatten().copied();
            own.chain(extra).for_each(|(table, slot)| self.memo.machine.forget(table, slot));
        }
        loaded
    }

    /// Copies the nodes that the host has added, and gives the class of `node`.
    #[cold]
    pub(super) fn load_up_to(&self, node: u32) -> Result<u32> {
        self.load_new()?;
        self.machine().class(node).ok_or_else(|| ErrorKind::UnknownNode(NodeId::new(node)).into())
    }

    pub(super) fn load_new(&self) -> Result<()> {
        let count = u32::try_from(self.plan.node_count()).unwrap_or(u32::MAX);
        (self.machine().node_count() as u32..count).try_for_each(|node| self.load(node))
    }

    fn load(&self, node: u32) -> Result<()> {
        let id = NodeId::new(node);
        let class = self.plan.class(id);
        let inputs: SmallVec<[u32; 4]> = self.plan.inputs(id).into_iter().map(NodeId::get).collect();
        let fields: SmallVec<[f64; 4]> = {
            let mut graph = self.memo.graph.borrow_mut();
            let names = graph.fields.entry(class.index() as u32).or_insert_with(|| class.fields());
            names.iter().map(|name| self.plan.field(id, name).unwrap_or(f64::NAN)).collect()
        };
        self.machine().set_node(node, class.index() as u32, &inputs, &fields).map_err(crate::Error::limit)
    }

    pub(super) fn inputs_of(&self, node: u32) -> impl Iterator<Item = u32> {
        (0..self.machine().input_count(node)).map(move |position| self.machine().input(node, position))
    }

    /// Applies `change` to the list of parents of each of the node's inputs.
    fn relink(&self, node: u32, change: impl Fn(&mut SmallVec<[u32; 4]>)) {
        let parents = &mut self.memo.graph.borrow_mut().parents;
        self.inputs_of(node).for_each(|input| change(parents.entry(input).or_default()));
    }

    fn link_parents(&self) {
        let count = self.machine().node_count() as u32;
        let linked = std::mem::replace(&mut self.memo.graph.borrow_mut().linked, count);
        (linked..count).for_each(|node| self.relink(node, |parents| parents.push(node)));
    }

    /// The node, and every loaded node that reaches it through inputs.
    pub(super) fn ancestry(&self, node: u32) -> HashSet<u32> {
        self.link_parents();
        let graph = self.memo.graph.borrow();
        let mut found: HashSet<_> = HashSet::from([node]);
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            pending.extend(graph.parents.get(&node).into_iter().flatten().filter(|&&parent| found.insert(parent)));
        }
        found
    }
}
