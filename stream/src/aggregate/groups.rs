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
use crate::state::{Codec, Encoded};

pub(super) struct Groups {
    input: SchemaRef,
    spec: AggregateSpec,
    pub(super) codec: Codec,
    slots: Slots,
    accumulators: Vec<Box<dyn Accumulator>>,
}

impl Groups {
    pub(super) fn new(input: &SchemaRef, spec: &AggregateSpec) -> Result<Self> {
        Ok(Self {
            input: input.clone(),
            spec: spec.clone(),
            codec: Codec::of(input, spec.keys.clone())?,
            slots: Slots::default(),
            accumulators: spec.calls.iter().map(|call| accumulator::of(call, input)).collect::<Result<_>>()?,
        })
    }

    pub(super) fn is_global(&self) -> bool {
        self.spec.keys.is_empty()
    }

    /// The slot of each of so many `keys`, and the positions at which one is new.
    pub(super) fn slots_of(&mut self, keys: &Encoded, rows: usize) -> (Vec<Slot>, Vec<usize>) {
        let found = self.slots.of(keys, rows);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow_to(self.slots.len()));
        found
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
        self.slots.bytes() + accumulated
    }
}
