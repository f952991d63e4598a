//! The portable back end. It interprets the programs that the other one compiles, question for question.

use vaterite_algebra::with_stack;
use vaterite_jit::{
    Amendment, Formula, Keying, MemoTableId, Operand, Program, Question, Ranking, Slot, SlotIndex, Step, Word,
};

use super::Hosted;
use crate::{Host, Query};

/// Releases an open slot if a handler panics.
struct OpenSlot<'a, 'p, H: Host> {
    query: &'a Query<'p, H>,
    table: MemoTableId,
    slot: SlotIndex,
}

impl<H: Host> Drop for OpenSlot<'_, '_, H> {
    fn drop(&mut self) {
        self.query.finish(self.table, self.slot, Word::FAILED);
    }
}

impl<H: Host> Query<'_, H> {
    #[inline(never)]
    pub(super) fn interpret(&self, table: MemoTableId, question: Question) -> Word {
        let dispatcher = self.memo.chain.dispatcher(table);
        self.memoized(table, dispatcher.kind.keying, question, |class| {
            let program = self.program(table, class);
            let answer = self.run_steps(table, question, program.steps(), 0);
            program.bounds().apply(answer, |bound| self.number(bound, question.node))
        })
    }

    /// Answers from the memo, or else with `compute`, which gets the node's class.
    #[inline(always)]
    pub(super) fn memoized(
        &self,
        table: MemoTableId,
        keying: Keying,
        question: Question,
        compute: impl FnOnce(u32) -> Word,
    ) -> Word {
        let machine = self.machine();
        let class = match self.class_or_answer(table, question.node) {
            Ok(class) => class,
            Err(answer) => return answer,
        };
        let slot = match keying {
            Keying::ByNode => SlotIndex(question.node),
            _ => machine.claim(table, question).unwrap_or_else(|| self.memo.state.extra_slot(table, question)),
        };
        match machine.slot(table, slot) {
            Some(Slot::Done(word)) => {
                machine.count_hit();
                return word;
            }
            Some(Slot::Open(_)) => return self.meet_cycle(table, slot),
            Some(_) => {}
            None => machine.prepare(table, keying),
        }

        machine.open(table, slot);
        let guard = OpenSlot { query: self, table, slot };
        let word = compute(class);
        std::mem::forget(guard);
        if word.is_failed() || machine.is_cycle_pending() {
            return self.finish(table, slot, word);
        }
        machine.commit(table, slot, word);
        word
    }

    #[inline]
    pub(super) fn program(&self, table: MemoTableId, class: u32) -> &Program<Hosted<H>> {
        let dispatcher = self.memo.chain.dispatcher(table);
        dispatcher.program(class).unwrap_or_else(|| {
            self.memo.state.count(|counters| counters.misses += 1);
            dispatcher.resolve();
            dispatcher.program(class).expect("a class is registered before a node can have it")
        })
    }

    /// What the steps after `step` answer. Both back ends use this for a Rust handler that asks.
    pub(crate) fn interpret_after(&self, table: MemoTableId, question: Question, step: u32) -> Word {
        match self.class_or_answer(table, question.node) {
            Ok(class) => {
                with_stack(|| self.run_steps(table, question, self.program(table, class).steps(), step as usize + 1))
            }
            Err(answer) => answer,
        }
    }

    #[inline]
    pub(super) fn run_steps(
        &self,
        table: MemoTableId,
        question: Question,
        steps: &[Step<Hosted<H>>],
        first: usize,
    ) -> Word {
        for (position, step) in steps.iter().enumerate().skip(first) {
            let mut of_the_rest = None;
            let rest = || *of_the_rest.insert(with_stack(|| self.run_steps(table, question, steps, position + 1)));
            let word = self.attempt(table, question, step, position, rest);
            if !word.is_declined() {
                return word;
            }
            if let Some(rest) = of_the_rest {
                return rest;
            }
        }
        self.memo.chain.dispatcher(table).kind.unknown
    }

    /// The answer of one step, which may decline.
    #[inline(always)]
    pub(super) fn attempt(
        &self,
        table: MemoTableId,
        question: Question,
        step: &Step<Hosted<H>>,
        position: usize,
        rest: impl FnOnce() -> Word,
    ) -> Word {
        match step {
            Step::Constant(word) => *word,
            Step::SameAsInputUnless(field) if self.machine().field(question.node, *field) != 0.0 => Word::DECLINED,
            Step::SameAsInput | Step::SameAsInputUnless(_) => self.ask_first_input(table, question),
            Step::Call(callback) => callback.call(self, question, position as u32),
            Step::Formula(formula, tag) => match if formula.reads_rest() { rest() } else { Word::DECLINED } {
                failed if failed.is_failed() => failed,
                rest => self.evaluate(table, question.node, formula, *tag, || rest),
            },
            Step::Amend(amendment) => self.amend(table, question, amendment, position as u32, rest()),
            _ => unreachable!("`vaterite-jit` is pinned to this version"),
        }
    }

    fn amend(&self, table: MemoTableId, question: Question, how: &Amendment<Hosted<H>>, step: u32, rest: Word) -> Word {
        if rest.is_failed() {
            return rest;
        }
        self.machine().set_amendment(rest, 0.0);
        let old = how.read.call(self, question, step);
        let new = self.evaluate(table, question.node, &how.formula, 0, || old);
        if new.is_failed() || new.is_declined() {
            return new;
        }
        self.machine().set_amendment(rest, new.value);
        how.write.call(self, question, step)
    }

    #[inline]
    pub(super) fn ask_first_input(&self, table: MemoTableId, question: Question) -> Word {
        self.dispatch(table, Question { node: self.machine().input(question.node, 0), ..question })
    }

    /// Asks a question without an argument.
    #[inline]
    pub(super) fn number(&self, table: MemoTableId, node: u32) -> Word {
        self.machine()
            .probe(table, SlotIndex(node))
            .unwrap_or_else(|| self.dispatch(table, Question { node, argument: 0 }))
    }

    pub(crate) fn evaluate(
        &self,
        table: MemoTableId,
        node: u32,
        formula: &Formula,
        mut tag: u32,
        mut rest: impl FnMut() -> Word,
    ) -> Word {
        let machine = self.machine();
        let mut take = |word: Word| {
            tag = tag.max(word.tag);
            (!word.is_failed()).then_some(word.value)
        };
        let result = formula.evaluate(|operand| match operand {
            Operand::Field(position) => Some(machine.field(node, position)),
            Operand::InputCount => Some(machine.input_count(node).into()),
            Operand::Own(table) => take(self.number(table, node)),
            Operand::Input(table, position) => take(self.number(table, machine.input(node, position))),
            Operand::LinkCount => Some(machine.link_count(node).into()),
            Operand::Linked(table, position, ranking) => match self.dispatch(table, machine.link(node, position)) {
                word if ranking == Ranking::Always || word.is_failed() || word.value > 0.0 => take(word),
                word => Some(word.value),
            },
            Operand::Fold(table, op, start) => (0..machine.input_count(node)).try_fold(start, |so_far, at| {
                Some(op.apply(so_far, take(self.number(table, machine.input(node, at)))?))
            }),
            Operand::Rest => take(rest()),
            _ => unreachable!("`vaterite-jit` is pinned to this version"),
        });
        let Some(result) = result else { return Word::FAILED };
        let ceiling = self.memo.chain.dispatcher(table).table.ceiling;
        let Some(value) = Formula::accept(result, ceiling) else { return Word::DECLINED };
        formula.note_answer();
        Word::new(value, tag)
    }
}
