//! The state of one call for all groups.

use std::collections::BTreeMap;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::Result;
use vaterite_algebra::ChangeKind;

use super::{AggregateCall, Retractions, extremes, general, totals};
use crate::state::{Bytes, Codec, heap_bytes};

/// The number of a group. It is given to another once the group is gone.
pub(super) type Slot = u32;

/// Rows for an accumulator.
#[derive(Clone, Copy)]
pub(super) struct Update<'a> {
    /// The call's arguments, and then its sort keys.
    pub(super) arguments: &'a [ArrayRef],
    pub(super) slots: &'a [Slot],
    pub(super) kinds: &'a [ChangeKind],
}

impl Update<'_> {
    /// The position and the slot of each row, and whether it is taken back.
    #[inline]
    pub(super) fn rows(&self) -> impl Iterator<Item = (usize, usize, bool)> {
        self.slots
            .iter()
            .zip(self.kinds)
            .enumerate()
            .map(|(position, (&slot, kind))| (position, slot as usize, kind.retracts()))
    }
}

pub(super) trait Accumulator: Send {
    fn grow_to(&mut self, slots: usize);

    fn update(&mut self, update: Update<'_>) -> Result<()>;

    /// It gives the same values again until the next update.
    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef>;

    fn clear(&mut self, slot: Slot);

    fn bytes(&self) -> usize;
}

pub(super) fn of(call: &AggregateCall, input: &Schema) -> Result<Box<dyn Accumulator>> {
    let function = &call.function;
    let exprs = function.expressions().into_iter().chain(function.order_bys().iter().map(|key| key.expr.clone()));
    let fields = exprs.map(|expr| Ok(Field::new("", expr.data_type(input)?, true))).collect::<Result<Vec<_>>>()?;
    let arguments = Schema::new(fields);
    let result = function.field();
    let name = function.fun().name();
    if let ("min" | "max", 1) = (name, arguments.fields().len()) {
        return extremes::of(name == "max", &arguments, call.retractions);
    }
    let total =
        totals::of(name, &arguments, result.data_type(), call.retractions).filter(|_| function.order_bys().is_empty());
    Ok(match total {
        Some(total) if function.is_distinct() => {
            Box::new(Distinct { codec: Codec::all(&arguments)?, seen: Multisets::default(), total })
        }
        Some(total) => total,
        None if call.retractions == Retractions::Ignored && !function.order_sensitivity().hard_requires() => {
            general::incremental(function.clone())?
        }
        None => general::recomputed(function.clone(), &arguments)?,
    })
}

/// For each slot, a sorted multiset of values.
pub(super) struct Multisets<T> {
    multisets: Vec<BTreeMap<T, u64>>,
    heap: usize,
}

/// A value whose size can be told.
pub(super) trait MemorySize: Ord {
    fn heap(&self) -> usize;
}

impl MemorySize for Bytes {
    fn heap(&self) -> usize {
        heap_bytes(self)
    }
}

impl<T> Default for Multisets<T> {
    fn default() -> Self {
        Self { multisets: Vec::new(), heap: 0 }
    }
}

impl<T: MemorySize> Multisets<T> {
    /// A B-tree's first node has room for eleven values, and later ones are about two thirds full.
    const FIRST_NODE: usize = 10 * size_of::<(T, u64)>();

    fn weight(value: &T) -> usize {
        size_of::<(T, u64)>() * 3 / 2 + value.heap()
    }

    pub(super) fn grow_to(&mut self, slots: usize) {
        self.multisets.resize_with(slots, BTreeMap::new);
    }

    pub(super) fn of(&self, slot: Slot) -> &BTreeMap<T, u64> {
        &self.multisets[slot as usize]
    }

    /// Adds a copy of `value` or takes one out, and says whether that was its first or its last.
    pub(super) fn change(&mut self, slot: usize, value: T, retracts: bool) -> bool {
        let bag = &mut self.multisets[slot];
        match (bag.get_mut(&value), retracts) {
            (Some(1), true) => {
                self.heap -= Self::weight(&value) + if bag.len() == 1 { Self::FIRST_NODE } else { 0 };
                bag.remove(&value).is_some()
            }
            (None, false) => {
                self.heap += Self::weight(&value) + if bag.is_empty() { Self::FIRST_NODE } else { 0 };
                bag.insert(value, 1).is_none()
            }
            (copies, _) => {
                copies.into_iter().for_each(|copies| *copies = if retracts { *copies - 1 } else { *copies + 1 });
                false
            }
        }
    }

    pub(super) fn clear(&mut self, slot: Slot) {
        let bag = std::mem::take(&mut self.multisets[slot as usize]);
        self.heap -= bag.keys().map(Self::weight).sum::<usize>() + if bag.is_empty() { 0 } else { Self::FIRST_NODE };
    }

    pub(super) fn bytes(&self) -> usize {
        self.multisets.capacity() * size_of::<BTreeMap<T, u64>>() + self.heap
    }
}

/// Shows `total` only the first copy of a value, and the last one to go.
struct Distinct {
    codec: Codec,
    seen: Multisets<Bytes>,
    total: Box<dyn Accumulator>,
}

impl Accumulator for Distinct {
    fn grow_to(&mut self, slots: usize) {
        self.seen.grow_to(slots);
        self.total.grow_to(slots);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let values = self.codec.keys(update.arguments)?;
        let counted =
            update.rows().filter(|&(at, slot, retracts)| self.seen.change(slot, values.row(at).into(), retracts));
        let positions = UInt32Array::from_iter_values(counted.map(|(position, ..)| position as u32));
        let (slots, kinds): (Vec<_>, Vec<_>) =
            positions.values().iter().map(|&at| (update.slots[at as usize], update.kinds[at as usize])).unzip();
        self.total.update(Update {
            arguments: &take_arrays(update.arguments, &positions, None)?,
            slots: &slots,
            kinds: &kinds,
        })
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        self.total.evaluate(slots)
    }

    fn clear(&mut self, slot: Slot) {
        self.seen.clear(slot);
        self.total.clear(slot);
    }

    fn bytes(&self) -> usize {
        self.seen.bytes() + self.total.bytes()
    }
}
