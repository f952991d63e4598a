//! The query's own copy of the host's nodes, which is all that generated code reads.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;
use vaterite_algebra::{ClassId, NodeId, PlanId};
use vaterite_jit::{Machine, MemoTableId, NodeData, SlotIndex};

use super::Hosted;
use crate::kinds::links;
use crate::{ErrorKind, Host, Query, Result};

/// What is known of a class, so that the registry's lock is taken once for it.
struct Class {
    fields: Arc<[Arc<str>]>,
    is_group: bool,
}

/// Indexes derived from the nodes in the machine.
#[derive(Default)]
pub(super) struct Graph {
    /// That of the host whose nodes are loaded, if they stay as they are.
    pub(super) identity: Option<PlanId>,
    classes: Vec<Option<Class>>,
    /// The readers of each node, among the first `linked` that were loaded. Only groups and invalidation need them.
    parents: HashMap<u32, SmallVec<[u32; 4]>>,
    linked: usize,
    /// The slots of each node beyond its own, as of the last invalidation.
    pub(super) extra_slots: HashMap<u32, Vec<(MemoTableId, SlotIndex)>>,
    /// The members that answer for each group that has been asked about.
    pub(super) representatives: HashMap<u32, Arc<[u32]>>,
}

impl Graph {
    /// Keeps the loaded nodes only if they are those of the host with this `identity`.
    #[inline]
    pub(super) fn switch_to<H: Host>(&mut self, identity: Option<PlanId>, machine: &mut Machine<Hosted<H>>) {
        if identity.is_none() || identity != self.identity {
            machine.unload_all();
            self.parents.clear();
            self.representatives.clear();
            self.linked = 0;
            self.identity = identity;
        }
    }

    fn class(&mut self, class: ClassId) -> &Class {
        if self.classes.len() <= class.index() {
            self.classes.resize_with(class.index() + 1, || None);
        }
        self.classes[class.index()]
            .get_or_insert_with(|| Class { fields: class.fields(), is_group: class.is_a(ClassId::GROUP) })
    }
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
        self.link(node);

        let stale = self.ancestry(node);
        let graph = &mut *self.memo.state.graph.borrow_mut();
        for (node, table, slot) in self.memo.state.new_slots.borrow_mut().drain(..) {
            graph.extra_slots.entry(node).or_default().push((table, slot));
        }
        for node in stale {
            graph.representatives.remove(&node);
            let own = self.memo.chain.dispatchers.iter().map(|it| (it.table.id, it.kind.keying.own_slot(node)));
            let extra = graph.extra_slots.get(&node).into_iter().flatten().copied();
            own.chain(extra).for_each(|(table, slot)| self.memo.state.machine.forget(table, slot));
        }
        loaded.map(drop)
    }

    /// Copies a node from the host, and gives its class.
    #[inline(never)]
    pub(super) fn load(&self, node: u32) -> Result<u32> {
        let id = NodeId::new(node);
        if id.index() >= self.plan.node_count() {
            return Err(ErrorKind::UnknownNode(id).into());
        }
        let class = self.plan.class(id);
        let mut inputs = SmallVec::<[u32; 4]>::new();
        self.plan.inputs(id).into_iter().for_each(|input| inputs.push(input.get()));
        let graph = &mut *self.memo.state.graph.borrow_mut();
        let known = graph.class(class);
        let mut fields = SmallVec::<[f64; 4]>::new();
        known.fields.iter().for_each(|name| fields.push(self.plan.field(id, name).unwrap_or(f64::NAN)));
        // A group may gain members before the next query.
        if known.is_group {
            graph.identity = None;
        }
        let links = links::of(self, id);
        let data = NodeData { class: class.index() as u32, inputs: &inputs, fields: &fields, links: &links };
        self.machine().set_node(node, data).map_err(crate::Error::limit)?;
        Ok(data.class)
    }

    pub(super) fn inputs_of(&self, node: u32) -> impl Iterator<Item = u32> {
        (0..self.machine().input_count(node)).map(move |position| self.machine().input(node, position))
    }

    /// Applies `change` to the list of parents of each of the node's inputs.
    fn relink(&self, node: u32, change: impl Fn(&mut SmallVec<[u32; 4]>)) {
        let parents = &mut self.memo.state.graph.borrow_mut().parents;
        self.inputs_of(node).for_each(|input| change(parents.entry(input).or_default()));
    }

    /// Makes `node` a parent of its inputs, and loads those. A wrong id is an error only once it is asked about.
    fn link(&self, node: u32) {
        self.relink(node, |parents| parents.push(node));
        self.inputs_of(node).filter(|&input| self.machine().class(input).is_none()).for_each(|it| _ = self.load(it));
    }

    /// Links every loaded node, and so all that they reach.
    fn link_parents(&self) {
        let mut linked = self.memo.state.graph.borrow().linked;
        while let Some(node) = self.machine().loaded_node(linked) {
            self.link(node);
            linked += 1;
        }
        self.memo.state.graph.borrow_mut().linked = linked;
    }

    /// The node, and every loaded node that reaches it through inputs.
    pub(super) fn ancestry(&self, node: u32) -> HashSet<u32> {
        self.link_parents();
        let graph = self.memo.state.graph.borrow();
        let mut found: HashSet<_> = HashSet::from([node]);
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            pending.extend(graph.parents.get(&node).into_iter().flatten().filter(|&&parent| found.insert(parent)));
        }
        found
    }
}
