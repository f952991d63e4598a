//! Owns machine code, and compiles dispatchers and calculations.

use std::io::ErrorKind;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use cranelift_codegen::Context;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetFrontendConfig};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleError, default_libcall_names};
use once_cell::sync::OnceCell;

use crate::codegen::CallLists;
use crate::machine::Entry;
use crate::{Calculation, Error, MemoTable, MemoTableId, Program, Runtime, codegen};

/// The compiled dispatcher of one memo table. Dropping it frees its machine code.
pub struct Code<R: Runtime> {
    pub(crate) table: MemoTable,
    pub(crate) entry: Entry<R>,
    pub(crate) tables_needed: usize,
    /// The other memo tables whose slots it fills.
    pub(crate) inlined_tables: Vec<MemoTableId>,
    /// One for each class. They own the callbacks whose addresses are in the code.
    programs: Vec<Arc<Program<R>>>,
    _lists: CallLists,
    _memory: Memory,
}

/// Why this process can have no generated code, once that has been found. Each further try would be a wasted
/// compilation, and a line in the system's audit log.
static NO_CODE: OnceCell<Error> = OnceCell::new();

/// A module whose memory is freed with it, which `JITModule` alone does not do.
pub(crate) struct Memory(ManuallyDrop<JITModule>);

impl Memory {
    /// A module of its own for one function, with the context in which to write that.
    pub(crate) fn declare(signature: fn(CallConv) -> Signature) -> Result<(Self, FuncId, Context), Error> {
        if let Some(reason) = NO_CODE.get() {
            return Err(reason.clone());
        }
        let target = target().map_err(remembered)?.clone();
        let mut memory = Self(ManuallyDrop::new(JITModule::new(JITBuilder::with_isa(target, default_libcall_names()))));
        let mut context = memory.0.make_context();
        context.func.signature = signature(memory.0.isa().default_call_conv());
        let function = memory.0.declare_anonymous_function(&context.func.signature).map_err(codegen_error)?;
        Ok((memory, function, context))
    }

    pub(crate) fn target_config(&self) -> TargetFrontendConfig {
        self.0.target_config()
    }

    /// Compiles the function, and gives its address.
    pub(crate) fn define(&mut self, function: FuncId, context: &mut Context) -> Result<*const u8, Error> {
        self.0.define_function(function, context).map_err(codegen_error)?;
        self.0.finalize_definitions().map_err(|cause| remembered(protection_error(cause)))?;
        Ok(self.0.get_finalized_function(function))
    }
}

// SAFETY: a shared `Memory` gives no access to its module, which is only touched to drop it.
unsafe impl Sync for Memory {}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the module is not used again. No function of it is running or can be called, since
        // a machine holds on to a `Code` for as long as either is the case, and other code runs only while borrowed.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

fn codegen_error(error: impl std::fmt::Display) -> Error {
    Error::Codegen(error.to_string())
}

/// Distinguishes a denied permission from a temporary lack of memory. Cranelift's message hides the OS error.
fn protection_error(error: ModuleError) -> Error {
    let ModuleError::Backend(cause) = &error else { return codegen_error(error) };
    match cause.downcast_ref() {
        Some(region::Error::SystemCall(refusal)) if refusal.kind() == ErrorKind::PermissionDenied => {
            Error::Denied(refusal.to_string())
        }
        _ => codegen_error(format_args!("{cause:#}")),
    }
}

fn remembered(error: Error) -> Error {
    if error.is_lasting() && NO_CODE.set(error.clone()).is_ok() {
        tracing::warn!("{error}; the portable back end takes over");
    }
    error
}

/// `JITBuilder::new` would panic on a host that Cranelift does not support.
fn target() -> Result<&'static OwnedTargetIsa, Error> {
    static TARGET: OnceCell<OwnedTargetIsa> = OnceCell::new();
    TARGET.get_or_try_init(|| {
        if !cfg!(target_pointer_width = "64") {
            return Err(Error::Unsupported("its pointers are not 64 bits wide".into()));
        }
        let mut flags = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        let choices = [
            // The code is emitted much as it should run: optimizing it saves 6% of its instructions.
            ("opt_level", "none"),
            ("enable_verifier", verify),
            ("is_pic", "false"),
            ("use_colocated_libcalls", "false"),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ];
        choices.into_iter().try_for_each(|(name, value)| flags.set(name, value)).map_err(codegen_error)?;
        let host = cranelift_native::builder().map_err(|reason| Error::Unsupported(reason.into()))?;
        host.finish(settings::Flags::new(flags)).map_err(|error| Error::Unsupported(error.to_string()))
    })
}

