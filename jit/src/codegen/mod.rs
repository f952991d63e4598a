//! Emits a memo table's dispatcher: one function that, in outline, does this.
//!
//! ```text
//! entry(machine, node, argument, depth, table) -> tag, with the value in machine.value
//!     if the node is past the arrays:       escape Retry
//!     if its slot is done:                  return the answer
//!     if its slot is open:                  escape Cycle
//!     if deep, unloaded or of a new class:  escape Retry
//!     open the slot
//!     switch class:                         each program's steps, unrolled (steps.rs), then its callbacks (calls.rs)
//!     hold the answer within its bounds:    their programs too, where those are inlined (bounds.rs)
//!     if it failed or a cycle is pending: escape Finish
//!     commit the slot and return the answer
//! ```
//!
//! Arrays may move during any call, so their addresses are loaded again afterwards.

mod arithmetic;
mod bounds;
pub(crate) mod calculation;
mod calls;
mod memory;
mod operators;
mod skip;
mod steps;

use std::collections::HashMap;
use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, FuncRef, Function, InstBuilder, JumpTableData, SigRef, Signature, Type, Value,
};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

pub(crate) use self::calls::CallLists;
use self::calls::first_listed;
use crate::boundary::{CYCLE, FINISH, NO_SLOT, RETRY, escape_thunk, slot_thunk};
use crate::machine::{RawClaim, RawMemoTable, RawNode, RawSlot};
use crate::{Bounds, Error, Keying, Machine, MemoTable, MemoTableId, Program, Runtime, Word};

/// After so many generated frames in a row, the runtime gets to check the stack.
const FRAMES_BETWEEN_STACK_CHECKS: i64 = 80;

/// The parameters of a dispatcher, and of `escape_thunk`.
const ENTRY_PARAMETERS: &[Type] = &[I64, I32, I32, I32, I32];

pub(crate) fn signature(convention: CallConv, parameters: &[Type], result: Type) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params.extend(parameters.iter().map(|&parameter| AbiParam::new(parameter)));
    signature.returns.push(AbiParam::new(result));
    signature
}

pub(crate) fn entry_signature(convention: CallConv) -> Signature {
    signature(convention, ENTRY_PARAMETERS, I32)
}

/// An answer in two registers.
#[derive(Clone, Copy)]
struct Answer {
    value: Value,
    tag: Value,
}

struct Emitter<'a, R: Runtime> {
    builder: FunctionBuilder<'a>,
    /// The one whose steps are being emitted. Within an inlined program it is not `own_table`.
    table: MemoTable,
    own_table: MemoTableId,
    itself: FuncRef,
    signatures: HashMap<(&'static [Type], Type), SigRef>,
    machine: Value,
    node: Value,
    argument: Value,
    depth: Value,
    /// Takes the three operands of `escape_thunk`, and returns its result.
    escape: Block,
    /// Releases the open slot after a failure.
    failed: Block,
    /// Takes an answer, memoizes it and returns it.
    commit: Block,
    /// Each takes an answer, bounds it and commits it.
    bounding: Vec<(Arc<Program<R>>, Block)>,
    /// For each block that takes the answer of listed callbacks, the block that tries them.
    calling: Vec<(Block, Block)>,
    tables_needed: usize,
}

