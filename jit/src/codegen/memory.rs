//! Loads from and stores to the machine. `machine/mod.rs` states why each address is in bounds.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};

use super::{Answer, Emitter};
use crate::machine::{RawMemoTable, RawNode, RawSlot};
use crate::{Machine, MemoTableId, NO_NODE, Runtime};

impl<R: Runtime> Emitter<'_, R> {
    pub(super) fn load(&mut self, data_type: Type, base: Value, offset: usize) -> Value {
        let (base, offset) = self.displaced(base, offset);
        self.builder.ins().load(data_type, MemFlagsData::trusted(), base, offset)
    }

    pub(super) fn store(&mut self, value: Value, base: Value, offset: usize) {
        let (base, offset) = self.displaced(base, offset);
        self.builder.ins().store(MemFlagsData::trusted(), value, base, offset);
    }

    fn displaced(&mut self, base: Value, offset: usize) -> (Value, i32) {
        match i32::try_from(offset) {
            Ok(offset) => (base, offset),
            Err(_) => (self.builder.ins().iadd_imm_u(base, offset as i64), 0),
        }
    }

    /// Adds one to a counter of the machine, and gives its old value.
    pub(super) fn increment(&mut self, offset: usize) -> Value {
        let old = self.load(I64, self.machine, offset);
        let new = self.builder.ins().iadd_imm_u(old, 1);
        self.store(new, self.machine, offset);
        old
    }

    pub(super) fn element_offset<T>(&mut self, index: Value) -> Value {
        const { assert!(size_of::<T>().is_power_of_two()) };
        let index = self.builder.ins().uextend(I64, index);
        self.builder.ins().ishl_imm_u(index, i64::from(size_of::<T>().trailing_zeros()))
    }

    pub(super) fn element<T>(&mut self, items: Value, index: Value) -> Value {
        let offset = self.element_offset::<T>(index);
        self.builder.ins().iadd(items, offset)
    }

    /// Loads a pointer from a memo table. Every use of a memo table passes here, so that `install` can check it.
    pub(super) fn table_pointer(&mut self, table: MemoTableId, offset: usize) -> Value {
        let index = table.0 as usize;
        self.tables_needed = self.tables_needed.max(index + 1);
        let tables = self.load(I64, self.machine, offset_of!(Machine<R>, first_table));
        self.load(I64, tables, index * size_of::<RawMemoTable<R>>() + offset)
    }

    pub(super) fn slots(&mut self) -> Value {
        self.table_pointer(self.table.id, offset_of!(RawMemoTable<R>, slots.items))
    }

    pub(super) fn slot_address(&mut self, slot: Value) -> Value {
        let slots = self.slots();
        self.element::<RawSlot>(slots, slot)
    }

    pub(super) fn store_answer(&mut self, answer: Answer, epoch: Value, slot_address: Value) {
        self.store(epoch, slot_address, offset_of!(RawSlot, stamp));
        self.store(answer.tag, slot_address, offset_of!(RawSlot, tag));
        self.store(answer.value, slot_address, offset_of!(RawSlot, bits));
    }

    pub(super) fn node_address(&mut self) -> Value {
        let nodes = self.load(I64, self.machine, offset_of!(Machine<R>, nodes.items));
        self.element::<RawNode>(nodes, self.node)
    }

    pub(super) fn field(&mut self, position: u32) -> Value {
        let row = self.node_address();
        let start = self.load(I32, row, offset_of!(RawNode, fields_start));
        let fields = self.load(I64, self.machine, offset_of!(Machine<R>, fields.items));
        let first = self.element::<f64>(fields, start);
        self.load(F64, first, position as usize * size_of::<f64>())
    }

    pub(super) fn link_count(&mut self) -> Value {
        let row = self.node_address();
        self.load(I32, row, offset_of!(RawNode, link_count))
    }

    /// The node and the argument of the link at `position`, which is below `MAX_LINKS`.
    pub(super) fn link(&mut self, position: u32) -> [Value; 2] {
        let row = self.node_address();
        let start = self.load(I32, row, offset_of!(RawNode, inputs_start));
        let count = self.load(I32, row, offset_of!(RawNode, input_count));
        let first = self.builder.ins().iadd(start, count);
        let inputs = self.load(I64, self.machine, offset_of!(Machine<R>, inputs.items));
        let links = self.element::<u32>(inputs, first);
        [0, 1].map(|part| self.load(I32, links, (2 * position as usize + part) * size_of::<u32>()))
    }

    pub(super) fn input_count(&mut self) -> Value {
        let row = self.node_address();
        self.load(I32, row, offset_of!(RawNode, input_count))
    }

    /// The input at a position that was just checked against `input_count`.
    pub(super) fn checked_input(&mut self, position: Value) -> Value {
        let row = self.node_address();
        let start = self.load(I32, row, offset_of!(RawNode, inputs_start));
        let index = self.builder.ins().iadd(start, position);
        let inputs = self.load(I64, self.machine, offset_of!(Machine<R>, inputs.items));
        let address = self.element::<u32>(inputs, index);
        self.load(I32, address, 0)
    }

    /// The input at `position`, or `NO_NODE`.
    pub(super) fn input(&mut self, position: u32) -> Value {
        if position < 2 {
            let row = self.node_address();
            return self.load(I32, row, offset_of!(RawNode, leading_inputs) + position as usize * size_of::<u32>());
        }
        let (present, found) = (self.builder.create_block(), self.builder.create_block());
        let input = self.builder.append_block_param(found, I32);
        let position = self.int(position);
        let count = self.input_count();
        let missing = self.int(NO_NODE);
        let exists = self.builder.ins().icmp(IntCC::UnsignedLessThan, position, count);
        self.builder.ins().brif(exists, present, &[], found, &[missing.into()]);
        self.builder.switch_to_block(present);
        let loaded = self.checked_input(position);
        self.builder.ins().jump(found, &[loaded.into()]);
        self.builder.switch_to_block(found);
        input
    }
}
