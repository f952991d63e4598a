//! The memory that generated code works on.
//!
//! Generated code checks a node's number against `nodes`, and relies on these invariants for the rest:
//! - each memo table that has code, or that some code answers inline, has the own slot of every node and, if it is keyed by argument, its claim;
//! - a node that is not loaded has no class, and nothing else of it is read;
//! - a loaded node's inputs, and `MAX_LINKS` links after them, lie within `inputs`;
//! - `MAX_FIELDS` numbers from its first field lie within `fields`;
//! - code names only memo tables that exist, and lives until no call into it is running.

mod nodes;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

pub(crate) use self::nodes::RawNode;
pub use self::nodes::{MAX_FIELDS, MAX_LINKS, NO_NODE, NodeData};
use crate::array::{Array, Zeroable};
use crate::boundary::empty_entry;
use crate::{Code, Context, Error, Keying, Runtime, Word};

/// Names a memo table. Each kind of question has one, with its own slots and code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoTableId(pub u32);

/// Names a slot within a memo table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SlotIndex(pub u32);

/// A question within a memo table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    /// The node that it is about.
    pub node: u32,
    /// The handle of its argument, or 0.
    pub argument: u32,
}

/// The state of one question in the memo.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Slot {
    /// It has not been asked.
    Empty,
    /// It is being answered. The number is its DFS index: slots are numbered in the order in which they are opened.
    Open(u64),
    /// It has this answer.
    Done(Word),
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct RawSlot {
    /// The machine's `epoch` if done, one more if open, and less if empty.
    pub(crate) stamp: u32,
    pub(crate) tag: u32,
    /// The bits of the answer's value, or the DFS index.
    pub(crate) bits: u64,
}

/// Which argument has a node's own slot, in a memo table that is keyed by argument.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct RawClaim {
    /// The claim is valid only if this is the machine's current epoch.
    pub(crate) epoch: u32,
    pub(crate) argument: u32,
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for RawSlot {}
// SAFETY: likewise.
unsafe impl Zeroable for RawClaim {}

pub(crate) type Entry<R> = unsafe extern "C" fn(&Machine<R>, u32, u32, u32, u32) -> u32;

#[repr(C)]
pub(crate) struct RawMemoTable<R: Runtime> {
    pub(crate) slots: Array<RawSlot>,
    pub(crate) entry: Cell<Entry<R>>,
    pub(crate) claims: Array<RawClaim>,
    /// The keying that its arrays are kept large enough for. They never shrink, so neither does this.
    prepared_for: Cell<Option<Keying>>,
    has_code: Cell<bool>,
    code: RefCell<Option<Arc<Code<R>>>>,
}

impl<R: Runtime> RawMemoTable<R> {
    fn cover(&self, nodes: usize) {
        match self.prepared_for.get() {
            None => {}
            Some(Keying::ByNode) => self.slots.grow(nodes),
            Some(Keying::ByNodeAndArgument) => {
                self.slots.grow(2 * nodes);
                self.claims.grow(nodes);
            }
        }
    }
}

