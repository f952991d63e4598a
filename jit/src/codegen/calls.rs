//! Emits the loop that tries the callbacks with which a program ends.
//!
//! Cranelift cannot inline them, so a call site for each would only take longer to compile. They are listed in memory
//! instead, and all classes share the loop.

use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Type, Value};

use super::Emitter;
use crate::boundary::constant_thunk;
use crate::{MemoTable, Program, Runtime, Step, Word};

/// The parameters of a callback's thunk.
pub(super) const THUNK_PARAMETERS: &[Type] = &[I64, I32, I32, I32, I64];

#[repr(C)]
struct RawCall {
    thunk: usize,
    data: usize,
    position: u32,
}

/// The last callbacks of each class. Generated code has its addresses, so it must live as long as that.
///
/// Moving a `Box` would void the addresses that were taken from it, and moving an `Arc` does not.
pub(crate) struct CallLists {
    /// The address of each class's first call. Each list ends with one that never declines.
    firsts: Arc<[usize]>,
    _calls: Arc<[RawCall]>,
    _unknown: Arc<Word>,
}

/// The position from which `steps` are callbacks, with at most a constant after them.
pub(super) fn first_listed<R: Runtime>(steps: &[Step<R>]) -> Option<usize> {
    let is_listed = |step: &Step<R>| matches!(step, Step::Call(_) | Step::Constant(_));
    let first = steps.iter().rposition(|step| !is_listed(step)).map_or(0, |last| last + 1);
    matches!(steps.get(first), Some(Step::Call(_))).then_some(first)
}

impl CallLists {
    /// It points into `programs`.
    pub(crate) fn of<R: Runtime>(table: MemoTable, programs: &[Arc<Program<R>>]) -> Self {
        let unknown = Arc::new(table.unknown);
        let mut calls = Vec::new();
        let constant = |word: &Word| (constant_thunk::<R> as *const (), std::ptr::from_ref(word).cast::<()>());
        let mut list = |program: &Arc<Program<R>>| {
            let start = calls.len();
            let steps = program.steps();
            let first = first_listed(steps).unwrap_or(steps.len());
            let listed = steps[first..].iter().map(|step| match step {
                Step::Call(callback) => (callback.thunk as *const (), callback.data()),
                Step::Constant(word) => constant(word),
                _ => unreachable!("only those are listed"),
            });
            calls.extend(listed.chain([constant(&unknown)]).zip(first as u32..).map(|((thunk, data), position)| {
                RawCall { thunk: thunk.expose_provenance(), data: data.expose_provenance(), position }
            }));
            start
        };
        let starts: Vec<usize> = programs.iter().map(&mut list).collect();
        let calls = Arc::<[RawCall]>::from(calls);
        let firsts = starts.into_iter().map(|start| calls[start..].as_ptr().expose_provenance()).collect();
        Self { firsts, _calls: calls, _unknown: unknown }
    }
}

impl<R: Runtime> Emitter<'_, R> {
    /// The block that tries the listed callbacks of the node's class, and goes on to `done` with the answer.
    pub(super) fn calling_block(&mut self, done: Block) -> Block {
        self.calling.iter().find(|(known, _)| *known == done).map(|&(_, block)| block).unwrap_or_else(|| {
            let block = self.builder.create_block();
            self.calling.push((done, block));
            block
        })
    }

    /// Fills `block`. `class` must have been checked against the number of programs.
    pub(super) fn try_listed(&mut self, lists: &CallLists, class: Value, block: Block, done: Block) {
        self.builder.switch_to_block(block);
        let firsts = self.builder.ins().iconst(I64, lists.firsts.as_ptr().expose_provenance() as i64);
        let first = self.element::<usize>(firsts, class);
        let first = self.load(I64, first, 0);
        let attempt = self.builder.create_block();
        let call = self.builder.append_block_param(attempt, I64);
        self.builder.ins().jump(attempt, &[first.into()]);

        self.builder.switch_to_block(attempt);
        let thunk = self.load(I64, call, offset_of!(RawCall, thunk));
        let data = self.load(I64, call, offset_of!(RawCall, data));
        let position = self.load(I32, call, offset_of!(RawCall, position));
        let tag = self.call_at(thunk, THUNK_PARAMETERS, I32, &[self.machine, self.node, self.argument, position, data]);
        let answer = self.delivered(tag);
        let answered = self.builder.ins().icmp_imm_u(IntCC::NotEqual, tag, i64::from(Word::DECLINED_TAG));
        self.answer_if(answered, answer, done);
        let next = self.builder.ins().iadd_imm_u(call, size_of::<RawCall>() as i64);
        self.builder.ins().jump(attempt, &[next.into()]);
    }
}
