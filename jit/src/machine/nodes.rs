//! The graph within a machine.

use super::{Machine, Question};
use crate::array::Zeroable;
use crate::{Error, Runtime};

/// The most numeric fields that a node can have.
pub const MAX_FIELDS: usize = 32;
/// The most [links](NodeData::links) that a node can have.
pub const MAX_LINKS: usize = 4;
/// Stands for an input that a node does not have.
pub const NO_NODE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct RawNode {
    /// One more than its class, or 0 if it is not loaded.
    pub(crate) class: u32,
    /// The first two inputs again, to save a load.
    pub(crate) leading_inputs: [u32; 2],
    pub(crate) inputs_start: u32,
    pub(crate) input_count: u32,
    pub(crate) fields_start: u32,
    field_count: u32,
    /// Each link is a node and an argument. They follow its inputs.
    pub(crate) link_count: u32,
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for RawNode {}

/// What generated code can read of a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeData<'a> {
    /// The number of its class.
    pub class: u32,
    /// Its inputs.
    pub inputs: &'a [u32],
    /// Its numeric fields. Those past [`MAX_FIELDS`] are dropped.
    pub fields: &'a [f64],
    /// The questions that [`Operand::Linked`](crate::Operand::Linked) asks. Those past [`MAX_LINKS`] are dropped.
    pub links: &'a [Question],
}

impl<R: Runtime> Machine<R> {
    /// The node that was loaded after `position` others.
    pub fn loaded_node(&self, position: usize) -> Option<u32> {
        self.loaded.borrow().get(position).copied()
    }

    /// Loads a node, or describes a loaded one anew.
    pub fn set_node(&self, node: u32, data: NodeData<'_>) -> Result<(), Error> {
        let NodeData { class, inputs, fields, links } = data;
        let links = &links[..links.len().min(MAX_LINKS)];
        let length = inputs.len() + 2 * links.len();
        let fields = &fields[..fields.len().min(MAX_FIELDS)];
        let index = node as usize;
        // Arrays grow to powers of two, and twice the number of a node must still be a slot.
        let fits = |len: usize| len < 1 << 30;
        if !fits(index) || !fits(self.inputs_used.get() + length) || !fits(self.fields_used.get()) {
            return Err(Error::Malformed("the graph is too large"));
        }

        let mut raw = self.nodes.get(index).unwrap_or_default();
        if raw.class == 0 {
            self.loaded.borrow_mut().push(node);
        }
        if length > (raw.input_count + 2 * raw.link_count) as usize {
            raw.inputs_start = self.inputs_used.replace(self.inputs_used.get() + length) as u32;
        }
        self.inputs.grow(raw.inputs_start as usize + inputs.len() + 2 * MAX_LINKS);
        if fields.len() > raw.field_count as usize {
            raw.fields_start = self.fields_used.replace(self.fields_used.get() + fields.len()) as u32;
        }
        self.fields.grow(raw.fields_start as usize + MAX_FIELDS);
        let numbers = inputs.iter().copied().chain(links.iter().flat_map(|link| [link.node, link.argument]));
        (raw.inputs_start as usize..).zip(numbers).for_each(|(at, number)| self.inputs.set(at, number));
        (raw.fields_start as usize..).zip(fields).for_each(|(at, &field)| self.fields.set(at, field));
        raw.class = class.saturating_add(1);
        raw.leading_inputs = [0, 1].map(|position| inputs.get(position).copied().unwrap_or(NO_NODE));
        raw.input_count = inputs.len() as u32;
        raw.field_count = fields.len() as u32;
        raw.link_count = links.len() as u32;

        if index >= self.nodes.len() {
            self.nodes.grow(index + 1);
            self.tables.iter().for_each(|table| table.cover(self.nodes.len()));
        }
        self.nodes.set(index, raw);
        Ok(())
    }

    /// Forgets every node, in a time that depends on the loaded ones alone.
    pub fn unload_all(&mut self) {
        self.loaded.get_mut().drain(..).for_each(|node| self.nodes.set(node as usize, RawNode::default()));
        self.inputs_used.set(0);
        self.fields_used.set(0);
    }

    /// The class of a node, if it is loaded.
    #[inline]
    pub fn class(&self, node: u32) -> Option<u32> {
        self.nodes.get(node as usize)?.class.checked_sub(1)
    }

    /// The number of links of a node.
    #[inline]
    pub fn link_count(&self, node: u32) -> u32 {
        self.nodes.get(node as usize).map_or(0, |node| node.link_count)
    }

    /// A [link](NodeData::links) of a node. Past the node's own links, the question means nothing.
    #[inline]
    pub fn link(&self, node: u32, position: u32) -> Question {
        let raw = self.nodes.get(node as usize).unwrap_or_default();
        let at = (raw.inputs_start + raw.input_count) as usize + 2 * position as usize;
        Question { node: self.inputs.get(at).unwrap_or(NO_NODE), argument: self.inputs.get(at + 1).unwrap_or(0) }
    }

    /// The number of inputs of a node.
    #[inline]
    pub fn input_count(&self, node: u32) -> u32 {
        self.nodes.get(node as usize).map_or(0, |node| node.input_count)
    }

    /// An input of a loaded node, or [`NO_NODE`].
    #[inline]
    pub fn input(&self, node: u32, position: u32) -> u32 {
        let Some(node) = self.nodes.get(node as usize) else { return NO_NODE };
        match node.leading_inputs.get(position as usize) {
            Some(&input) => input,
            None if position < node.input_count => {
                self.inputs.get((node.inputs_start + position) as usize).unwrap_or(NO_NODE)
            }
            None => NO_NODE,
        }
    }

    /// A numeric field of a node. Past the node's own fields, the number means nothing.
    #[inline]
    pub fn field(&self, node: u32, position: u32) -> f64 {
        let start = self.nodes.get(node as usize).map(|node| node.fields_start as usize);
        start.and_then(|start| self.fields.get(start + position as usize)).unwrap_or(f64::NAN)
    }
}