/// Whether Cranelift can generate code for this machine. The system may still deny executable memory.
pub fn is_supported() -> bool {
    target().is_ok()
}

/// A function in Cranelift's IR, declared in a module of its own.
struct Draft {
    memory: Memory,
    function: FuncId,
    context: Context,
    lists: CallLists,
    tables_needed: usize,
}

impl Draft {
    fn new<R: Runtime>(table: MemoTable, programs: &[Arc<Program<R>>]) -> Result<Self, Error> {
        let (mut memory, function, mut context) = Memory::declare(codegen::entry_signature)?;
        let itself = memory.0.declare_func_in_func(function, &mut context.func);
        let lists = CallLists::of(table, programs);
        let tables_needed = codegen::emit(&mut context.func, memory.target_config(), itself, table, programs, &lists)?;
        Ok(Self { memory, function, context, lists, tables_needed })
    }
}

impl<R: Runtime> Code<R> {
    /// Compiles one function that answers for class `i` as `programs[i]` says.
    ///
    /// Classes that share a program, by pointer, share its code.
    pub fn compile(table: MemoTable, programs: Vec<Arc<Program<R>>>) -> Result<Self, Error> {
        let Draft { mut memory, function, mut context, lists, tables_needed } = Draft::new(table, &programs)?;
        let address = memory.define(function, &mut context)?;
        // SAFETY: the function was compiled with `entry_signature`, which is `Entry` in the host's C convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry<R>>(address) };
        let mut inlined_tables: Vec<_> = programs.iter().flat_map(|it| it.inlined()).map(|it| it.0.id).collect();
        inlined_tables.sort_unstable_by_key(|table| table.0);
        inlined_tables.dedup();
        Ok(Self { table, entry, tables_needed, inlined_tables, programs, _lists: lists, _memory: memory })
    }

    /// Whether it was compiled with a program for `class`.
    pub fn covers(&self, class: u32) -> bool {
        (class as usize) < self.programs.len()
    }

    /// The Cranelift IR that it was compiled from. It is generated again, so that compiling need not print it.
    pub fn ir(&self) -> Result<String, Error> {
        Ok(Draft::new(self.table, &self.programs)?.context.func.display().to_string())
    }
}

type CalculationEntry<const ARGUMENTS: usize, const RESULTS: usize> =
    unsafe extern "C" fn(&[f64; ARGUMENTS], &mut [f64; RESULTS]);

/// The machine code of a [`Calculation`]. Dropping it frees that.
pub struct CompiledCalculation<const ARGUMENTS: usize, const RESULTS: usize> {
    entry: CalculationEntry<ARGUMENTS, RESULTS>,
    _memory: Memory,
}

impl<const ARGUMENTS: usize, const RESULTS: usize> CompiledCalculation<ARGUMENTS, RESULTS> {
    /// Compiles `calculation`.
    pub fn compile(calculation: &Calculation<ARGUMENTS, RESULTS>) -> Result<Self, Error> {
        let (mut memory, function, mut context) = Memory::declare(codegen::calculation::signature)?;
        codegen::calculation::emit(&mut context.func, memory.target_config(), calculation);
        let address = memory.define(function, &mut context)?;
        // SAFETY: the function was compiled with a signature of two pointers, in the host's C convention.
        let entry = unsafe { std::mem::transmute::<*const u8, CalculationEntry<ARGUMENTS, RESULTS>>(address) };
        Ok(Self { entry, _memory: memory })
    }

    /// As [`Calculation::evaluate`].
    #[inline]
    pub fn evaluate(&self, arguments: &[f64; ARGUMENTS]) -> [f64; RESULTS] {
        let mut results = [0.0; RESULTS];
        // SAFETY: the code is alive. It reads positions below `ARGUMENTS`, writes those below `RESULTS`, and calls only
        // functions of numbers, which cannot panic.
        unsafe { (self.entry)(arguments, &mut results) };
        results
    }
}
