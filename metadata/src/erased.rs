//! Kinds, values and arguments without their types, as dispatchers see them.
//!
//! Estimates, bounds and booleans travel as numbers. Ids do as arguments. Anything else stays in
//! [`Stores`] and travels as its position there. The tests of types below cost nothing once optimized.

use std::any::{Any, TypeId};
use std::cell::{OnceCell, RefCell};
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use vaterite_algebra::{ColumnId, ColumnSet, ExprId};
use vaterite_jit::{Keying, MemoTableId, Word};

use crate::{AtLeast, Bound, Estimate, Kind, Nature, Range};

/// A kind with its types erased.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ErasedKind {
    pub(crate) type_id: TypeId,
    pub(crate) name: &'static str,
    pub(crate) nature: Nature,
    pub(crate) range: Range,
    pub(crate) keying: Keying,
    pub(crate) unknown: Word,
    pub(crate) in_cycle: Word,
    pub(crate) merge: fn(Values<'_>, Word, Word) -> Word,
}

/// Handles for the two values that a kind declares, which need no storage.
const UNKNOWN_HANDLE: f64 = -1.0;
const IN_CYCLE_HANDLE: f64 = -2.0;

impl ErasedKind {
    pub(crate) fn of<K: Kind>() -> Self {
        let range = if is::<K::Value, Estimate>() { K::RANGE } else { Range::Any };
        let in_cycle = match range {
            Range::Rows | Range::UpToRows => Some(Word::new(f64::NAN, Estimate::UNKNOWN.source() as u32)),
            _ => as_number::<K>(&K::in_cycle()),
        };
        Self {
            type_id: TypeId::of::<K>(),
            name: K::NAME,
            nature: K::NATURE,
            range,
            keying: if is::<K::Args, ()>() { Keying::ByNode } else { Keying::ByNodeAndArgument },
            unknown: as_number::<K>(&K::unknown()).unwrap_or(Word::new(UNKNOWN_HANDLE, 0)),
            in_cycle: in_cycle.unwrap_or(Word::new(IN_CYCLE_HANDLE, 0)),
            merge: |store, older, newer| {
                store.encode::<K>(K::merge(store.decode::<K>(older), store.decode::<K>(newer)))
            },
        }
    }
}

#[inline(always)]
pub(crate) fn is<A: 'static, B: 'static>() -> bool {
    TypeId::of::<A>() == TypeId::of::<B>()
}

#[inline(always)]
fn cast<A: 'static, B: Clone + 'static>(value: A) -> Option<B> {
    (&value as &dyn Any).downcast_ref().cloned()
}

/// The value as a word of its own, if its type travels as a number.
#[inline(always)]
pub(crate) fn as_number<K: Kind>(value: &K::Value) -> Option<Word> {
    let value = value as &dyn Any;
    if let Some(estimate) = value.downcast_ref::<Estimate>() {
        let held = if K::RANGE == Range::Fraction && estimate.raw() > 1.0 { 1.0 } else { estimate.raw() };
        Some(Word::new(held, estimate.source() as u32))
    } else if let Some(bound) = value.downcast_ref::<Bound>() {
        Some(Word::new(bound.to_f64(), 0))
    } else if let Some(bound) = value.downcast_ref::<AtLeast>() {
        Some(Word::new(bound.to_f64(), 0))
    } else {
        value.downcast_ref::<bool>().map(|&truth| Word::new(f64::from(truth), 0))
    }
}

#[inline(always)]
fn from_number<V: Clone + 'static>(word: Word) -> Option<V> {
    if is::<V, Estimate>() {
        cast(Estimate::from_raw(word.value, word.tag))
    } else if is::<V, Bound>() {
        cast(Bound::from_f64(word.value))
    } else if is::<V, AtLeast>() {
        cast(AtLeast::from_f64(word.value))
    } else {
        cast(word.value != 0.0)
    }
}

/// Marks the handle of a set of one column. The handles of other sets are positions in a store.
const ONE_COLUMN: u32 = 1 << 31;

/// The argument as a handle of its own, if it is just an id.
#[inline(always)]
pub(crate) fn as_handle(args: &dyn Any) -> Option<u32> {
    if let Some(columns) = args.downcast_ref::<ColumnSet>() {
        let &[only] = columns.as_slice() else { return None };
        return Some(only.index() as u32).filter(|&index| index < ONE_COLUMN).map(|index| index | ONE_COLUMN);
    }
    let id =
        args.downcast_ref().copied().map(ColumnId::index).or_else(|| args.downcast_ref().copied().map(ExprId::index));
    id.map(|index| index as u32).or(args.is::<()>().then_some(0))
}

