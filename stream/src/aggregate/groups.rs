//! A slot for each key, and the accumulators of all calls over those slots.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;
use vaterite_algebra::ChangeKind;

use super::accumulator::{self, Accumulator, Slot, Update};
use super::{AggregateCall, AggregateSpec};
use crate::calc::{evaluate, truth};
use crate::changes::Changes;
use crate::state::{Bytes, Codec, heap_bytes};

pub(super) struct Groups {
    input: SchemaRef,
    spec: AggregateSpec,
    pub(super) codec: Codec,
    slots: HashMap<Bytes, Slot>,
    free: Vec<Slot>,
    heap: usize,
    accumulators: Vec<Box<dyn Accumulator>>,
}

impl Groups {
    pub(super) fn new(input: &SchemaRef, spec: &AggregateSpec) -> Result<Self> {
        Ok(Self {
            input: input.clone(),
            spec: spec.clone(),
            codec: Codec::of(input, spec.keys.clone())?,
            slots: HashMap::new(),
            free: Vec::new(),
            heap: 0,
            accumulators: spec.calls.iter().map(|call| accumulator::of(call, input)).collect::<Result<_>>()?,
        })
    }

    pub(super) fn is_global(&self) -> bool {
        self.spec.keys.is_empty()
    }

    /// The slot of `key`, and whether it is new. A new one is a free one, or else the next.
    #[inline]
    pub(super) fn slot_of(&mut self, key: &[u8]) -> (Slot, bool) {
        let next = self.slots.len() as Slot;
        match self.slots.entry_ref(key) {
            EntryRef::Occupied(found) => (*found.get(), false),
            EntryRef::Vacant(room) => {
                self.heap += heap_bytes(key);
                (*room.insert_with_key(key.into(), self.free.pop().unwrap_or(next)), true)
            }
        }
    }

    pub(super) fn remove(&mut self, key: &[u8]) {
        self.fit();
        if let Some(slot) = self.slots.remove(key) {
            self.release(key, slot);
        }
    }

    pub(super) fn remove_where(&mut self, mut is_gone: impl FnMut(Slot) -> bool) {
        self.fit();
        let gone: Vec<_> = self.slots.extract_if(|_, &mut slot| is_gone(slot)).collect();
        gone.into_iter().for_each(|(key, slot)| self.release(&key, slot));
    }

    fn release(&mut self, key: &[u8], slot: Slot) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.clear(slot));
        self.heap -= heap_bytes(key);
        self.free.push(slot);
    }

    /// Gives the accumulators room for the slots that are new.
    fn fit(&mut self) {
        let count = self.slots.len() + self.free.len();
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow_to(count));
    }

    /// Applies each of `changes` to the slot at its position.
    pub(super) fn update(&mut self, changes: &Changes, slots: &[Slot]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.fit();
        let batch = changes.rows(&self.input)?;
        for (AggregateCall { function, filter, .. }, accumulator) in self.spec.calls.iter().zip(&mut self.accumulators)
        {
            let mut apply = |batch, slots: &[Slot], kinds: &[ChangeKind]| {
                let exprs =
                    function.expressions().into_iter().chain(function.order_bys().iter().map(|it| it.expr.clone()));
                let arguments = exprs.map(|expr| evaluate(&expr, batch)).collect::<Result<Vec<_>>>()?;
                accumulator.update(Update { arguments: &arguments, slots, kinds })
            };
            match filter.as_ref().map(|filter| truth(filter, &batch)).transpose()? {
                Some(mask) => {
                    let (slots, kinds): (Vec<_>, Vec<_>) =
                        mask.values().set_indices().map(|at| (slots[at], changes.kinds[at])).unzip();
                    apply(&filter_record_batch(&batch, &mask)?, &slots, &kinds)?;
                }
                None => apply(&batch, slots, &changes.kinds)?,
            }
        }
        Ok(())
    }

    /// The result of each call for `slots`.
    pub(super) fn evaluate(&mut self, slots: &[Slot]) -> Result<Vec<ArrayRef>> {
        self.fit();
        let fields = &self.spec.schema.fields()[self.spec.keys.len()..];
        let results = self.accumulators.iter_mut().zip(fields);
        results.map(|(accumulator, field)| Ok(cast(&accumulator.evaluate(slots)?, field.data_type())?)).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        let accumulated: usize = self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum();
        self.slots.allocation_size() + self.heap + self.free.capacity() * size_of::<Slot>() + accumulated
    }
}
