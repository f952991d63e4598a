//! Emits a kernel. An expression has no branches: each part is a value and a flag that says whether it is not NULL.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData, Signature, Type, Value};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use super::{FAULT, RawColumn, Scalar, ScalarOp, ScalarType};
use crate::Error;

const ILL_TYPED: Error = Error::Malformed("an operation does not take operands of these types");
/// Values need not be aligned.
const DATA: MemFlagsData = MemFlagsData::new().with_notrap();

pub(super) fn signature(convention: CallConv) -> Signature {
    crate::codegen::signature(convention, &[I64, I64, I64], I64)
}

/// A boolean, like `is_valid`, is a byte that is 0 or 1.
#[derive(Clone, Copy)]
struct Cell {
    data_type: ScalarType,
    value: Value,
    is_valid: Value,
}

struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    types: &'a [ScalarType],
    columns: Value,
    row: Value,
    /// The inputs that this row has loaded.
    loaded: Vec<Option<Cell>>,
    has_faulted: Variable,
}

fn machine_type(data_type: ScalarType) -> Result<Type, Error> {
    match data_type {
        ScalarType::Boolean => Ok(I8),
        ScalarType::Signed(bytes @ (1 | 2 | 4 | 8)) | ScalarType::Unsigned(bytes @ (1 | 2 | 4 | 8)) => {
            Type::int_with_byte_size(bytes.into()).ok_or(ILL_TYPED)
        }
        ScalarType::Float(4) => Ok(F32),
        ScalarType::Float(8) => Ok(F64),
        _ => Err(ILL_TYPED),
    }
}

/// Fills `function`, and returns the types of the outputs.
pub(super) fn emit(
    function: &mut Function,
    target: TargetFrontendConfig,
    types: &[ScalarType],
    filter: Option<&Scalar>,
    outputs: &[Scalar],
) -> Result<Vec<ScalarType>, Error> {
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(function, &mut scratch);
    let [entry, head, test, keep, next, exit] = [(); 6].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [columns, rows, selection] = [0, 1, 2].map(|position| builder.block_params(entry)[position]);
    let [position, kept, has_faulted] = [I64, I64, I8].map(|data_type| {
        let (variable, zero) = (builder.declare_var(data_type), builder.ins().iconst(data_type, 0));
        builder.def_var(variable, zero);
        variable
    });
    builder.ins().jump(head, &[]);

    builder.switch_to_block(head);
    let row = builder.use_var(position);
    let has_more = builder.ins().icmp(IntCC::UnsignedLessThan, row, rows);
    builder.ins().brif(has_more, test, &[], exit, &[]);

    builder.switch_to_block(test);
    let mut emitter = Emitter { builder, types, columns, row, loaded: vec![None; types.len()], has_faulted };
    let always = emitter.flag(true);
    let passes = filter.map_or(Ok(always), |filter| emitter.is_true(filter, always))?;
    emitter.builder.ins().brif(passes, keep, &[], next, &[]);

    emitter.builder.switch_to_block(keep);
    let (place, mut output_types) = (emitter.builder.use_var(kept), Vec::new());
    for (column, output) in (types.len()..).zip(outputs) {
        let cell = emitter.scalar(output, always)?;
        emitter.write(column, place, cell)?;
        output_types.push(cell.data_type);
    }
    let (address, narrow) = (emitter.element(selection, place, I32), emitter.builder.ins().ireduce(I32, row));
    let mut builder = emitter.builder;
    builder.ins().store(DATA, narrow, address, 0);
    for (variable, old, from, to) in [(kept, place, None, next), (position, row, Some(next), head)] {
        from.inspect(|&block| builder.switch_to_block(block));
        let new = builder.ins().iadd_imm_u(old, 1);
        builder.def_var(variable, new);
        builder.ins().jump(to, &[]);
    }

    builder.switch_to_block(exit);
    let (has_faulted, fault, kept) =
        (builder.use_var(has_faulted), builder.ins().iconst(I64, FAULT), builder.use_var(kept));
    let result = builder.ins().select(has_faulted, fault, kept);
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    builder.finalize(target);
    Ok(output_types)
}

