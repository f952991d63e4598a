//! Cycles among questions, found as in Tarjan's algorithm but only once one has been met.
//!
//! Say A asks B and then C, B asks A, and C asks B. B meets the open A. If B then closed, C would hit
//! it and seem to be acyclic, though it is in the cycle; asked first, C would find that out. So B stays open
//! until A ends, C meets the open B, and all three get their kinds' declared answers together.
//!
//! A member hands the declared answer to its caller at once, never what it computed. So every handler
//! sees only final values, and that is why the order of questions cannot matter.

use vaterite_jit::{MemoTableId, Slot, SlotIndex, Word};

use crate::{Host, Query};

#[derive(Default)]
pub(super) struct Cycles {
    /// In the order in which they were found. A cycle is pending while there are any.
    back_edges: Vec<BackEdge>,
    /// Tarjan's stack: the finished members of cycles that are still open, each with its DFS index.
    members: Vec<(u64, MemoTableId, SlotIndex)>,
}

/// An edge from a question to one that is still open.
struct BackEdge {
    /// The DFS index of the open question.
    low: u64,
    /// The next DFS index when the edge was found. Each running question with a lower index is an ancestor of the edge.
    time: u64,
}

impl<H: Host> Query<'_, H> {
    fn dfs_index(&self, table: MemoTableId, slot: SlotIndex) -> u64 {
        match self.machine().slot(table, slot) {
            Some(Slot::Open(dfs_index)) => dfs_index,
            _ => unreachable!("a slot stays open until its question, or its cycle, ends"),
        }
    }

    fn in_cycle(&self, table: MemoTableId) -> Word {
        self.memo.chain.dispatcher(table).kind.in_cycle
    }

    #[cold]
    pub(super) fn meet_cycle(&self, table: MemoTableId, slot: SlotIndex) -> Word {
        let machine = self.machine();
        self.memo
            .state
            .cycles
            .borrow_mut()
            .back_edges
            .push(BackEdge { low: self.dfs_index(table, slot), time: machine.next_dfs_index() });
        machine.set_cycle_pending(true);
        machine.count_hit();
        self.in_cycle(table)
    }

    /// Ends the question of an open slot, whose handlers gave `word`, and says what its caller sees.
    #[cold]
    pub(super) fn finish(&self, table: MemoTableId, slot: SlotIndex, word: Word) -> Word {
        let machine = self.machine();
        let dfs_index = self.dfs_index(table, slot);
        let cycles = &mut *self.memo.state.cycles.borrow_mut();
        let own_edges = cycles.back_edges.partition_point(|edge| edge.time <= dfs_index);
        let low = cycles.back_edges.drain(own_edges..).map(|edge| edge.low).min();
        let outer_cycle = low.filter(|&low| low < dfs_index);
        cycles.back_edges.extend(outer_cycle.map(|low| BackEdge { low, time: machine.next_dfs_index() }));
        machine.set_cycle_pending(!cycles.back_edges.is_empty());

        if low.is_none() && !word.is_failed() {
            machine.commit(table, slot, word);
            return word;
        }
        cycles.members.push((dfs_index, table, slot));
        if word.is_failed() || outer_cycle.is_none() {
            while let Some((_, table, slot)) = cycles.members.pop_if(|(opened, ..)| *opened >= dfs_index) {
                if word.is_failed() {
                    machine.forget(table, slot);
                } else {
                    machine.commit(table, slot, self.in_cycle(table));
                }
            }
        }
        if word.is_failed() { word } else { self.in_cycle(table) }
    }
}