/// Fills `function`, and returns how many memo tables a machine needs to run it.
pub(crate) fn emit<R: Runtime>(
    function: &mut Function,
    target: TargetFrontendConfig,
    itself: FuncRef,
    table: MemoTable,
    programs: &[Arc<Program<R>>],
    lists: &CallLists,
) -> Result<usize, Error> {
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(function, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [machine, node, argument, depth] = [0, 1, 2, 3].map(|position| builder.block_params(entry)[position]);
    let mut block_taking = |parameters: &[Type]| {
        let block = builder.create_block();
        parameters.iter().for_each(|&parameter| _ = builder.append_block_param(block, parameter));
        block
    };
    let escape = block_taking(&[I32, I32, I32]);
    let failed = block_taking(&[]);
    let commit = block_taking(&[F64, I32]);
    let mut emitter = Emitter::<R> {
        builder,
        table,
        own_table: table.id,
        itself,
        signatures: HashMap::new(),
        machine,
        node,
        argument,
        depth,
        escape,
        failed,
        commit,
        bounding: Vec::new(),
        calling: Vec::new(),
        tables_needed: 0,
    };
    emitter.dispatcher(programs, lists)?;
    emitter.builder.seal_all_blocks();
    emitter.builder.finalize(target);
    Ok(emitter.tables_needed)
}

impl<R: Runtime> Emitter<'_, R> {
    fn dispatcher(&mut self, programs: &[Arc<Program<R>>], lists: &CallLists) -> Result<(), Error> {
        let retry = self.cold_block();
        let node_count = self.load(I64, self.machine, offset_of!(Machine<R>, nodes.len));
        let node = self.builder.ins().uextend(I64, self.node);
        let is_missing = self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, node, node_count);
        self.leave_if(is_missing, retry);

        let slot = self.find_slot();
        let (address, epoch) = self.probe(slot);

        let row = self.node_address();
        // That of a node which is not loaded wraps around, and so is unseen.
        let class = self.load(I32, row, offset_of!(RawNode, class));
        let class = self.builder.ins().iadd_imm_s(class, -1);
        let is_deep =
            self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, self.depth, FRAMES_BETWEEN_STACK_CHECKS);
        self.leave_if(is_deep, retry);
        let class_count = u32::try_from(programs.len()).map_err(|_| Error::Malformed("there are too many classes"))?;
        let is_unseen = self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, class, i64::from(class_count));
        self.leave_if(is_unseen, retry);

        self.open(address, epoch);
        self.switch(class, programs);
        for (done, block) in std::mem::take(&mut self.calling) {
            self.try_listed(lists, class, block, done);
        }
        for (program, block) in std::mem::take(&mut self.bounding) {
            self.bound(&program, block);
        }
        self.commit(slot);

        self.builder.switch_to_block(retry);
        self.escape_to(RETRY, self.node, self.argument);
        self.builder.set_cold_block(self.failed);
        self.builder.switch_to_block(self.failed);
        let failure = self.int(Word::FAILED_TAG);
        self.escape_to(FINISH, slot, failure);
        self.escape();
        Ok(())
    }

    fn find_slot(&mut self) -> Value {
        if self.table.keying == Keying::ByNode {
            return self.node;
        }
        // As `Machine::claim`.
        let claims = self.table_pointer(self.table.id, offset_of!(RawMemoTable<R>, claims.items));
        let claim = self.element::<RawClaim>(claims, self.node);
        let epoch = self.load(I32, self.machine, offset_of!(Machine<R>, epoch));
        let (unclaimed, claimed, overflow) =
            (self.builder.create_block(), self.builder.create_block(), self.builder.create_block());
        let found = self.builder.create_block();
        let result = self.builder.append_block_param(found, I32);
        let own_slot = self.builder.ins().iadd(self.node, self.node);
        let claim_epoch = self.load(I32, claim, offset_of!(RawClaim, epoch));
        let is_claimed = self.builder.ins().icmp(IntCC::Equal, claim_epoch, epoch);
        self.builder.ins().brif(is_claimed, claimed, &[], unclaimed, &[]);

        self.builder.switch_to_block(unclaimed);
        self.store(epoch, claim, offset_of!(RawClaim, epoch));
        self.store(self.argument, claim, offset_of!(RawClaim, argument));
        self.builder.ins().jump(found, &[own_slot.into()]);

        self.builder.switch_to_block(claimed);
        let claimant = self.load(I32, claim, offset_of!(RawClaim, argument));
        let is_ours = self.builder.ins().icmp(IntCC::Equal, claimant, self.argument);
        self.builder.ins().brif(is_ours, found, &[own_slot.into()], overflow, &[]);

        self.builder.switch_to_block(overflow);
        let table = self.int(self.table.id.0);
        let arguments = [self.machine, self.node, self.argument, table];
        let slot = self.call_rust(slot_thunk::<R> as *const (), &[I64, I32, I32, I32], I32, &arguments);
        let no_slot = self.int(NO_SLOT);
        let is_missing = self.builder.ins().icmp(IntCC::Equal, slot, no_slot);
        let give_up = self.cold_block();
        self.builder.ins().brif(is_missing, give_up, &[], found, &[slot.into()]);
        self.builder.switch_to_block(give_up);
        let failure = self.int(Word::FAILED_TAG);
        self.builder.ins().return_(&[failure]);
        self.builder.switch_to_block(found);
        result
    }

    /// Returns from the function unless the slot is empty. Gives the slot's address and the epoch.
    fn probe(&mut self, slot: Value) -> (Value, Value) {
        let address = self.slot_address(slot);
        let stamp = self.load(I32, address, offset_of!(RawSlot, stamp));
        let epoch = self.load(I32, self.machine, offset_of!(Machine<R>, epoch));
        let (taken, empty, cycle) = (self.builder.create_block(), self.builder.create_block(), self.cold_block());
        let is_empty = self.builder.ins().icmp(IntCC::UnsignedLessThan, stamp, epoch);
        self.builder.ins().brif(is_empty, empty, &[], taken, &[]);

        self.builder.switch_to_block(taken);
        let is_open = self.builder.ins().icmp(IntCC::NotEqual, stamp, epoch);
        self.leave_if(is_open, cycle);
        self.increment(offset_of!(Machine<R>, hits));
        let value = self.load(F64, address, offset_of!(RawSlot, bits));
        let tag = self.load(I32, address, offset_of!(RawSlot, tag));
        self.store(value, self.machine, offset_of!(Machine<R>, value));
        self.builder.ins().return_(&[tag]);

        self.builder.switch_to_block(cycle);
        self.escape_to(CYCLE, slot, slot);
        self.builder.switch_to_block(empty);
        (address, epoch)
    }

    fn switch(&mut self, class: Value, programs: &[Arc<Program<R>>]) {
        let is_dense = self.table.keying == Keying::ByNode;
        let is_skippable = |program: &Program<R>| is_dense && program.only_repeats_input();
        let skippable = (1..u64::BITS).zip(programs).filter(|(_, program)| is_skippable(program));
        let repeating = skippable.fold(0, |mask, (class, _)| mask | 1 << class);

        let mut distinct = Vec::new();
        let mut blocks = HashMap::new();
        let mut cases = Vec::with_capacity(programs.len());
        for program in programs {
            let block = *blocks.entry((!is_skippable(program)).then_some(Arc::as_ptr(program))).or_insert_with(|| {
                if first_listed(program.steps()) == Some(0) {
                    let done = self.bounding_block(program);
                    return self.calling_block(done);
                }
                let block = self.builder.create_block();
                distinct.push((block, program));
                block
            });
            cases.push(self.builder.func.dfg.block_call(block, &[]));
        }
        let out_of_range = self.builder.func.dfg.block_call(self.failed, &[]);
        let jump_table = self.builder.create_jump_table(JumpTableData::new(out_of_range, &cases));
        self.builder.ins().br_table(class, jump_table);

        for (block, program) in distinct {
            self.builder.switch_to_block(block);
            if is_skippable(program) {
                self.skip_repeating(repeating);
            } else {
                let done = self.bounding_block(program);
                self.steps(program.steps(), first_listed(program.steps()), done);
            }
        }
    }

    fn bounding_block(&mut self, program: &Arc<Program<R>>) -> Block {
        if program.bounds() == Bounds::None {
            return self.commit;
        }
        let inlined = |program: &Program<R>| program.inlined().iter().map(|it| Arc::as_ptr(&it.1)).collect::<Vec<_>>();
        let is_alike = |other: &Program<R>| other.bounds() == program.bounds() && inlined(other) == inlined(program);
        self.bounding.iter().find(|(other, _)| is_alike(other)).map(|&(_, block)| block).unwrap_or_else(|| {
            let block = self.answer_block();
            self.bounding.push((program.clone(), block));
            block
        })
    }

    /// Marks the slot at `address` as being answered.
    fn open(&mut self, address: Value, epoch: Value) {
        let open = self.builder.ins().iadd_imm_u(epoch, 1);
        self.store(open, address, offset_of!(RawSlot, stamp));
        let dfs_index = self.increment(offset_of!(Machine<R>, next_dfs_index));
        self.store(dfs_index, address, offset_of!(RawSlot, bits));
    }

    fn close(&mut self, slot: Value, answer: Answer) {
        let address = self.slot_address(slot);
        let epoch = self.load(I32, self.machine, offset_of!(Machine<R>, epoch));
        self.store_answer(answer, epoch, address);
    }

    fn commit(&mut self, slot: Value) {
        let answer = self.enter(self.commit);
        self.store(answer.value, self.machine, offset_of!(Machine<R>, value));
        let is_rare = self.needs_finishing(answer);
        let finish = self.cold_block();
        self.leave_if(is_rare, finish);

        self.close(slot, answer);
        self.builder.ins().return_(&[answer.tag]);

        self.builder.switch_to_block(finish);
        self.escape_to(FINISH, slot, answer.tag);
    }

    /// Not 0 if `answer` is a failure or a cycle is pending.
    fn needs_finishing(&mut self, answer: Answer) -> Value {
        let cycle_pending = self.load(I32, self.machine, offset_of!(Machine<R>, cycle_pending));
        let failure = self.builder.ins().ushr_imm_u(answer.tag, i64::from(Word::FAILED_TAG.trailing_zeros()));
        self.builder.ins().bor(cycle_pending, failure)
    }

    fn escape(&mut self) {
        self.builder.set_cold_block(self.escape);
        self.builder.switch_to_block(self.escape);
        let [first, second, reason] = [0, 1, 2].map(|position| self.builder.block_params(self.escape)[position]);
        let tag = self.call_escape(first, second, reason);
        self.builder.ins().return_(&[tag]);
    }

    fn call_escape(&mut self, first: Value, second: Value, reason: Value) -> Value {
        let arguments = [self.machine, first, second, reason, self.int(self.table.id.0)];
        self.call_rust(escape_thunk::<R> as *const (), ENTRY_PARAMETERS, I32, &arguments)
    }

    fn escape_to(&mut self, reason: u32, first: Value, second: Value) {
        let operands = [first, second, self.int(reason)].map(BlockArg::Value);
        self.builder.ins().jump(self.escape, &operands);
    }

    fn cold_block(&mut self) -> Block {
        let block = self.builder.create_block();
        self.builder.set_cold_block(block);
        block
    }

    /// A block that takes an answer.
    fn answer_block(&mut self) -> Block {
        let block = self.builder.create_block();
        self.builder.append_block_param(block, F64);
        self.builder.append_block_param(block, I32);
        block
    }

    fn enter(&mut self, answer_block: Block) -> Answer {
        self.builder.switch_to_block(answer_block);
        let parameters = self.builder.block_params(answer_block);
        Answer { value: parameters[0], tag: parameters[1] }
    }

    fn jump_with(&mut self, answer_block: Block, answer: Answer) {
        self.builder.ins().jump(answer_block, &[answer.value.into(), answer.tag.into()]);
    }

    /// Branches to `target` if `condition` holds, and otherwise goes on in a new block.
    fn leave_if(&mut self, condition: Value, target: Block) {
        let next = self.builder.create_block();
        self.builder.ins().brif(condition, target, &[], next, &[]);
        self.builder.switch_to_block(next);
    }

    fn int(&mut self, value: u32) -> Value {
        self.builder.ins().iconst(I32, i64::from(value))
    }

    fn call_rust(
        &mut self,
        function: *const (),
        parameters: &'static [Type],
        result: Type,
        arguments: &[Value],
    ) -> Value {
        let address = self.builder.ins().iconst(I64, function.expose_provenance() as i64);
        self.call_at(address, parameters, result, arguments)
    }

    fn call_at(&mut self, address: Value, parameters: &'static [Type], result: Type, arguments: &[Value]) -> Value {
        let convention = self.builder.func.signature.call_conv;
        let signature = *self
            .signatures
            .entry((parameters, result))
            .or_insert_with(|| self.builder.import_signature(signature(convention, parameters, result)));
        let call = self.builder.ins().call_indirect(signature, address, arguments);
        self.builder.inst_results(call)[0]
    }
}
