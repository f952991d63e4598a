//! Emits the bounds of a program. They are always asked with its answer, so their own programs may be inlined.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::{Answer, Emitter};
use crate::boundary::FINISH;
use crate::machine::RawSlot;
use crate::{Bounds, Machine, MemoTable, MemoTableId, Program, Runtime, Word};

impl<R: Runtime> Emitter<'_, R> {
    /// Fills `block` as [`Bounds::apply`] says.
    pub(super) fn bound(&mut self, program: &Program<R>, block: Block) {
        let mut answer = self.enter(block);
        self.stop_if_failed(answer);
        match program.bounds() {
            Bounds::None => {}
            Bounds::AtLeast(lower) => {
                let lower = self.limit(program, lower);
                answer.value = self.raised(answer.value, lower);
            }
            Bounds::AtMost(upper) => {
                let upper = self.limit(program, upper);
                let zero = self.builder.ins().f64const(0.0);
                let is_zero = self.builder.ins().fcmp(FloatCC::Equal, upper, zero);
                let tag = self.int(0);
                self.answer_if(is_zero, Answer { value: zero, tag }, self.commit);
                answer.value = self.smaller(upper, answer.value);
            }
            Bounds::Between(lower, upper) => {
                let [lower, upper] = [lower, upper].map(|table| self.limit(program, table));
                let meet = self.builder.ins().fcmp(FloatCC::Equal, lower, upper);
                let exact = Answer { value: lower, tag: self.int(0) };
                self.answer_if(meet, exact, self.commit);
                let raised = self.raised(answer.value, lower);
                answer.value = self.smaller(upper, raised);
            }
        }
        self.jump_with(self.commit, answer);
    }

    fn raised(&mut self, value: Value, lower: Value) -> Value {
        let too_low = self.builder.ins().fcmp(FloatCC::LessThan, value, lower);
        self.builder.ins().select(too_low, lower, value)
    }

    /// The node's answer in `table`, which bounds `program`.
    fn limit(&mut self, program: &Program<R>, table: MemoTableId) -> Value {
        let Some((inlined, its_program)) = program.inlined().iter().find(|(inlined, _)| inlined.id == table) else {
            return self.require(table, self.node).value;
        };
        let answer = self.inline(*inlined, its_program);
        self.stop_if_failed(answer);
        answer.value
    }

    /// Does what the dispatcher of `table` would, for a node that is known to be loaded and to have this `program`.
    fn inline(&mut self, table: MemoTable, program: &Program<R>) -> Answer {
        let outer = (self.table, self.argument, self.failed);
        (self.table, self.argument, self.failed) = (table, self.int(0), self.cold_block());
        let (taken, finish) = (self.builder.create_block(), self.cold_block());
        let (done, known) = (self.answer_block(), self.answer_block());

        let address = self.slot_address(self.node);
        let stamp = self.load(I32, address, offset_of!(RawSlot, stamp));
        let epoch = self.load(I32, self.machine, offset_of!(Machine<R>, epoch));
        let is_taken = self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, stamp, epoch);
        self.leave_if(is_taken, taken);
        self.open(address, epoch);
        self.steps(program.steps(), None, done);

        self.builder.switch_to_block(self.failed);
        let failure = self.constant(Word::FAILED);
        self.jump_with(done, failure);

        let answer = self.enter(done);
        let is_rare = self.needs_finishing(answer);
        self.leave_if(is_rare, finish);
        self.close(self.node, answer);
        self.jump_with(known, answer);

        self.builder.switch_to_block(finish);
        self.store(answer.value, self.machine, offset_of!(Machine<R>, value));
        let reason = self.int(FINISH);
        let tag = self.call_escape(self.node, answer.tag, reason);
        let finished = self.delivered(tag);
        self.jump_with(known, finished);

        self.builder.switch_to_block(taken);
        let asked = self.ask(table.id, self.node, self.argument);
        self.jump_with(known, asked);

        (self.table, self.argument, self.failed) = outer;
        self.enter(known)
    }
}