/// A graph of nodes, and the memo tables with their code. One thread uses it at a time.
#[repr(C)]
pub struct Machine<R: Runtime> {
    pub(crate) epoch: Cell<u32>,
    pub(crate) cycle_pending: Cell<u32>,
    pub(crate) value: Cell<f64>,
    pub(crate) next_dfs_index: Cell<u64>,
    pub(crate) hits: Cell<u64>,
    /// Points into `tables`, since the layout of a vector is not fixed.
    pub(crate) first_table: *const RawMemoTable<R>,
    pub(crate) nodes: Array<RawNode>,
    pub(crate) inputs: Array<u32>,
    pub(crate) fields: Array<f64>,
    /// The context of the innermost running call, or null.
    pub(crate) context: Cell<*const ()>,
    /// What a [`Step::Amend`](crate::Step::Amend) hands to its callbacks, beside `value`.
    pub(crate) amended: Cell<Word>,
    /// The nodes that are loaded, in the order of their loading.
    loaded: RefCell<Vec<u32>>,
    inputs_used: Cell<usize>,
    fields_used: Cell<usize>,
    tables: Vec<RawMemoTable<R>>,
    /// Replaced code that may still have frames on the stack.
    retired: RefCell<Vec<Arc<Code<R>>>>,
    has_retired: Cell<bool>,
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

// SAFETY: its pointers lead into what it owns, except `context`, which is null unless `run` is borrowing
// the machine. What it owns is plain data, panic payloads, and code, which are all `Send`.
unsafe impl<R: Runtime> Send for Machine<R> {}

const FIRST_EPOCH: u32 = 2;

impl<R: Runtime> Machine<R> {
    /// A machine without nodes, and with `table_count` memo tables, none of which has code.
    #[inline]
    pub fn new(table_count: usize) -> Self {
        let empty_table = || RawMemoTable {
            slots: Array::new(),
            entry: Cell::new(empty_entry::<R> as Entry<R>),
            claims: Array::new(),
            prepared_for: Cell::new(None),
            has_code: Cell::new(false),
            code: RefCell::new(None),
        };
        let tables: Vec<_> = std::iter::repeat_with(empty_table).take(table_count).collect();
        Self {
            epoch: Cell::new(FIRST_EPOCH),
            cycle_pending: Cell::new(0),
            value: Cell::new(0.0),
            next_dfs_index: Cell::new(0),
            hits: Cell::new(0),
            first_table: tables.as_ptr(),
            nodes: Array::new(),
            inputs: Array::new(),
            fields: Array::new(),
            context: Cell::new(std::ptr::null()),
            amended: Cell::new(Word::DECLINED),
            loaded: RefCell::default(),
            inputs_used: Cell::new(0),
            fields_used: Cell::new(0),
            tables,
            retired: RefCell::default(),
            has_retired: Cell::new(false),
            panic: Cell::new(None),
        }
    }

    #[inline]
    fn table(&self, table: MemoTableId) -> Option<&RawMemoTable<R>> {
        self.tables.get(table.0 as usize)
    }

    /// Answers `question` with the memo table's code. A panic in the runtime or a callback continues from here.
    #[inline]
    pub fn run(&self, context: &Context<'_, R>, table: MemoTableId, question: Question) -> Word {
        let Some(entry) = self.table(table).map(|table| table.entry.get()) else { return Word::FAILED };
        let outer = self.context.replace(std::ptr::from_ref(context).cast());
        // SAFETY: the entry is `empty_entry` or code that `install` checked and keeps alive, the
        // context is set, and the invariants at the top of this file hold. Nothing unwinds out of it.
        let tag = unsafe { entry(self, question.node, question.argument, 0, table.0) };
        self.context.set(outer);
        let word = Word::new(self.value.get(), tag);
        if word.is_failed() || self.has_retired.get() {
            self.clean_up();
        }
        word
    }

    #[cold]
    fn clean_up(&self) {
        if self.context.get().is_null() {
            self.has_retired.set(false);
            drop(self.retired.take());
        }
        if let Some(payload) = self.panic.take() {
            std::panic::resume_unwind(payload);
        }
    }

    #[cold]
    pub(crate) fn park_panic(&self, payload: Box<dyn Any + Send>) {
        // Dropping an earlier payload could panic again, here, where nothing may unwind.
        std::mem::forget(self.panic.replace(Some(payload)));
    }

    /// Makes `code` the code of its memo table. The code that it replaces is released once it is not running.
    pub fn install(&self, code: Arc<Code<R>>) -> Result<(), Error> {
        let table = self.table(code.table.id).filter(|_| code.tables_needed <= self.tables.len());
        let table = table.ok_or(Error::Malformed("the code names a memo table that the machine lacks"))?;
        self.prepare(code.table.id, code.table.keying);
        code.inlined_tables.iter().for_each(|&inlined| self.prepare(inlined, Keying::ByNode));
        let entry = code.entry;
        let replaced = table.code.replace(Some(code));
        table.entry.set(entry);
        table.has_code.set(true);
        if !self.context.get().is_null() {
            self.retired.borrow_mut().extend(replaced);
            self.has_retired.set(true);
        }
        Ok(())
    }

