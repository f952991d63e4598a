//! Cycles among questions, found as in Tarjan's algorithm but only once one has been met.
//!
//! Say A asks B and then C, B asks A, and C asks B. B meets the open A. If B then closed, C would hit
//! it and look innocent, though it is in the cycle; asked first, C would find that out. So B stays open
//! until A ends, C meets the open B, and all three get their kinds' declared answers together.
//!
//! A member hands the declared answer to its caller at once, never what it computed. So every handler
//! sees only final values, and that is why the order of questions cannot matter.

use vaterite_jit::{LaneId, Slot, SlotIndex, Word};

use crate::{Host, Query};

#[derive(Default)]
pub(super) struct Cycles {
    /// In the order of their times. The machine is alert while there are any.
    meetings: Vec<Meeting>,
    /// Members that have ended, and whose cycle has not. Each has the ticket of its slot.
    waiting: Vec<(u64, LaneId, SlotIndex)>,
}

/// Some question reached an open slot.
struct Meeting {
    /// The ticket of that slot.
    low: u64,
    /// The next ticket at that moment. Each question with a lower one that is still running led to it.
    time: u64,
}

impl<H: Host> Query<'_, H> {
    fn ticket(&self, lane: LaneId, slot: SlotIndex) -> u64 {
        match self.machine().slot(lane, slot) {
            Some(Slot::Open(ticket)) => ticket,
            _ => unreachable!("a slot stays open until its question, or its cycle, ends"),
        }
    }

    fn in_cycle(&self, lane: LaneId) -> Word {
        self.memo.chain.dispatcher(lane).kind.in_cycle
    }

    #[cold]
    pub(super) fn meet_cycle(&self, lane: LaneId, slot: SlotIndex) -> Word {
        let machine = self.machine();
        self.memo.cycles.borrow_mut().meetings.push(Meeting { low: self.ticket(lane, slot), time: machine.tickets() });
        machine.set_alert(true);
        machine.count_hit();
        self.in_cycle(lane)
    }

    /// Ends the question of an open slot, whose handlers gave `word`, and says what its caller sees.
    #[cold]
    pub(super) fn finish(&self, lane: LaneId, slot: SlotIndex, word: Word) -> Word {
        let machine = self.machine();
        let ticket = self.ticket(lane, slot);
        let cycles = &mut *self.memo.cycles.borrow_mut();
        let own_meetings = cycles.meetings.partition_point(|meeting| meeting.time <= ticket);
        let low = cycles.meetings.drain(own_meetings..).map(|meeting| meeting.low).min();
        let outer_cycle = low.filter(|&low| low < ticket);
        cycles.meetings.extend(outer_cycle.map(|low| Meeting { low, time: machine.tickets() }));
        machine.set_alert(!cycles.meetings.is_empty());

        if low.is_none() && !word.is_failed() {
            machine.commit(lane, slot, word);
            return word;
        }
        cycles.waiting.push((ticket, lane, slot));
        if word.is_failed() || outer_cycle.is_none() {
            while let Some((_, lane, slot)) = cycles.waiting.pop_if(|(opened, ..)| *opened >= ticket) {
                if word.is_failed() {
                    machine.forget(lane, slot);
                } else {
                    machine.commit(lane, slot, self.in_cycle(lane));
                }
            }
        }
        if word.is_failed() { word } else { self.in_cycle(lane) }
    }
}