#[inline(always)]
fn from_handle<A: Clone + 'static>(handle: u32) -> Option<A> {
    if is::<A, ColumnSet>() && handle >= ONE_COLUMN {
        return (&mut Some(ColumnSet::from(ColumnId::new(handle - ONE_COLUMN))) as &mut dyn Any)
            .downcast_mut()
            .and_then(Option::take);
    }
    cast(()).or_else(|| cast(ColumnId::new(handle))).or_else(|| cast(ExprId::new(handle)))
}

/// The values and arguments within one query.
pub(crate) struct Stores {
    by_table: Box<[OnceCell<Box<dyn Clear>>]>,
    /// The memo tables that have a store.
    in_use: RefCell<Vec<MemoTableId>>,
}

/// The values and arguments of one kind. A value that is encoded as a number needs no look-up in the store.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    stores: &'a Stores,
    table: MemoTableId,
}

trait Clear: Any + Send {
    fn clear(&mut self);
}

struct TypedStore<K: Kind> {
    values: RefCell<Vec<K::Value>>,
    arguments: RefCell<Vec<K::Args>>,
    positions: RefCell<HashTable<u32>>,
    hasher: DefaultHashBuilder,
}

impl<K: Kind> Clear for TypedStore<K> {
    fn clear(&mut self) {
        self.values.get_mut().clear();
        self.arguments.get_mut().clear();
        self.positions.get_mut().clear();
    }
}

impl Stores {
    pub(crate) fn new(tables: usize) -> Self {
        Self { by_table: std::iter::repeat_with(OnceCell::new).take(tables).collect(), in_use: RefCell::default() }
    }

    #[inline(always)]
    pub(crate) fn of(&self, table: MemoTableId) -> Values<'_> {
        Values { stores: self, table }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        for table in self.in_use.get_mut() {
            self.by_table[table.0 as usize].get_mut().into_iter().for_each(|store| store.clear());
        }
    }
}

impl<'a> Values<'a> {
    #[inline(always)]
    fn typed<K: Kind>(self) -> &'a TypedStore<K> {
        let typed = self.stores.by_table[self.table.0 as usize].get_or_init(|| {
            self.stores.in_use.borrow_mut().push(self.table);
            let (values, arguments, positions) = Default::default();
            Box::new(TypedStore::<K> { values, arguments, positions, hasher: DefaultHashBuilder::default() })
        });
        (&**typed as &dyn Any).downcast_ref().expect("a memo table is found by the type of its kind")
    }

    #[inline(always)]
    pub(crate) fn encode<K: Kind>(self, value: K::Value) -> Word {
        as_number::<K>(&value).unwrap_or_else(|| {
            let mut values = self.typed::<K>().values.borrow_mut();
            values.push(value);
            Word::new((values.len() - 1) as u32 as f64, 0)
        })
    }

    #[inline(always)]
    pub(crate) fn decode<K: Kind>(self, word: Word) -> K::Value {
        from_number(word).unwrap_or_else(|| match word.value {
            UNKNOWN_HANDLE => K::unknown(),
            IN_CYCLE_HANDLE => K::in_cycle(),
            position => self.typed::<K>().values.borrow()[position as u32 as usize].clone(),
        })
    }

    #[inline(always)]
    pub(crate) fn intern<K: Kind>(self, args: K::Args) -> u32 {
        as_handle(&args).unwrap_or_else(|| self.store_argument::<K>(args))
    }

    fn store_argument<K: Kind>(self, args: K::Args) -> u32 {
        let store = self.typed::<K>();
        let mut arguments = store.arguments.borrow_mut();
        let mut positions = store.positions.borrow_mut();
        let hash = store.hasher.hash_one(&args);
        if let Some(&position) = positions.find(hash, |&position| arguments[position as usize] == args) {
            return position;
        }
        let position = arguments.len() as u32;
        arguments.push(args);
        positions.insert_unique(hash, position, |&position| store.hasher.hash_one(&arguments[position as usize]));
        position
    }

    #[inline(always)]
    pub(crate) fn argument<K: Kind>(self, handle: u32) -> K::Args {
        from_handle(handle).unwrap_or_else(|| self.typed::<K>().arguments.borrow()[handle as usize].clone())
    }
}