    /// Whether the memo table has code for `class`.
    pub fn covers(&self, table: MemoTableId, class: u32) -> bool {
        self.table(table).is_some_and(|table| table.code.borrow().as_ref().is_some_and(|code| code.covers(class)))
    }

    /// Whether the memo table has any code.
    #[inline]
    pub fn has_code(&self, table: MemoTableId) -> bool {
        self.table(table).is_some_and(|table| table.has_code.get())
    }

    /// Hands the callbacks of a [`Step::Amend`](crate::Step::Amend) the answer of the later steps, and a number.
    #[inline]
    pub fn set_amendment(&self, rest: Word, number: f64) {
        self.amended.set(rest);
        self.value.set(number);
    }

    /// What such a callback was handed. It must read that before it asks anything.
    #[inline]
    pub fn amendment(&self) -> (Word, f64) {
        (self.amended.get(), self.value.get())
    }

    /// From now on, the memo table has an own slot for every node.
    pub fn prepare(&self, table: MemoTableId, keying: Keying) {
        if let Some(table) =
            self.table(table).filter(|table| table.prepared_for.get() != Some(Keying::ByNodeAndArgument))
        {
            table.prepared_for.set(Some(keying));
            table.cover(self.nodes.len());
        }
    }

    /// The node's own slot in a memo table that is keyed by argument, unless another argument has claimed it.
    #[inline]
    pub fn claim(&self, table: MemoTableId, question: Question) -> Option<SlotIndex> {
        let claims = &self.table(table)?.claims;
        let node = question.node as usize;
        let claim = claims.get(node).or_else(|| {
            self.prepare(table, Keying::ByNodeAndArgument);
            claims.get(node)
        })?;
        let is_free = claim.epoch != self.epoch.get();
        if is_free {
            claims.set(node, RawClaim { epoch: self.epoch.get(), argument: question.argument });
        }
        (is_free || claim.argument == question.argument).then(|| Keying::ByNodeAndArgument.own_slot(question.node))
    }

    /// Makes sure that the memo table has this slot.
    #[inline]
    pub fn reserve_slot(&self, table: MemoTableId, slot: SlotIndex) {
        if let Some(table) = self.table(table) {
            table.slots.grow(slot.0 as usize + 1);
        }
    }

    /// The state of a slot, if it exists.
    #[inline]
    pub fn slot(&self, table: MemoTableId, slot: SlotIndex) -> Option<Slot> {
        let raw = self.table(table)?.slots.get(slot.0 as usize)?;
        Some(match raw.stamp.cmp(&self.epoch.get()) {
            std::cmp::Ordering::Equal => Slot::Done(Word::new(f64::from_bits(raw.bits), raw.tag)),
            std::cmp::Ordering::Greater => Slot::Open(raw.bits),
            std::cmp::Ordering::Less => Slot::Empty,
        })
    }

    /// The answer in a slot, if it has one. That counts as a hit.
    #[inline]
    pub fn probe(&self, table: MemoTableId, slot: SlotIndex) -> Option<Word> {
        let raw = self.table(table)?.slots.get(slot.0 as usize).filter(|raw| raw.stamp == self.epoch.get())?;
        self.count_hit();
        Some(Word::new(f64::from_bits(raw.bits), raw.tag))
    }

    /// Marks a slot as being answered, under the next DFS index.
    #[inline]
    pub fn open(&self, table: MemoTableId, slot: SlotIndex) {
        let dfs_index = self.next_dfs_index.replace(self.next_dfs_index.get() + 1);
        self.set_slot(table, slot, RawSlot { stamp: self.epoch.get() + 1, tag: 0, bits: dfs_index });
    }

