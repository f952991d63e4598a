//! Emits the operators of formulas. They must agree with those of `formula.rs` to the bit.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_frontend::FunctionBuilder;

use super::signature;
use crate::formula::{ceil, floor, ln, log2, pow};
use crate::{Binary, Unary};

pub(super) fn comparison(op: Binary) -> Option<FloatCC> {
    match op {
        Binary::Less => Some(FloatCC::LessThan),
        Binary::LessOrEqual => Some(FloatCC::LessThanOrEqual),
        Binary::Equal => Some(FloatCC::Equal),
        _ => None,
    }
}

pub(super) fn unary(builder: &mut FunctionBuilder<'_>, op: Unary, x: Value) -> Value {
    // Not every processor has instructions that round.
    let function: extern "C" fn(f64) -> f64 = match op {
        Unary::Negate => return builder.ins().fneg(x),
        Unary::Ln => ln,
        Unary::Log2 => log2,
        Unary::Ceil => ceil,
        Unary::Floor => floor,
    };
    call(builder, function as *const (), [x])
}

pub(super) fn binary(builder: &mut FunctionBuilder<'_>, op: Binary, a: Value, b: Value) -> Value {
    let comparison = match op {
        Binary::Add => return builder.ins().fadd(a, b),
        Binary::Subtract => return builder.ins().fsub(a, b),
        Binary::Multiply => return builder.ins().fmul(a, b),
        Binary::Divide => return builder.ins().fdiv(a, b),
        Binary::Min => return builder.ins().fmin(a, b),
        Binary::Max => return builder.ins().fmax(a, b),
        Binary::Pow => return call(builder, pow as *const (), [a, b]),
        Binary::Or => {
            let is_unknown = builder.ins().fcmp(FloatCC::Unordered, a, a);
            return builder.ins().select(is_unknown, b, a);
        }
        Binary::Less | Binary::LessOrEqual | Binary::Equal => comparison(op).expect("those are the comparisons"),
    };
    let holds = builder.ins().fcmp(comparison, a, b);
    let [one, zero] = [1.0, 0.0].map(|x| builder.ins().f64const(x));
    let truth = builder.ins().select(holds, one, zero);
    unless_unknown(builder, a, b, truth)
}

pub(super) fn choose(builder: &mut FunctionBuilder<'_>, [condition, then, otherwise]: [Value; 3]) -> Value {
    let zero = builder.ins().f64const(0.0);
    let is_zero = builder.ins().fcmp(FloatCC::Equal, condition, zero);
    let chosen = builder.ins().select(is_zero, otherwise, then);
    unless_unknown(builder, condition, condition, chosen)
}

/// `result`, or NaN if `a` or `b` is.
fn unless_unknown(builder: &mut FunctionBuilder<'_>, a: Value, b: Value, result: Value) -> Value {
    let is_unknown = builder.ins().fcmp(FloatCC::Unordered, a, b);
    let unknown = builder.ins().f64const(f64::NAN);
    builder.ins().select(is_unknown, unknown, result)
}

/// Calls a C function of so many numbers.
fn call<const COUNT: usize>(
    builder: &mut FunctionBuilder<'_>,
    function: *const (),
    arguments: [Value; COUNT],
) -> Value {
    let signature = builder.import_signature(signature(builder.func.signature.call_conv, &[F64; COUNT], F64));
    let address = builder.ins().iconst(I64, function.expose_provenance() as i64);
    let call = builder.ins().call_indirect(signature, address, &arguments);
    builder.inst_results(call)[0]
}
