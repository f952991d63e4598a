//! The aggregate that emits a group when its window closes.

use datafusion::common::Result;
use vaterite_algebra::ChangeKind;

use super::accumulator::Slot;
use super::groups::Groups;
use crate::changes::{Changes, Round};
use crate::exec::{Operator, only};
use crate::state::{Bytes, heap_bytes};
use crate::time::Time;
use crate::windows::OpenWindows;

pub(super) struct WindowAggregate {
    groups: Groups,
    windows: OpenWindows<(Bytes, Slot)>,
    heap: usize,
}

fn weight(key: &[u8]) -> usize {
    size_of::<(Bytes, Slot)>() + heap_bytes(key)
}

impl WindowAggregate {
    pub(super) fn new(groups: Groups, windows: OpenWindows<(Bytes, Slot)>) -> Self {
        Self { groups, windows, heap: 0 }
    }

    fn add(&mut self, changes: &Changes, ends: Vec<Time>) -> Result<()> {
        let keys = self.groups.codec.keys(&changes.columns)?;
        let (slots, new) = self.groups.slots_of(changes, &keys)?;
        for position in new {
            self.heap += weight(keys.row(position));
            self.windows.add(ends[position], (keys.row(position).into(), slots[position]));
        }
        self.groups.update(changes, &slots)
    }

    fn emit(&mut self, complete: &[(Bytes, Slot)]) -> Result<Changes> {
        if complete.is_empty() {
            return Ok(Changes::default());
        }
        let spelled = self.groups.spelled_keys(complete.iter().map(|&(_, slot)| slot));
        let mut columns =
            spelled.unwrap_or_else(|| self.groups.codec.decode(complete.iter().map(|(key, _)| &**key)))?;
        columns.extend(self.groups.evaluate(&complete.iter().map(|&(_, slot)| slot).collect::<Vec<_>>())?);
        for (key, _) in complete {
            self.groups.remove(key);
            self.heap -= weight(key);
        }
        Ok(Changes { kinds: vec![ChangeKind::Insert; complete.len()], columns })
    }
}

impl Operator for WindowAggregate {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let (changes, round) = only(inputs);
        let (changes, ends) = self.windows.admit(changes)?;
        if !changes.is_empty() {
            self.add(&changes, ends)?;
        }
        let complete = self.windows.close(&round);
        Ok(Round { changes: self.emit(&complete)?, ..round })
    }

    fn state_bytes(&self) -> usize {
        self.groups.bytes() + self.heap
    }
}
