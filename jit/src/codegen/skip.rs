//! Emits the loop that walks down a run of nodes which all answer as their first input does.
//!
//! It opens their slots on the way down and notes them, asks the node at the end, and closes them on
//! the way back. That is what recursion would do, without a frame for each node.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value};

use super::{Answer, Emitter};
use crate::boundary::FINISH;
use crate::machine::{RawNode, RawSlot};
use crate::{Machine, Runtime};

/// The most nodes in one run. Their slots' offsets are noted on the stack.
const LONGEST_RUN: u32 = 64;
const NOTE_BYTES: u32 = 8;

impl<R: Runtime> Emitter<'_, R> {
    /// Answers as the first input does. `repeating` has a bit for each class that does the same, as nodes number them.
    pub(super) fn skip_repeating(&mut self, repeating: u64) {
        let notes = self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            LONGEST_RUN * NOTE_BYTES,
            3,
        ));
        let (descend, ask) = (self.builder.create_block(), self.builder.create_block());
        let node = self.builder.append_block_param(descend, I32);
        let used = self.builder.append_block_param(descend, I64);

        let dfs_index = self.builder.append_block_param(descend, I64);

        let first = self.input(0);
        let zero = self.builder.ins().iconst(I64, 0);
        let node_count = self.load(I64, self.machine, offset_of!(Machine<R>, nodes.len));
        let nodes = self.load(I64, self.machine, offset_of!(Machine<R>, nodes.items));
        let epoch = self.load(I32, self.machine, offset_of!(Machine<R>, epoch));
        let slots = self.slots();
        let repeating = self.builder.ins().iconst(I64, repeating as i64);
        let open = self.builder.ins().iadd_imm_u(epoch, 1);
        let first_dfs_index = self.load(I64, self.machine, offset_of!(Machine<R>, next_dfs_index));
        let first_note = self.builder.ins().stack_addr(I64, notes, 0);
        self.builder.ins().jump(descend, &[first.into(), zero.into(), first_dfs_index.into()]);

        self.builder.switch_to_block(descend);
        let index = self.builder.ins().uextend(I64, node);
        let is_missing = self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, node_count);
        self.leave_if(is_missing, ask);
        let row = self.element::<RawNode>(nodes, node);
        let class = self.load(I32, row, offset_of!(RawNode, class));
        let is_late_class =
            self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, class, i64::from(u64::BITS));
        self.leave_if(is_late_class, ask);
        let shifted = self.builder.ins().ushr(repeating, class);
        let bit = self.builder.ins().band_imm_u(shifted, 1);
        let ends_the_run = self.builder.ins().icmp_imm_u(IntCC::Equal, bit, 0);
        self.leave_if(ends_the_run, ask);
        let offset = self.element_offset::<RawSlot>(node);
        let slot = self.builder.ins().iadd(slots, offset);
        let stamp = self.load(I32, slot, offset_of!(RawSlot, stamp));
        let is_taken = self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, stamp, epoch);
        self.leave_if(is_taken, ask);
        let is_full = self.builder.ins().icmp_imm_u(IntCC::Equal, used, i64::from(LONGEST_RUN * NOTE_BYTES));
        self.leave_if(is_full, ask);
        let note = self.builder.ins().iadd(first_note, used);
        self.store(offset, note, 0);
        self.store(open, slot, offset_of!(RawSlot, stamp));
        self.store(dfs_index, slot, offset_of!(RawSlot, bits));
        let next_index = self.builder.ins().iadd_imm_u(dfs_index, 1);
        let input = self.load(I32, row, offset_of!(RawNode, leading_inputs));
        let more = self.builder.ins().iadd_imm_u(used, i64::from(NOTE_BYTES));
        self.builder.ins().jump(descend, &[input.into(), more.into(), next_index.into()]);

        self.builder.switch_to_block(ask);
        self.store(dfs_index, self.machine, offset_of!(Machine<R>, next_dfs_index));
        let answer = self.ask(self.table.id, node, self.argument);
        let none_skipped = self.builder.ins().icmp_imm_u(IntCC::Equal, used, 0);
        self.answer_if(none_skipped, answer, self.commit);
        self.close_noted(notes, used, answer);
    }

    /// Closes the noted slots, the last first, and goes on to commit the node's own.
    fn close_noted(&mut self, notes: StackSlot, used: Value, answer: Answer) {
        let finish = self.answer_block();
        let fill = self.builder.create_block();
        self.builder.set_cold_block(finish);
        let [to_finish, to_fill] = [finish, fill].map(|block| self.builder.append_block_param(block, I64));
        let slots = self.slots();
        let epoch = self.load(I32, self.machine, offset_of!(Machine<R>, epoch));
        let is_rare = self.needs_finishing(answer);
        self.builder.ins().brif(
            is_rare,
            finish,
            &[answer.value.into(), answer.tag.into(), used.into()],
            fill,
            &[used.into()],
        );

        self.builder.switch_to_block(fill);
        let (offset, left) = self.last_note(notes, to_fill);
        let slot = self.builder.ins().iadd(slots, offset);
        self.store_answer(answer, epoch, slot);
        self.builder.ins().brif(left, fill, &[left.into()], self.commit, &[answer.value.into(), answer.tag.into()]);

        let answer = self.enter(finish);
        let (offset, left) = self.last_note(notes, to_finish);
        let slot = self.builder.ins().ushr_imm_u(offset, i64::from(size_of::<RawSlot>().trailing_zeros()));
        let slot = self.builder.ins().ireduce(I32, slot);
        let reason = self.int(FINISH);
        self.store(answer.value, self.machine, offset_of!(Machine<R>, value));
        let tag = self.call_escape(slot, answer.tag, reason);
        let value = self.delivered(tag).value;
        self.builder.ins().brif(
            left,
            finish,
            &[value.into(), tag.into(), left.into()],
            self.commit,
            &[value.into(), tag.into()],
        );
    }

    /// The last of the notes in `used` bytes, and the bytes of those before it.
    fn last_note(&mut self, notes: StackSlot, used: Value) -> (Value, Value) {
        let left = self.builder.ins().iadd_imm_s(used, -i64::from(NOTE_BYTES));
        let first_note = self.builder.ins().stack_addr(I64, notes, 0);
        let note = self.builder.ins().iadd(first_note, left);
        (self.load(I64, note, 0), left)
    }
}
