//! Where generated code calls back into Rust.
//!
//! Generated frames have no unwind tables. So each function here catches a panic, parks it in the
//! machine and reports a failure, and [`Machine::run`] resumes the panic beyond those frames.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::machine::Machine;
use crate::{MemoTableId, Question, SlotIndex, Word};

/// Names the context that a [`Runtime`] passes to callbacks, for each lifetime that the runtime outlives.
///
/// The second parameter only states that bound. A generic associated type would need it to be `'static`.
pub trait Lend<'a, Outlives = &'a Self> {
    /// The context.
    type Context;
}

/// The context of the runtime `R`.
pub type Context<'a, R> = <R as Lend<'a>>::Context;

/// The Rust side of generated code.
pub trait Runtime: Sized + for<'a> Lend<'a> {
    /// The slot for a question whose node's own slot has gone to another argument. It must exist on return.
    fn slot(context: &Context<'_, Self>, table: MemoTableId, question: Question) -> SlotIndex;

    /// Does what generated code leaves to Rust, and gives the answer that its caller sees.
    fn escape(context: &Context<'_, Self>, table: MemoTableId, reason: Escape) -> Word;
}

/// Why generated code hands a question to the [`Runtime`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Escape {
    /// It could not start: the memo table has no code, the node is not loaded, the code lacks the node's
    /// class, or the recursion is deep. Remove the cause, and run the question again.
    Retry(Question),
    /// The question's slot is open, so it depends on itself.
    Cycle(SlotIndex),
    /// It has an answer for this open slot, but the answer is a failure or a cycle is pending.
    Finish(SlotIndex, Word),
}

/// A step written in Rust. It gets the question, and its own position among the program's steps.
pub struct Callback<R: Runtime> {
    function: Arc<Function<R>>,
    /// Takes a pointer to `function`'s concrete type, which it calls without a further indirection.
    pub(crate) thunk: Thunk<R>,
}

type Function<R> = dyn for<'a> Fn(&Context<'a, R>, Question, u32) -> Word + Send + Sync;
type Thunk<R> = unsafe extern "C" fn(&Machine<R>, u32, u32, u32, *const ()) -> u32;

impl<R: Runtime> Callback<R> {
    /// Wraps `function`.
    pub fn new<F>(function: F) -> Self
    where
        F: for<'a> Fn(&Context<'a, R>, Question, u32) -> Word + Send + Sync + 'static,
    {
        Self { function: Arc::new(function), thunk: call_thunk::<R, F> }
    }

    /// Calls it from Rust.
    #[inline]
    pub fn call(&self, context: &Context<'_, R>, question: Question, step: u32) -> Word {
        (self.function)(context, question, step)
    }

    pub(crate) fn data(&self) -> *const () {
        Arc::as_ptr(&self.function).cast()
    }
}

impl<R: Runtime> Clone for Callback<R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), thunk: self.thunk }
    }
}

/// Runs `body` with the context of the running call, or parks its panic and returns `None`.
///
/// # Safety
///
/// A call of [`Machine::run`] on `machine` must be in progress.
#[inline(always)]
unsafe fn guarded<R: Runtime, T>(machine: &Machine<R>, body: impl for<'a> FnOnce(&Context<'a, R>) -> T) -> Option<T> {
    // SAFETY: `run` points this at a context that it borrows until it returns. The lifetime inside
    // the type is made up here, but `body` works for every lifetime and so cannot depend on it.
    let context = unsafe { &*machine.context.get().cast::<Context<'_, R>>() };
    catch_unwind(AssertUnwindSafe(|| body(context))).map_err(|payload| machine.park_panic(payload)).ok()
}

/// Generated code takes a tag as the result, and reads the value from the machine.
#[inline(always)]
fn deliver<R: Runtime>(machine: &Machine<R>, word: Option<Word>) -> u32 {
    let word = word.unwrap_or(Word::FAILED);
    machine.value.set(word.value);
    word.tag
}

unsafe extern "C" fn call_thunk<R: Runtime, F>(
    machine: &Machine<R>,
    node: u32,
    argument: u32,
    step: u32,
    data: *const (),
) -> u32
where
    F: for<'a> Fn(&Context<'a, R>, Question, u32) -> Word,
{
    // SAFETY: generated code passes `Callback::data` of the callback that this thunk was made for,
    // and its `Code` keeps that callback alive.
    let function = unsafe { &*data.cast::<F>() };
    // SAFETY: generated code runs only within `Machine::run`.
    deliver(machine, unsafe { guarded(machine, |context| function(context, Question { node, argument }, step)) })
}

/// A thunk that answers with the word at `data`. It never declines, so it can end a list of calls.
pub(crate) unsafe extern "C" fn constant_thunk<R: Runtime>(
    machine: &Machine<R>,
    _node: u32,
    _argument: u32,
    _step: u32,
    data: *const (),
) -> u32 {
    // SAFETY: generated code passes the address of a word that its `Code` keeps alive.
    let word = unsafe { *data.cast::<Word>() };
    deliver(machine, Some(word).filter(|word| !word.is_declined()))
}

/// What `slot_thunk` returns if the runtime panicked or named a slot that does not exist.
pub(crate) const NO_SLOT: u32 = u32::MAX;

pub(crate) unsafe extern "C" fn slot_thunk<R: Runtime>(
    machine: &Machine<R>,
    node: u32,
    argument: u32,
    table: u32,
) -> u32 {
    let table = MemoTableId(table);
    // SAFETY: generated code runs only within `Machine::run`.
    let slot = unsafe { guarded(machine, |context| R::slot(context, table, Question { node, argument })) };
    slot.filter(|&slot| machine.slot(table, slot).is_some()).map_or(NO_SLOT, |slot| slot.0)
}

pub(crate) const RETRY: u32 = 0;
pub(crate) const CYCLE: u32 = 1;
pub(crate) const FINISH: u32 = 2;

/// `first` and `second` are a node and an argument for a retry, and otherwise a slot and a tag.
pub(crate) unsafe extern "C" fn escape_thunk<R: Runtime>(
    machine: &Machine<R>,
    first: u32,
    second: u32,
    reason: u32,
    table: u32,
) -> u32 {
    let reason = match reason {
        RETRY => Escape::Retry(Question { node: first, argument: second }),
        CYCLE => Escape::Cycle(SlotIndex(first)),
        _ => Escape::Finish(SlotIndex(first), Word::new(machine.value.get(), second)),
    };
    // SAFETY: generated code runs only within `Machine::run`.
    deliver(machine, unsafe { guarded(machine, |context| R::escape(context, MemoTableId(table), reason)) })
}

/// The entry of a memo table that has no code yet.
pub(crate) unsafe extern "C" fn empty_entry<R: Runtime>(
    machine: &Machine<R>,
    node: u32,
    argument: u32,
    _depth: u32,
    table: u32,
) -> u32 {
    // SAFETY: an entry is called only within `Machine::run`.
    unsafe { escape_thunk(machine, node, argument, RETRY, table) }
}
