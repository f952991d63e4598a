//! Stands in for `code.rs` where the feature `cranelift` is left out: compiling always fails.

use std::sync::Arc;

use crate::machine::Entry;
use crate::{Calculation, Error, MemoTable, MemoTableId, Program, Runtime};

/// The compiled dispatcher of one memo table. This build cannot make one.
pub struct Code<R: Runtime> {
    pub(crate) table: MemoTable,
    pub(crate) entry: Entry<R>,
    pub(crate) tables_needed: usize,
    pub(crate) inlined_tables: Vec<MemoTableId>,
}

/// Whether Cranelift can generate code for this machine.
pub fn is_supported() -> bool {
    false
}

fn left_out() -> Error {
    Error::Unsupported("this build lacks the feature `cranelift`".into())
}

impl<R: Runtime> Code<R> {
    /// Fails.
    pub fn compile(_: MemoTable, _: Vec<Arc<Program<R>>>) -> Result<Self, Error> {
        Err(left_out())
    }

    /// It covers no class.
    pub fn covers(&self, _class: u32) -> bool {
        false
    }

    /// Fails.
    pub fn ir(&self) -> Result<String, Error> {
        Err(left_out())
    }
}

/// The machine code of a [`Calculation`]. This build cannot make any.
pub enum CompiledCalculation<const ARGUMENTS: usize, const RESULTS: usize> {}

impl<const ARGUMENTS: usize, const RESULTS: usize> CompiledCalculation<ARGUMENTS, RESULTS> {
    /// Fails.
    pub fn compile(_: &Calculation<ARGUMENTS, RESULTS>) -> Result<Self, Error> {
        Err(left_out())
    }

    /// As [`Calculation::evaluate`].
    pub fn evaluate(&self, _: &[f64; ARGUMENTS]) -> [f64; RESULTS] {
        match *self {}
    }
}
