//! From a question that the memo lacks to a back end, and what compiled code leaves to Rust.

use std::cell::Cell;
use std::marker::PhantomData;

use vaterite_algebra::with_stack;
use vaterite_jit::{Escape, LaneId, NO_NODE, Question, Runtime, SlotIndex, Word};

use super::memo::Engine;
use crate::{Host, Query};

/// Ties generated code to queries on the host `H`.
pub(crate) struct Hosted<H>(PhantomData<fn(H)>);

impl<H: Host> Runtime for Hosted<H> {
    type Context<'a> = Query<'a, H>;

    #[inline]
    fn slot(query: &Query<'_, H>, lane: LaneId, question: Question) -> SlotIndex {
        query.memo.extra_slot(lane, question)
    }

    fn escape(query: &Query<'_, H>, lane: LaneId, reason: Escape) -> Word {
        match reason {
            Escape::Retry(question) => query.retry(lane, question),
            Escape::Cycle(slot) => query.meet_cycle(lane, slot),
            Escape::Finish(slot, word) => query.finish(lane, slot, word),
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
    pub(super) fn dispatch(&self, lane: LaneId, question: Question) -> Word {
        let (start, length) = self.memo.roomy_stack.get();
        if stack_address().wrapping_sub(start) >= length {
            return self.dispatch_with_room(lane, question);
        }
        self.run_engine(lane, question)
    }

    pub(super) fn is_answering(&self) -> bool {
        self.memo.roomy_stack.get().1 != 0
    }

    /// Makes sure of the stack once for many levels of calls.
    #[inline(never)]
    fn dispatch_with_room(&self, lane: LaneId, question: Question) -> Word {
        /// A quarter of what `with_stack` guarantees, which leaves the rest to the deepest handler.
        const TRUSTED_BYTES: usize = 64 * 1024;
        struct Restore<'a>(&'a Cell<(usize, usize)>, (usize, usize));

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }

        with_stack(|| {
            let room = &self.memo.roomy_stack;
            let _restore = Restore(room, room.replace((stack_address().saturating_sub(TRUSTED_BYTES), TRUSTED_BYTES)));
            self.run_engine(lane, question)
        })
    }

    #[inline(always)]
    fn run_engine(&self, lane: LaneId, question: Question) -> Word {
        match self.memo.engine.get() {
            Engine::Compiled => self.machine().run(self, lane, question),
            Engine::Interpreted => self.interpret(lane, question),
            #[cfg(feature = "baseline")]
            Engine::Table => self.look_up(lane, question),
        }
    }

    /// The node's class, or else the whole answer: unknown for a missing input, a failure for a wrong id.
    #[inline]
    pub(super) fn class_or_answer(&self, lane: LaneId, node: u32) -> Result<u32, Word> {
        match self.machine().class(node) {
            Some(class) => Ok(class),
            None if node == NO_NODE => Err(self.memo.chain.dispatcher(lane).kind.unknown),
            None => self.load_up_to(node).map_err(|error| self.fail(error)),
        }
    }

    fn retry(&self, lane: LaneId, question: Question) -> Word {
        let dispatcher = self.memo.chain.dispatcher(lane);
        match self.class_or_answer(lane, question.node) {
            Ok(_) if dispatcher.has_no_handler() => self.fail(self.no_handler(dispatcher.kind.name, question.node)),
            Ok(class) => {
                if self.memo.engine.get() == Engine::Compiled && !self.machine().covers(lane, class) {
                    self.refresh_code(lane, class);
                }
                self.dispatch(lane, question)
            }
            Err(answer) => answer,
        }
    }

    /// Takes up code that covers `class`, regenerating it after a miss, or falls back to the interpreter.
    fn refresh_code(&self, lane: LaneId, class: u32) {
        let chain = &*self.memo.chain;
        let dispatcher = chain.dispatcher(lane);
        if dispatcher.published().is_none_or(|code| !code.covers(class)) {
            self.memo.count(|counters| counters.misses += 1);
        }
        let installed = dispatcher.code_for(chain, class).and_then(|regenerated| {
            if let Some(time) = regenerated.compile_time {
                tracing::debug!(kind = dispatcher.kind.name, ?time, "regenerated a dispatcher");
                self.memo.count(|counters| {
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
            self.memo.engine.set(Engine::Interpreted);
        }
    }
}
