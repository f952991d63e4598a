//! Dispatches a memo miss to a back end, and handles the cases that compiled code leaves to Rust.

use std::cell::Cell;
use std::marker::PhantomData;

use vaterite_algebra::{ClassId, with_stack};
use vaterite_jit::{Escape, Lend, MemoTableId, NO_NODE, Question, Runtime, SlotIndex, Word};

use super::memo::Engine;
use crate::{Host, Query};

/// Threads share the count of a kind's questions, so each adds to it only this often.
const QUESTIONS_BETWEEN_CHECKS: u32 = 256;

/// Ties generated code to queries on the host `H`.
pub(crate) struct Hosted<H>(PhantomData<fn(&H)>);

impl<'a, H: Host> Lend<'a> for Hosted<H> {
    type Context = Query<'a, H>;
}

impl<H: Host> Runtime for Hosted<H> {
    #[inline]
    fn slot(query: &Query<'_, H>, table: MemoTableId, question: Question) -> SlotIndex {
        query.memo.state.extra_slot(table, question)
    }

    fn escape(query: &Query<'_, H>, table: MemoTableId, reason: Escape) -> Word {
        match reason {
            Escape::Retry(question) => query.retry(table, question),
            Escape::Cycle(slot) => query.meet_cycle(table, slot),
            Escape::Finish(slot, word) => query.finish(table, slot, word),
            _ => unreachable!("`vaterite-jit` is pinned to this version"),
        }
    }
}

#[inline(always)]
fn stack_address() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

impl<H: Host> Query<'_, H> {
    /// Every recursion through Rust passes here, so this is where the stack grows.
    #[inline(always)]
    pub(super) fn dispatch(&self, table: MemoTableId, question: Question) -> Word {
        let (start, length) = self.memo.state.checked_stack.get();
        if stack_address().wrapping_sub(start) >= length {
            return self.dispatch_with_stack(table, question);
        }
        self.run_engine(table, question)
    }

    pub(super) fn is_answering(&self) -> bool {
        self.memo.state.checked_stack.get().1 != 0
    }

    /// Grows the stack if needed, and records the range within which further calls need no check.
    #[inline(never)]
    fn dispatch_with_stack(&self, table: MemoTableId, question: Question) -> Word {
        /// A quarter of what `with_stack` guarantees, which leaves the rest to the deepest handler.
        const TRUSTED_BYTES: usize = 64 * 1024;
        struct Restore<'a>(&'a Cell<(usize, usize)>, (usize, usize));

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }

        with_stack(|| {
            let checked = &self.memo.state.checked_stack;
            let _restore =
                Restore(checked, checked.replace((stack_address().saturating_sub(TRUSTED_BYTES), TRUSTED_BYTES)));
            self.run_engine(table, question)
        })
    }

    #[inline(always)]
    fn run_engine(&self, table: MemoTableId, question: Question) -> Word {
        match self.memo.state.engine.get() {
            Engine::Compiled => self.machine().run(self, table, question),
            Engine::Tiered if self.machine().has_code(table) => self.machine().run(self, table, question),
            Engine::Tiered => self.warm_up(table, question),
            Engine::Interpreted => self.interpret(table, question),
            #[cfg(feature = "baseline")]
            Engine::Table => self.look_up(table, question),
        }
    }

    /// Interprets a question of a kind that has no code here, and now and then sees whether it should have.
    #[inline]
    fn warm_up(&self, table: MemoTableId, question: Question) -> Word {
        let interpreted = &self.memo.state.tables[table.0 as usize].interpreted;
        let count = interpreted.replace(interpreted.get().wrapping_add(1));
        if count.is_multiple_of(QUESTIONS_BETWEEN_CHECKS)
            && self.compile_if_hot(table, count.min(QUESTIONS_BETWEEN_CHECKS))
        {
            return self.dispatch_with_stack(table, question);
        }
        self.interpret(table, question)
    }

    #[cold]
    fn compile_if_hot(&self, table: MemoTableId, questions: u32) -> bool {
        let dispatcher = self.memo.chain.dispatcher(table);
        let is_hot = !dispatcher.has_no_handler() && dispatcher.is_hot_after(questions);
        if is_hot {
            self.refresh_code(table, ClassId::ANY.index() as u32);
        }
        is_hot
    }

    /// The node's class, or else the whole answer: unknown for a missing input, a failure for a wrong id.
    #[inline]
    pub(super) fn class_or_answer(&self, table: MemoTableId, node: u32) -> Result<u32, Word> {
        match self.machine().class(node) {
            Some(class) => Ok(class),
            None if node == NO_NODE => Err(self.memo.chain.dispatcher(table).kind.unknown),
            None => self.load(node).map_err(|error| self.fail(error)),
        }
    }

    fn retry(&self, table: MemoTableId, question: Question) -> Word {
        let dispatcher = self.memo.chain.dispatcher(table);
        match self.class_or_answer(table, question.node) {
            Ok(_) if dispatcher.has_no_handler() => self.fail(self.no_handler(dispatcher.kind.name, question.node)),
            Ok(class) => {
                let runs_code = match self.memo.state.engine.get() {
                    Engine::Tiered => self.machine().has_code(table),
                    engine => engine == Engine::Compiled,
                };
                if runs_code && !self.machine().covers(table, class) {
                    self.refresh_code(table, class);
                }
                self.dispatch(table, question)
            }
            Err(answer) => answer,
        }
    }

    /// Installs code that covers `class`, regenerating it after a miss, or falls back to the interpreter.
    fn refresh_code(&self, table: MemoTableId, class: u32) {
        let chain = &*self.memo.chain;
        let dispatcher = chain.dispatcher(table);
        if dispatcher.published().is_none_or(|code| !code.covers(class)) {
            self.memo.state.count(|counters| counters.misses += 1);
        }
        let installed = dispatcher.code_for(class).and_then(|regenerated| {
            if let Some(time) = regenerated.compile_time {
                tracing::debug!(kind = dispatcher.kind.name, ?time, "regenerated a dispatcher");
                self.memo.state.count(|counters| {
                    counters.regenerations += 1;
                    counters.compile_time += time;
                });
            }
            self.machine().install(regenerated.code)
        });
        if let Err(reason) = installed {
            chain.no_code.get_or_init(|| {
                if !reason.is_lasting() {
                    tracing::warn!("{reason}; metadata calls use the portable back end");
                }
                reason
            });
            self.memo.state.engine.set(Engine::Interpreted);
        }
    }
}
