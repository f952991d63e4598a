//! Any aggregate function, by DataFusion's accumulators.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array, new_empty_array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator as EngineAccumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::accumulator::{Accumulator, MemorySize, Multisets, Slot, Update};
use crate::state::{Bytes, Codec, heap_bytes};

/// For rows that are only added.
pub(super) fn incremental(function: Arc<AggregateFunctionExpr>) -> Result<Box<dyn Accumulator>> {
    Ok(Box::new(Incremental { results: Results::new(&function)?, function, accumulators: Vec::new(), heap: 0 }))
}

/// It keeps the arguments of each group, and reads them all again when one has changed.
pub(super) fn recomputed(function: Arc<AggregateFunctionExpr>, arguments: &Schema) -> Result<Box<dyn Accumulator>> {
    let order = (function.expressions().len()..).zip(function.order_bys().iter().map(|key| key.options));
    let order = Codec::sorted(arguments, order)?;
    let codec = Codec::all(arguments)?;
    Ok(Box::new(Recomputed { results: Results::new(&function)?, function, order, codec, rows: Multisets::default() }))
}

/// The last result of each slot, which is what an update has to take back.
struct Results {
    of_no_rows: ScalarValue,
    values: Vec<Option<ScalarValue>>,
    heap: usize,
}

impl Results {
    fn new(function: &AggregateFunctionExpr) -> Result<Self> {
        Ok(Self { of_no_rows: function.create_accumulator()?.evaluate()?, values: Vec::new(), heap: 0 })
    }

    fn set(&mut self, slot: Slot, value: Option<ScalarValue>) {
        self.heap += value.as_ref().map_or(0, ScalarValue::size);
        self.heap -= std::mem::replace(&mut self.values[slot as usize], value).as_ref().map_or(0, ScalarValue::size);
    }

    /// `compute` gives `None` for a slot without rows.
    fn of(&mut self, slots: &[Slot], mut compute: impl FnMut(Slot) -> Result<Option<ScalarValue>>) -> Result<ArrayRef> {
        for &slot in slots {
            if self.values[slot as usize].is_none() {
                self.set(slot, compute(slot)?);
            }
        }
        match slots {
            [] => Ok(new_empty_array(&self.of_no_rows.data_type())),
            _ => ScalarValue::iter_to_array(
                slots.iter().map(|&slot| self.values[slot as usize].as_ref().unwrap_or(&self.of_no_rows).clone()),
            ),
        }
    }

    fn bytes(&self) -> usize {
        self.values.capacity() * size_of::<Option<ScalarValue>>() + self.heap
    }
}

struct Incremental {
    function: Arc<AggregateFunctionExpr>,
    /// Each with the size that it had after its last update.
    accumulators: Vec<Option<(Box<dyn EngineAccumulator>, usize)>>,
    results: Results,
    heap: usize,
}

impl Accumulator for Incremental {
    fn grow_to(&mut self, slots: usize) {
        self.accumulators.resize_with(slots, || None);
        self.results.values.resize(slots, None);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let mut positions: Vec<u32> = (0..update.slots.len() as u32).collect();
        positions.sort_by_key(|&position| update.slots[position as usize]);
        for own in positions.chunk_by(|&a, &b| update.slots[a as usize] == update.slots[b as usize]) {
            let slot = update.slots[own[0] as usize];
            let known = self.accumulators[slot as usize].take();
            let (mut accumulator, before) =
                known.map_or_else(|| self.function.create_accumulator().map(|new| (new, 0)), Ok)?;
            accumulator.update_batch(&take_arrays(update.arguments, &UInt32Array::from(own.to_vec()), None)?)?;
            let size = accumulator.size();
            self.heap = self.heap + size - before;
            self.accumulators[slot as usize] = Some((accumulator, size));
            self.results.set(slot, None);
        }
        Ok(())
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        self.results
            .of(slots, |slot| self.accumulators[slot as usize].as_mut().map(|(it, _)| it.evaluate()).transpose())
    }

    fn clear(&mut self, slot: Slot) {
        self.heap -= self.accumulators[slot as usize].take().map_or(0, |(_, size)| size);
        self.results.set(slot, None);
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.accumulators[..]) + self.heap + self.results.bytes()
    }
}

struct Recomputed {
    function: Arc<AggregateFunctionExpr>,
    order: Codec,
    codec: Codec,
    /// The sort key and the arguments of each row.
    rows: Multisets<(Bytes, Bytes)>,
    results: Results,
}

impl MemorySize for (Bytes, Bytes) {
    fn heap(&self) -> usize {
        heap_bytes(&self.0) + heap_bytes(&self.1)
    }
}

impl Accumulator for Recomputed {
    fn grow_to(&mut self, slots: usize) {
        self.rows.grow_to(slots);
        self.results.values.resize(slots, None);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let keys = self.order.keys(update.arguments)?;
        let rows = self.codec.rows(update.arguments)?;
        for (position, slot, retracts) in update.rows() {
            self.rows.change(slot, (keys.row(position).into(), rows.row(position).into()), retracts);
            self.results.set(slot as Slot, None);
        }
        Ok(())
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        self.results.of(slots, |slot| {
            let bag = self.rows.of(slot);
            if bag.is_empty() {
                return Ok(None);
            }
            let rows = bag.iter().flat_map(|((_, row), &copies)| (0..copies).map(move |_| &**row));
            let mut accumulator = self.function.create_accumulator()?;
            accumulator.update_batch(&self.codec.decode(rows)?)?;
            accumulator.evaluate().map(Some)
        })
    }

    fn clear(&mut self, slot: Slot) {
        self.rows.clear(slot);
        self.results.set(slot, None);
    }

    fn bytes(&self) -> usize {
        self.rows.bytes() + self.results.bytes()
    }
}
