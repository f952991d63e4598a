//! `min` and `max`. Values are kept as bytes that put the wanted one first.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;

use super::Retractions;
use super::accumulator::{Accumulator, Multisets, Slot, Update};
use crate::state::{Bytes, Codec, heap_bytes};

pub(super) fn of(is_max: bool, argument: &Schema, retractions: Retractions) -> Result<Box<dyn Accumulator>> {
    let codec = Codec::sorted(argument, [(0, SortOptions { descending: is_max, nulls_first: false })])?;
    let null = codec.nulls()?;
    Ok(match retractions {
        Retractions::Applied => Box::new(AllValues { codec, null, values: Multisets::default() }),
        Retractions::Ignored => Box::new(BestValue { codec, null, best: Vec::new(), heap: 0 }),
    })
}

/// It keeps every value, since the next best takes over when the best is taken back.
struct AllValues {
    codec: Codec,
    null: Bytes,
    values: Multisets<Bytes>,
}

impl Accumulator for AllValues {
    fn grow_to(&mut self, slots: usize) {
        self.values.grow_to(slots);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let values = self.codec.keys(update.arguments)?;
        update.rows().for_each(|(at, slot, retracts)| _ = self.values.change(slot, values.row(at).into(), retracts));
        Ok(())
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        let best = slots.iter().map(|&slot| &**self.values.of(slot).keys().next().unwrap_or(&self.null));
        Ok(self.codec.decode(best)?.remove(0))
    }

    fn clear(&mut self, slot: Slot) {
        self.values.clear(slot);
    }

    fn bytes(&self) -> usize {
        self.values.bytes()
    }
}

struct BestValue {
    codec: Codec,
    null: Bytes,
    best: Vec<Option<Bytes>>,
    heap: usize,
}

impl BestValue {
    fn set(&mut self, slot: usize, value: Option<Bytes>) {
        self.heap += value.as_deref().map_or(0, heap_bytes);
        self.heap -= std::mem::replace(&mut self.best[slot], value).as_deref().map_or(0, heap_bytes);
    }
}

impl Accumulator for BestValue {
    fn grow_to(&mut self, slots: usize) {
        self.best.resize(slots, None);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let values = self.codec.keys(update.arguments)?;
        for (position, slot, retracts) in update.rows() {
            if !retracts && self.best[slot].as_deref().is_none_or(|best| values.row(position) < best) {
                self.set(slot, Some(values.row(position).into()));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        let best = slots.iter().map(|&slot| &**self.best[slot as usize].as_ref().unwrap_or(&self.null));
        Ok(self.codec.decode(best)?.remove(0))
    }

    fn clear(&mut self, slot: Slot) {
        self.set(slot as usize, None);
    }

    fn bytes(&self) -> usize {
        self.best.capacity() * size_of::<Option<Bytes>>() + self.heap
    }
}