    /// Opens the own slots of a run of nodes from `first` down, while `repeats` holds of their class and they are empty.
    ///
    /// It is the loop of generated code, for a baseline to compare that with. It fills `run` with those nodes, and gives
    /// their number and the node below them.
    #[inline]
    pub fn open_run(
        &self,
        table: MemoTableId,
        first: u32,
        repeats: impl Fn(u32) -> bool,
        run: &mut [u32],
    ) -> (usize, u32) {
        let Some(table) = self.table(table) else { return (0, first) };
        let (epoch, first_index) = (self.epoch.get(), self.next_dfs_index.get());
        let (mut length, mut node) = (0, first);
        while let Some(note) = run.get_mut(length)
            && let Some(raw) = self.nodes.get(node as usize).filter(|raw| repeats(raw.class.wrapping_sub(1)))
            && table.slots.get(node as usize).is_some_and(|slot| slot.stamp < epoch)
        {
            table.slots.set(node as usize, RawSlot { stamp: epoch + 1, tag: 0, bits: first_index + length as u64 });
            *note = std::mem::replace(&mut node, raw.leading_inputs[0]);
            length += 1;
        }
        self.next_dfs_index.set(first_index + length as u64);
        (length, node)
    }

    /// Stores an answer.
    #[inline]
    pub fn commit(&self, table: MemoTableId, slot: SlotIndex, word: Word) {
        self.set_slot(table, slot, RawSlot { stamp: self.epoch.get(), tag: word.tag, bits: word.value.to_bits() });
    }

    /// Empties a slot.
    #[inline]
    pub fn forget(&self, table: MemoTableId, slot: SlotIndex) {
        self.set_slot(table, slot, RawSlot::default());
    }

    #[inline]
    fn set_slot(&self, table: MemoTableId, slot: SlotIndex, raw: RawSlot) {
        if let Some(table) = self.table(table) {
            table.slots.set(slot.0 as usize, raw);
        }
    }

    /// Empties every slot, in constant time.
    #[inline]
    pub fn forget_all(&mut self) {
        // Epochs are even, so the stamp of an open slot never overflows.
        self.epoch.set(self.epoch.get().checked_add(2).unwrap_or_else(|| {
            for table in &self.tables {
                (0..table.slots.len()).for_each(|slot| table.slots.set(slot, RawSlot::default()));
                (0..table.claims.len()).for_each(|node| table.claims.set(node, RawClaim::default()));
            }
            FIRST_EPOCH
        }));
    }

    /// While a cycle is pending, generated code leaves every commit to [`Escape::Finish`](crate::Escape::Finish).
    #[inline]
    pub fn set_cycle_pending(&self, cycle_pending: bool) {
        self.cycle_pending.set(cycle_pending.into());
    }

    /// Whether a cycle has been found and is not yet closed.
    #[inline]
    pub fn is_cycle_pending(&self) -> bool {
        self.cycle_pending.get() != 0
    }

    /// How many slots were opened so far, which is also the next DFS index.
    #[inline]
    pub fn next_dfs_index(&self) -> u64 {
        self.next_dfs_index.get()
    }

    /// How many questions were answered from the memo.
    pub fn hits(&self) -> u64 {
        self.hits.get()
    }

    /// Starts both counts anew. No slot may be open.
    #[inline]
    pub fn reset_counts(&mut self) {
        self.hits.set(0);
        self.next_dfs_index.set(0);
    }

    /// Counts a question that was answered without being computed.
    #[inline]
    pub fn count_hit(&self) {
        self.hits.set(self.hits.get().wrapping_add(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Escape, Lend};

    struct Idle;

    impl Lend<'_> for Idle {
        type Context = ();
    }

    impl Runtime for Idle {
        fn slot(_: &(), _: MemoTableId, _: Question) -> SlotIndex {
            SlotIndex(0)
        }

        fn escape(_: &(), _: MemoTableId, _: Escape) -> Word {
            Word::FAILED
        }
    }

    #[test]
    fn old_answers_do_not_return_when_the_epoch_wraps() {
        let table = MemoTableId(0);
        let slot = SlotIndex(3);
        let mut machine = Machine::<Idle>::new(1);
        machine.reserve_slot(table, slot);
        machine.commit(table, slot, Word::new(1.0, 0));
        machine.epoch.set(u32::MAX - 1);
        machine.forget_all();
        assert_eq!(machine.epoch.get(), FIRST_EPOCH);
        assert!(matches!(machine.slot(table, slot), Some(Slot::Empty)));
    }
}
