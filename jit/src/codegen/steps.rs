//! Emits a program: its steps, unrolled.

use std::mem::offset_of;
use std::sync::atomic::AtomicBool;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I8, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};

use super::calls::THUNK_PARAMETERS;
use super::{Answer, ENTRY_PARAMETERS, Emitter};
use crate::machine::RawMemoTable;
use crate::{Amendment, Callback, Formula, MAX_FIELDS, Machine, MemoTableId, Runtime, Step, Word};

impl<R: Runtime> Emitter<'_, R> {
    /// Emits `steps`, each of which jumps to `done` with its answer, or with a failure.
    ///
    /// Those from the position `listed` on are left to the shared loop.
    pub(super) fn steps(&mut self, steps: &[Step<R>], listed: Option<usize>, mut done: Block) {
        // A formula that reads the rest of the chain runs after it, as its continuation.
        let mut continuations = Vec::new();
        let mut last = None;
        for (position, step) in (0..).zip(&steps[..listed.unwrap_or(steps.len())]) {
            match step {
                Step::Constant(word) => last = Some(self.constant(*word)),
                Step::SameAsInput => {
                    let input = self.input(0);
                    last = Some(self.ask(self.table.id, input, self.argument));
                }
                // No node has such a field, and reading it would be out of bounds.
                Step::SameAsInputUnless(field) if *field as usize >= MAX_FIELDS => {}
                Step::SameAsInputUnless(field) => {
                    let field = self.field(*field);
                    let zero = self.builder.ins().f64const(0.0);
                    let declined = self.builder.create_block();
                    let differs = self.builder.ins().fcmp(FloatCC::NotEqual, field, zero);
                    self.leave_if(differs, declined);
                    let input = self.input(0);
                    let answer = self.ask(self.table.id, input, self.argument);
                    self.jump_with(done, answer);
                    self.builder.switch_to_block(declined);
                }
                Step::Call(callback) => self.callback(callback, position, done),
                Step::Formula(formula, tag) if !formula.reads_rest() => self.try_formula(formula, *tag, None, done),
                Step::Formula(..) | Step::Amend(_) => {
                    let continuation = self.answer_block();
                    continuations.push((continuation, step, position, done));
                    done = continuation;
                }
            }
        }
        if listed.is_some() {
            let calling = self.calling_block(done);
            self.builder.ins().jump(calling, &[]);
        } else {
            let last = last.unwrap_or_else(|| self.constant(self.table.unknown));
            self.jump_with(done, last);
        }

        for (continuation, step, position, done) in continuations.into_iter().rev() {
            let rest = self.enter(continuation);
            self.stop_if_failed(rest);
            match step {
                Step::Formula(formula, tag) => self.try_formula(formula, *tag, Some(rest), done),
                Step::Amend(amendment) => self.amend(amendment, position, rest, done),
                _ => unreachable!("only those run after the rest"),
            }
            self.jump_with(done, rest);
        }
    }

    pub(super) fn constant(&mut self, word: Word) -> Answer {
        Answer { value: self.builder.ins().f64const(word.value), tag: self.int(word.tag) }
    }

    /// Jumps to `done` with `answer` if `condition` holds, and otherwise goes on in a new block.
    pub(super) fn answer_if(&mut self, condition: Value, answer: Answer, done: Block) {
        let next = self.builder.create_block();
        self.builder.ins().brif(condition, done, &[answer.value.into(), answer.tag.into()], next, &[]);
        self.builder.switch_to_block(next);
    }

    pub(super) fn delivered(&mut self, tag: Value) -> Answer {
        Answer { value: self.load(F64, self.machine, offset_of!(Machine<R>, value)), tag }
    }

    fn call(&mut self, callback: &Callback<R>, position: u32) -> Answer {
        let data = self.builder.ins().iconst(I64, callback.data().expose_provenance() as i64);
        let arguments = [self.machine, self.node, self.argument, self.int(position), data];
        let tag = self.call_rust(callback.thunk as *const (), THUNK_PARAMETERS, I32, &arguments);
        self.delivered(tag)
    }

    /// Jumps to `done` with the amended `rest`, or else goes on in a new block.
    fn amend(&mut self, amendment: &Amendment<R>, position: u32, rest: Answer, done: Block) {
        self.hand_over(rest);
        let number = self.call(&amendment.read, position);
        self.stop_if_failed(number);
        let (accepted, declined) = (self.answer_block(), self.builder.create_block());
        self.try_formula(&amendment.formula, 0, Some(number), accepted);
        self.builder.ins().jump(declined, &[]);

        let number = self.enter(accepted);
        self.hand_over(rest);
        self.store(number.value, self.machine, offset_of!(Machine<R>, value));
        let amended = self.call(&amendment.write, position);
        self.jump_with(done, amended);
        self.builder.switch_to_block(declined);
    }

    fn hand_over(&mut self, rest: Answer) {
        let word = offset_of!(Machine<R>, amended);
        self.store(rest.value, self.machine, word + offset_of!(Word, value));
        self.store(rest.tag, self.machine, word + offset_of!(Word, tag));
    }

    fn callback(&mut self, callback: &Callback<R>, position: u32, done: Block) {
        let answer @ Answer { tag, .. } = self.call(callback, position);
        let answered = self.builder.ins().icmp_imm_u(IntCC::NotEqual, tag, i64::from(Word::DECLINED_TAG));
        self.answer_if(answered, answer, done);
    }

    /// As [`Formula::accept`].
    fn try_formula(&mut self, formula: &Formula, tag: u32, rest: Option<Answer>, done: Block) {
        let declined = self.builder.create_block();
        let result = self.formula(formula, tag, rest, declined);
        let [zero, infinity, ceiling] =
            [0.0, f64::INFINITY, self.table.ceiling].map(|x| self.builder.ins().f64const(x));
        let not_negative = self.builder.ins().fcmp(FloatCC::GreaterThanOrEqual, result.value, zero);
        let finite = self.builder.ins().fcmp(FloatCC::LessThan, result.value, infinity);
        let accepted = self.builder.ins().band(not_negative, finite);
        // Adding 0 turns -0 into 0.
        let value = self.builder.ins().fadd(result.value, zero);
        let value = self.smaller(ceiling, value);
        let answered = if formula.flag().is_some() { self.answer_block() } else { done };
        self.builder.ins().brif(accepted, answered, &[value.into(), result.tag.into()], declined, &[]);
        if let Some(flag) = formula.flag() {
            self.note_answer(flag, answered, done);
        }
        self.builder.switch_to_block(declined);
    }

    /// Fills `block` as [`Formula::note_answer`] says. The code keeps the flag alive through its programs.
    fn note_answer(&mut self, flag: &AtomicBool, block: Block, done: Block) {
        let answer = self.enter(block);
        let address = self.builder.ins().iconst(I64, flag.as_ptr().expose_provenance() as i64);
        let is_set = self.builder.ins().atomic_load(I8, MemFlagsData::trusted(), address);
        self.answer_if(is_set, answer, done);
        let set = self.builder.ins().iconst(I8, 1);
        self.builder.ins().atomic_store(MemFlagsData::trusted(), set, address);
        self.jump_with(done, answer);
    }

    /// `a` if it is less than `b`, else `b`: one instruction, where `fmin` takes several.
    pub(super) fn smaller(&mut self, a: Value, b: Value) -> Value {
        let less = self.builder.ins().fcmp(FloatCC::LessThan, a, b);
        self.builder.ins().select(less, a, b)
    }

    /// Calls the dispatcher of `table`: directly if it is this one, and else through the machine.
    pub(super) fn ask(&mut self, table: MemoTableId, node: Value, argument: Value) -> Answer {
        let deeper = self.builder.ins().iadd_imm_u(self.depth, 1);
        let arguments = [self.machine, node, argument, deeper, self.int(table.0)];
        let tag = if table == self.own_table {
            let call = self.builder.ins().call(self.itself, &arguments);
            self.builder.inst_results(call)[0]
        } else {
            let entry = self.table_pointer(table, offset_of!(RawMemoTable<R>, entry));
            self.call_at(entry, ENTRY_PARAMETERS, I32, &arguments)
        };
        self.delivered(tag)
    }

    /// Asks a question without an argument, and stops if it fails.
    pub(super) fn require(&mut self, table: MemoTableId, node: Value) -> Answer {
        let no_argument = self.int(0);
        let answer = self.ask(table, node, no_argument);
        self.stop_if_failed(answer);
        answer
    }

    pub(super) fn stop_if_failed(&mut self, answer: Answer) {
        let failed = self.builder.ins().icmp_imm_s(IntCC::SignedLessThan, answer.tag, 0);
        self.leave_if(failed, self.failed);
    }
}
