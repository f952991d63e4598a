//! A slot for each key, and the accumulators of all calls over those slots.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use vaterite_algebra::ChangeKind;

use super::accumulator::{self, Accumulator, Slot, Update};
use super::slots::Slots;
use super::{AggregateCall, AggregateSpec};
use crate::calc::{evaluate, truth};
use crate::changes::Changes;
use crate::state::{Bytes, Codec, Encoded};

pub(super) struct Groups {
    input: SchemaRef,
    spec: AggregateSpec,
    pub(super) codec: Codec,
    slots: Slots,
    /// The key of each slot as its first row had it, where the compared form would not do.
    spellings: Option<Vec<Bytes>>,
    accumulators: Vec<Box<dyn Accumulator>>,
}

impl Groups {
    pub(super) fn new(input: &SchemaRef, spec: &AggregateSpec) -> Result<Self> {
        let codec = Codec::of(input, spec.keys.clone())?;
        Ok(Self {
            input: input.clone(),
            spec: spec.clone(),
            spellings: codec.keys_lose_meaning().then(Vec::new),
            codec,
            slots: Slots::default(),
            accumulators: spec.calls.iter().map(|call| accumulator::of(call, input)).collect::<Result<_>>()?,
        })
    }

    pub(super) fn is_global(&self) -> bool {
        self.spec.keys.is_empty()
    }

    /// The slot of each of `changes`, which have these `keys`, and the positions at which one is new.
    pub(super) fn slots_of(&mut self, changes: &Changes, keys: &Encoded) -> Result<(Vec<Slot>, Vec<usize>)> {
        // Without rows, this is the first round of an aggregate without keys.
        let (slots, new) = self.slots.of(keys, changes.len().max(1));
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow_to(self.slots.len()));
        if let Some(spellings) = &mut self.spellings {
            let rows = self.codec.rows(&changes.columns)?;
            spellings.resize(self.slots.len(), Bytes::new());
            new.iter().for_each(|&position| spellings[slots[position] as usize] = rows.row(position).into());
        }
        Ok((slots, new))
    }

    /// The keys of `slots`, if those are kept as they were written. A removed slot has its key until it is used again.
    pub(super) fn spelled_keys(&self, slots: impl Iterator<Item = Slot>) -> Option<Result<Vec<ArrayRef>>> {
        let spellings = self.spellings.as_ref()?;
        Some(self.codec.decode(slots.map(|slot| &*spellings[slot as usize])))
    }

    /// The number of slots, the free ones included.
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn remove(&mut self, key: &[u8]) {
        if let Some(slot) = self.slots.remove(key) {
            self.accumulators.iter_mut().for_each(|accumulator| accumulator.clear(slot));
        }
    }

    pub(super) fn remove_where(&mut self, is_gone: impl Fn(Slot) -> bool) {
        for &slot in self.slots.remove_where(is_gone) {
            self.accumulators.iter_mut().for_each(|accumulator| accumulator.clear(slot));
        }
    }

    /// Applies each of `changes` to the slot at its position.
    pub(super) fn update(&mut self, changes: &Changes, slots: &[Slot]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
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
        let fields = &self.spec.schema.fields()[self.spec.keys.len()..];
        let results = self.accumulators.iter_mut().zip(fields);
        results.map(|(accumulator, field)| Ok(cast(&accumulator.evaluate(slots)?, field.data_type())?)).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        let accumulated: usize = self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum();
        // They are as long as the keys in the slots.
        let copies_of_keys = if self.spellings.is_some() { 2 } else { 1 };
        copies_of_keys * self.slots.bytes() + accumulated
    }
}
