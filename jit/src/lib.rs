//! Turns dispatch tables and scalar formulas into machine code with Cranelift, and owns that code.
//!
//! This crate is the internal back end of `vaterite-metadata`, which is what most users want. It knows
//! nothing of relational algebra: only a graph of numbered nodes, each of a numbered class.
//!
//! - A [`Machine`] holds the arrays that generated code reads and writes: the graph, and for each
//!   kind of question a memo table of [`Slot`]s.
//! - A [`Program`] says how one class answers one kind of question: a list of [`Step`]s, tried in order.
//! - [`Code::compile`] turns a memo table's programs into one recursive function.
//! - A [`Runtime`] is the Rust side, to which that function escapes for anything rare.
//! - A [`Calculation`] is several formulas over plain numbers, as one function.
//! - A [`Kernel`] is something else: a filter and a projection over columns, as one loop, for `vaterite-stream`.
//!
//! The interface is safe: wrong ids, classes or memo tables give wrong answers or errors, never undefined behaviour.

#![allow(unsafe_code)]
// What only generated code reads is there without it too.
#![cfg_attr(not(feature = "cranelift"), allow(dead_code))]

mod array;
mod boundary;
mod calculation;
#[cfg_attr(not(feature = "cranelift"), path = "no_code.rs")]
mod code;
#[cfg(feature = "cranelift")]
mod codegen;
mod error;
mod formula;
#[cfg(feature = "cranelift")]
mod kernel;
mod machine;
mod program;
mod word;

pub use boundary::{Callback, Context, Escape, Lend, Runtime};
pub use calculation::Calculation;
pub use code::{Code, CompiledCalculation, is_supported};
pub use error::Error;
pub use formula::{Binary, Formula, Operand, Ranking, Term, Unary};
#[cfg(feature = "cranelift")]
pub use kernel::{InputColumn, Kernel, OutputColumn, Scalar, ScalarOp, ScalarType};
pub use machine::{MAX_FIELDS, MAX_LINKS, Machine, MemoTableId, NO_NODE, NodeData, Question, Slot, SlotIndex};
pub use program::{Amendment, Bounds, Inlined, Keying, MemoTable, Program, Step};
pub use word::Word;
