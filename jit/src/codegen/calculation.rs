//! Emits a calculation, as a function of the addresses of its arguments and of its results.

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::operators::{binary, choose, unary};
use crate::Calculation;
use crate::calculation::{Instruction, Register};

pub(crate) fn signature(convention: CallConv) -> Signature {
    Signature { params: vec![AbiParam::new(I64); 2], returns: Vec::new(), call_conv: convention }
}

pub(crate) fn emit<const ARGUMENTS: usize, const RESULTS: usize>(
    function: &mut Function,
    target: TargetFrontendConfig,
    calculation: &Calculation<ARGUMENTS, RESULTS>,
) {
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(function, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [arguments, results] = [0, 1].map(|position| builder.block_params(entry)[position]);

    // An argument is loaded where it is read, as most are not.
    let read = |builder: &mut FunctionBuilder<'_>, computed: &[Value], register: Register| match register
        .index()
        .checked_sub(ARGUMENTS)
    {
        Some(position) => computed[position],
        None => builder.ins().load(F64, MemFlagsData::trusted(), arguments, offset(register.index())),
    };
    let mut computed: Vec<_> = calculation.constants.iter().map(|&number| builder.ins().f64const(number)).collect();
    for &instruction in &calculation.instructions {
        let mut operand = |register| read(&mut builder, &computed, register);
        let result = match instruction {
            Instruction::Unary(op, x) => {
                let x = operand(x);
                unary(&mut builder, op, x)
            }
            Instruction::Binary(op, operands) => {
                let [a, b] = operands.map(operand);
                binary(&mut builder, op, a, b)
            }
            Instruction::Choose(operands) => {
                let operands = operands.map(operand);
                choose(&mut builder, operands)
            }
        };
        computed.push(result);
    }
    for (position, &register) in calculation.results.iter().enumerate() {
        let result = read(&mut builder, &computed, register);
        builder.ins().store(MemFlagsData::trusted(), result, results, offset(position));
    }
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(target);
}

fn offset(position: usize) -> i32 {
    i32::try_from(position * size_of::<f64>()).expect("no array of formulas is that long")
}