impl Emitter<'_> {
    fn flag(&mut self, is_set: bool) -> Value {
        self.builder.ins().iconst(I8, i64::from(is_set))
    }

    fn not(&mut self, flag: Value) -> Value {
        self.builder.ins().bxor_imm_u(flag, 1)
    }

    /// The low bits of `bits`, as a value of `data_type`.
    fn constant(&mut self, data_type: Type, bits: u64) -> Value {
        match data_type {
            F32 => self.builder.ins().f32const(f32::from_bits(bits as u32)),
            F64 => self.builder.ins().f64const(f64::from_bits(bits)),
            _ => self.builder.ins().iconst(data_type, (bits & u64::MAX >> (64 - data_type.bits())) as i64),
        }
    }

    fn field(&mut self, column: usize, offset: usize) -> Value {
        let address = self.builder.ins().iadd_imm_u(self.columns, (column * size_of::<RawColumn>() + offset) as i64);
        self.builder.ins().load(I64, MemFlagsData::trusted(), address, 0)
    }

    fn element(&mut self, items: Value, index: Value, data_type: Type) -> Value {
        let offset = self.builder.ins().ishl_imm_u(index, i64::from(data_type.bytes().trailing_zeros()));
        self.builder.ins().iadd(items, offset)
    }

    /// The address of the byte that holds a bit, and that byte. A shift of it uses only the low three bits of its amount.
    fn byte_of_bit(&mut self, bits: Value, index: Value) -> (Value, Value) {
        let offset = self.builder.ins().ushr_imm_u(index, 3);
        let address = self.builder.ins().iadd(bits, offset);
        (address, self.builder.ins().load(I8, DATA, address, 0))
    }

    fn read_bit(&mut self, bits: Value, index: Value) -> Value {
        let (_, byte) = self.byte_of_bit(bits, index);
        let shifted = self.builder.ins().ushr(byte, index);
        self.builder.ins().band_imm_u(shifted, 1)
    }

    fn set_bit(&mut self, bits: Value, index: Value, flag: Value) {
        let ((address, byte), bit) = (self.byte_of_bit(bits, index), self.builder.ins().ishl(flag, index));
        let merged = self.builder.ins().bor(byte, bit);
        self.builder.ins().store(DATA, merged, address, 0);
    }

    fn read(&mut self, column: usize) -> Result<Cell, Error> {
        let data_type = *self.types.get(column).ok_or(Error::Malformed("there is no such input"))?;
        if let Some(cell) = self.loaded[column] {
            return Ok(cell);
        }
        let [values, first, validity, first_valid, mask] = [
            offset_of!(RawColumn, values),
            offset_of!(RawColumn, first),
            offset_of!(RawColumn, validity),
            offset_of!(RawColumn, first_valid),
            offset_of!(RawColumn, valid_mask),
        ]
        .map(|offset| self.field(column, offset));
        let [index, bit] = [first, first_valid].map(|first| self.builder.ins().iadd(first, self.row));
        let value = match (data_type, machine_type(data_type)?) {
            (ScalarType::Boolean, _) => self.read_bit(values, index),
            (_, stored) => {
                let address = self.element(values, index, stored);
                self.builder.ins().load(stored, DATA, address, 0)
            }
        };
        let bit = self.builder.ins().band(bit, mask);
        let cell = Cell { data_type, value, is_valid: self.read_bit(validity, bit) };
        Ok(*self.loaded[column].insert(cell))
    }

    fn write(&mut self, column: usize, place: Value, cell: Cell) -> Result<(), Error> {
        let [values, validity] =
            [offset_of!(RawColumn, values), offset_of!(RawColumn, validity)].map(|it| self.field(column, it));
        self.set_bit(validity, place, cell.is_valid);
        if cell.data_type == ScalarType::Boolean {
            self.set_bit(values, place, cell.value);
        } else {
            let address = self.element(values, place, machine_type(cell.data_type)?);
            self.builder.ins().store(DATA, cell.value, address, 0);
        }
        Ok(())
    }

    fn fault_if(&mut self, flags: [Value; 3]) {
        let faults = self.builder.ins().band(flags[0], flags[1]);
        let (faults, before) = (self.builder.ins().band(faults, flags[2]), self.builder.use_var(self.has_faulted));
        let after = self.builder.ins().bor(before, faults);
        self.builder.def_var(self.has_faulted, after);
    }

    fn is_true(&mut self, condition: &Scalar, is_used: Value) -> Result<Value, Error> {
        let cell = self.scalar(condition, is_used)?;
        (cell.data_type == ScalarType::Boolean)
            .then(|| self.builder.ins().band(cell.value, cell.is_valid))
            .ok_or(ILL_TYPED)
    }

    /// It faults only on the rows where `is_used` is set.
    fn scalar(&mut self, scalar: &Scalar, is_used: Value) -> Result<Cell, Error> {
        Ok(match scalar {
            &Scalar::Input(column) => self.read(column)?,
            &Scalar::Constant(data_type, bits) => {
                let mask = if data_type == ScalarType::Boolean { 1 } else { u64::MAX };
                let value = self.constant(machine_type(data_type)?, bits.unwrap_or(0) & mask);
                Cell { data_type, value, is_valid: self.flag(bits.is_some()) }
            }
            Scalar::Binary(op, operands) => {
                let (a, b) = (self.scalar(&operands[0], is_used)?, self.scalar(&operands[1], is_used)?);
                if a.data_type != b.data_type {
                    return Err(ILL_TYPED);
                }
                self.binary(*op, a, b, is_used)?
            }
            Scalar::Not(operand) => match self.scalar(operand, is_used)? {
                cell @ Cell { data_type: ScalarType::Boolean, .. } => Cell { value: self.not(cell.value), ..cell },
                _ => return Err(ILL_TYPED),
            },
            Scalar::Negate(operand) => {
                let cell = self.scalar(operand, is_used)?;
                match cell.data_type {
                    ScalarType::Signed(_) => {
                        let zero = Cell { value: self.constant(machine_type(cell.data_type)?, 0), ..cell };
                        self.binary(ScalarOp::Subtract, zero, cell, is_used)?
                    }
                    ScalarType::Float(_) => Cell { value: self.builder.ins().fneg(cell.value), ..cell },
                    _ => return Err(ILL_TYPED),
                }
            }
            Scalar::IsNull(operand) => {
                let is_valid = self.scalar(operand, is_used)?.is_valid;
                Cell { data_type: ScalarType::Boolean, value: self.not(is_valid), is_valid: self.flag(true) }
            }
            Scalar::Widen(data_type, operand) => {
                let cell = self.scalar(operand, is_used)?;
                Cell { data_type: *data_type, value: self.widen(cell, *data_type)?, ..cell }
            }
            Scalar::If(parts) => {
                let holds = self.is_true(&parts[0], is_used)?;
                let used = [holds, self.not(holds)].map(|is_chosen| self.builder.ins().band(is_used, is_chosen));
                let (then, otherwise) = (self.scalar(&parts[1], used[0])?, self.scalar(&parts[2], used[1])?);
                if then.data_type != otherwise.data_type {
                    return Err(ILL_TYPED);
                }
                let value = self.builder.ins().select(holds, then.value, otherwise.value);
                Cell { value, is_valid: self.builder.ins().select(holds, then.is_valid, otherwise.is_valid), ..then }
            }
        })
    }

    fn widen(&mut self, cell: Cell, data_type: ScalarType) -> Result<Value, Error> {
        use ScalarType::{Float, Signed, Unsigned};
        let (target, ins) = (machine_type(data_type)?, self.builder.ins());
        Ok(match (cell.data_type, data_type) {
            (from, to) if from == to => cell.value,
            (Signed(from), Signed(to)) if from < to => ins.sextend(target, cell.value),
            (Unsigned(from), Signed(to) | Unsigned(to)) if from < to => ins.uextend(target, cell.value),
            (Signed(_), Float(_)) => ins.fcvt_from_sint(target, cell.value),
            (Unsigned(_), Float(_)) => ins.fcvt_from_uint(target, cell.value),
            (Float(4), Float(8)) => ins.fpromote(target, cell.value),
            _ => return Err(ILL_TYPED),
        })
    }

    fn binary(&mut self, op: ScalarOp, a: Cell, b: Cell, is_used: Value) -> Result<Cell, Error> {
        let is_valid = self.builder.ins().band(a.is_valid, b.is_valid);
        let truth = |value, is_valid| Cell { data_type: ScalarType::Boolean, value, is_valid };
        let value = match (op, a.data_type) {
            (ScalarOp::Equal | ScalarOp::Less, _) => return Ok(truth(self.compare(op, a, b)?, is_valid)),
            (ScalarOp::Same, _) => {
                let is_equal = self.compare(ScalarOp::Equal, a, b)?;
                let equally_null = self.builder.ins().icmp(IntCC::Equal, a.is_valid, b.is_valid);
                return Ok(truth(self.builder.ins().select(is_valid, is_equal, equally_null), self.flag(true)));
            }
            (ScalarOp::And | ScalarOp::Or, ScalarType::Boolean) => {
                let [decided_by_a, decided_by_b] = [a, b].map(|cell| {
                    let decides = if op == ScalarOp::Or { cell.value } else { self.not(cell.value) };
                    self.builder.ins().band(decides, cell.is_valid)
                });
                let is_decided = self.builder.ins().bor(decided_by_a, decided_by_b);
                let value = if op == ScalarOp::Or { is_decided } else { self.not(is_decided) };
                return Ok(truth(value, self.builder.ins().bor(is_decided, is_valid)));
            }
            (_, ScalarType::Float(_)) => {
                let value = match (op, self.builder.ins()) {
                    (ScalarOp::Add, ins) => ins.fadd(a.value, b.value),
                    (ScalarOp::Subtract, ins) => ins.fsub(a.value, b.value),
                    (ScalarOp::Multiply, ins) => ins.fmul(a.value, b.value),
                    (ScalarOp::Divide, ins) => ins.fdiv(a.value, b.value),
                    _ => return Err(ILL_TYPED),
                };
                let is_nan = self.builder.ins().fcmp(FloatCC::Unordered, value, value);
                self.fault_if([is_nan, is_valid, is_used]);
                value
            }
            (ScalarOp::And | ScalarOp::Or, _) | (_, ScalarType::Boolean) => return Err(ILL_TYPED),
            (ScalarOp::Add | ScalarOp::Subtract | ScalarOp::Multiply, data_type) => {
                let (value, overflows) = match (op, matches!(data_type, ScalarType::Signed(_)), self.builder.ins()) {
                    (ScalarOp::Add, true, ins) => ins.sadd_overflow(a.value, b.value),
                    (ScalarOp::Add, false, ins) => ins.uadd_overflow(a.value, b.value),
                    (ScalarOp::Subtract, true, ins) => ins.ssub_overflow(a.value, b.value),
                    (ScalarOp::Subtract, false, ins) => ins.usub_overflow(a.value, b.value),
                    (_, true, ins) => ins.smul_overflow(a.value, b.value),
                    (_, false, ins) => ins.umul_overflow(a.value, b.value),
                };
                self.fault_if([overflows, is_valid, is_used]);
                value
            }
            (ScalarOp::Divide | ScalarOp::Remainder, _) => self.divide(op, a, b, [is_valid, is_used])?,
        };
        Ok(Cell { value, is_valid, ..a })
    }

    /// It divides by 1 in place of a divisor on which the machine would trap.
    fn divide(&mut self, op: ScalarOp, a: Cell, b: Cell, [is_valid, is_used]: [Value; 2]) -> Result<Value, Error> {
        let (data_type, is_signed) = (machine_type(a.data_type)?, matches!(a.data_type, ScalarType::Signed(_)));
        let [by_zero, by_minus_one, of_least] =
            [(b, 0), (b, u64::MAX), (a, 1 << (data_type.bits() - 1))].map(|(cell, bits)| {
                let constant = self.constant(data_type, bits);
                self.builder.ins().icmp(IntCC::Equal, cell.value, constant)
            });
        let overflows = self.builder.ins().band(by_minus_one, of_least);
        let traps = if is_signed { self.builder.ins().bor(by_zero, overflows) } else { by_zero };
        self.fault_if([if op == ScalarOp::Divide { traps } else { by_zero }, is_valid, is_used]);
        let one = self.constant(data_type, 1);
        let divisor = self.builder.ins().select(traps, one, b.value);
        Ok(match (op, is_signed, self.builder.ins()) {
            (ScalarOp::Divide, true, ins) => ins.sdiv(a.value, divisor),
            (ScalarOp::Divide, false, ins) => ins.udiv(a.value, divisor),
            (_, true, ins) => ins.srem(a.value, divisor),
            (_, false, ins) => ins.urem(a.value, divisor),
        })
    }

    fn compare(&mut self, op: ScalarOp, a: Cell, b: Cell) -> Result<Value, Error> {
        let condition = match (op, a.data_type) {
            (ScalarOp::Equal, _) => IntCC::Equal,
            (_, ScalarType::Boolean | ScalarType::Unsigned(_)) => IntCC::UnsignedLessThan,
            _ => IntCC::SignedLessThan,
        };
        let (a, b) = (self.ordered(a)?, self.ordered(b)?);
        Ok(self.builder.ins().icmp(condition, a, b))
    }

    /// An integer with the value's order. That of a float is its magnitude with its sign, so both zeros give 0. Any NaN
    /// gives the greatest.
    fn ordered(&mut self, cell: Cell) -> Result<Value, Error> {
        let ScalarType::Float(bytes) = cell.data_type else { return Ok(cell.value) };
        let integer = machine_type(ScalarType::Signed(bytes))?;
        let bits = self.builder.ins().bitcast(integer, MemFlagsData::new(), cell.value);
        let all_but_sign = self.constant(integer, (1 << (integer.bits() - 1)) - 1);
        let magnitude = self.builder.ins().band(bits, all_but_sign);
        let is_positive = self.builder.ins().icmp(IntCC::Equal, bits, magnitude);
        let negated = self.builder.ins().ineg(magnitude);
        let number = self.builder.ins().select(is_positive, magnitude, negated);
        let is_nan = self.builder.ins().fcmp(FloatCC::Unordered, cell.value, cell.value);
        Ok(self.builder.ins().select(is_nan, all_but_sign, number))
    }
}
