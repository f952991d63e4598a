//! The aggregate that emits a group when its window closes.

use std::collections::BTreeMap;

use datafusion::common::Result;
use vaterite_algebra::ChangeKind;

use super::WindowSpec;
use super::accumulator::Slot;
use super::groups::Groups;
use crate::Control;
use crate::changes::{Changes, Round};
use crate::exec::{Operator, only};
use crate::state::{Bytes, heap_bytes};
use crate::time::{Time, Times};

pub(super) struct WindowAggregate {
    groups: Groups,
    window: WindowSpec,
    /// The groups of each open window, by its end.
    open: BTreeMap<Time, Vec<(Bytes, Slot)>>,
    heap: usize,
    /// Every window that ends by then has been emitted.
    closed: Time,
    control: Control,
}

fn weight(key: &[u8]) -> usize {
    size_of::<(Bytes, Slot)>() + heap_bytes(key)
}

impl WindowAggregate {
    pub(super) fn new(groups: Groups, window: WindowSpec, control: Control) -> Self {
        Self { groups, window, open: BTreeMap::new(), heap: 0, closed: Time::START, control }
    }

    fn add(&mut self, changes: &Changes) -> Result<()> {
        let (keys, bounds) =
            (self.groups.codec.keys(&changes.columns)?, Times::of(&changes.columns[self.window.bound])?);
        let (mut slots, mut on_time) = (Vec::with_capacity(changes.len()), Vec::with_capacity(changes.len()));
        for (position, bound) in bounds.iter().enumerate() {
            // A group without a time is complete only when the input is.
            let end = bound.map_or(Time::END, |bound| bound.after(self.window.until_end));
            if end <= self.closed {
                continue;
            }
            let (slot, is_new) = self.groups.slot_of(keys.row(position));
            if is_new {
                self.heap += weight(keys.row(position));
                self.open.entry(end).or_default().push((keys.row(position).into(), slot));
            }
            slots.push(slot);
            on_time.push(position as u32);
        }
        self.control.count_late(changes.len() - on_time.len());
        match on_time.len() == changes.len() {
            true => self.groups.update(changes, &slots),
            false => self.groups.update(&changes.selected(on_time)?, &slots),
        }
    }

    fn close(&mut self) -> Result<Changes> {
        let mut complete = Vec::new();
        while let Some(window) = self.open.first_entry().filter(|window| *window.key() <= self.closed) {
            complete.append(&mut window.remove());
        }
        if complete.is_empty() {
            return Ok(Changes::default());
        }
        let mut columns = self.groups.codec.decode(complete.iter().map(|(key, _)| &**key))?;
        columns.extend(self.groups.evaluate(&complete.iter().map(|&(_, slot)| slot).collect::<Vec<_>>())?);
        for (key, _) in &complete {
            self.groups.remove(key);
            self.heap -= weight(key);
        }
        Ok(Changes { kinds: vec![ChangeKind::Insert; complete.len()], columns })
    }
}

impl Operator for WindowAggregate {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let (changes, round) = only(inputs);
        if !changes.is_empty() {
            self.add(&changes)?;
        }
        self.closed = self.closed.max(round.progress(self.window.time));
        Ok(Round { changes: self.close()?, ..round })
    }

    fn state_bytes(&self) -> usize {
        self.groups.bytes() + self.heap
    }
}
