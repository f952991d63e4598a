//! The aggregate that emits a group anew whenever it changes.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{concat, take, take_arrays};
use datafusion::common::Result;
use datafusion::logical_expr::Operator as Comparison;
use datafusion::physical_expr_common::datum::compare_op_for_nested;
use vaterite_algebra::{ChangeKind, ChangeKinds};

use super::accumulator::Slot;
use super::groups::Groups;
use crate::changes::{Changes, Round};
use crate::exec::{Operator, only};
use crate::state::{Encoded, Expiry};

pub(super) struct UpdatingAggregate {
    groups: Groups,
    /// One for each slot.
    tallies: Vec<Tally>,
    kinds: ChangeKinds,
    expiry: Expiry,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: u64,
    /// The clock of the last round that had a change for it.
    touched: i64,
}

/// The groups that one round has changes for.
#[derive(Default)]
struct Touched {
    slots: Vec<Slot>,
    /// The position of each one's first change, and whether it was there before.
    first_changes: Vec<(u32, bool)>,
}

impl UpdatingAggregate {
    pub(super) fn new(groups: Groups, kinds: ChangeKinds, expiry: Expiry) -> Self {
        Self { groups, tallies: Vec::new(), kinds, expiry }
    }

    #[inline]
    fn touch(&mut self, key: &[u8], position: u32, now: i64, touched: &mut Touched) -> Slot {
        let (slot, is_new) = self.groups.slot_of(key);
        if slot as usize == self.tallies.len() {
            self.tallies.push(Tally::default());
        }
        let tally = &mut self.tallies[slot as usize];
        if is_new || tally.touched != now {
            *tally = Tally { rows: if is_new { 0 } else { tally.rows }, touched: now };
            touched.slots.push(slot);
            touched.first_changes.push((position, !is_new));
        }
        slot
    }

    fn apply(&mut self, changes: &Changes, now: i64) -> Result<Changes> {
        let (key_columns, mut touched) = (self.groups.codec.key_columns(&changes.columns), Touched::default());
        let keys = self.groups.codec.encode(&key_columns)?;
        if self.groups.is_global() {
            self.touch(&[], 0, now, &mut touched);
        }
        let (mut slots, mut orphans) = (Vec::with_capacity(changes.len()), Vec::new());
        for (position, kind) in (0..).zip(&changes.kinds) {
            let slot = self.touch(keys.row(position as usize), position, now, &mut touched);
            let rows = &mut self.tallies[slot as usize].rows;
            match rows.checked_add_signed(if kind.retracts() { -1 } else { 1 }) {
                Some(count) => {
                    *rows = count;
                    slots.push(slot);
                }
                // Its group has outlived its time.
                None => orphans.push(position),
            }
        }
        let before = self.groups.evaluate(&touched.slots)?;
        if orphans.is_empty() {
            self.groups.update(changes, &slots)?;
        } else {
            let known = (0..changes.len() as u32).filter(|position| orphans.binary_search(position).is_err());
            self.groups.update(&changes.selected(known.collect())?, &slots)?;
        }
        let after = self.groups.evaluate(&touched.slots)?;
        self.emit(&touched, (&keys, &key_columns), &before, &after)
    }

    fn emit(
        &mut self,
        touched: &Touched,
        keys: (&Encoded, &[ArrayRef]),
        before: &[ArrayRef],
        after: &[ArrayRef],
    ) -> Result<Changes> {
        let (count, shows_old_rows) = (touched.slots.len(), self.kinds.contains(ChangeKind::UpdateBefore));
        let differs = any_difference(before, after, count)?;
        let (mut kinds, mut key_rows, mut value_rows) =
            (Vec::with_capacity(2 * count), Vec::with_capacity(2 * count), Vec::with_capacity(2 * count));
        for (at, (&slot, &(position, existed))) in touched.slots.iter().zip(&touched.first_changes).enumerate() {
            let mut push = |kind: ChangeKind| {
                kinds.push(kind);
                key_rows.push(position);
                value_rows.push(if kind.retracts() { at } else { count + at } as u32);
            };
            let exists = self.tallies[slot as usize].rows > 0 || self.groups.is_global();
            match (existed, exists) {
                (false, true) => push(ChangeKind::Insert),
                (true, true) if differs.value(at) && shows_old_rows => {
                    [ChangeKind::UpdateBefore, ChangeKind::UpdateAfter].into_iter().for_each(push)
                }
                (true, true) if differs.value(at) => push(ChangeKind::UpdateAfter),
                (true, false) => push(ChangeKind::Delete),
                _ => {}
            }
            if !exists {
                self.groups.remove(keys.0.row(position as usize));
            }
        }
        let (mut columns, value_rows) =
            (take_arrays(keys.1, &UInt32Array::from(key_rows), None)?, UInt32Array::from(value_rows));
        for (old, new) in before.iter().zip(after) {
            columns.push(take(&concat(&[old, new])?, &value_rows, None)?);
        }
        Ok(Changes { kinds, columns })
    }
}

fn any_difference(before: &[ArrayRef], after: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
    before.iter().zip(after).try_fold(BooleanBuffer::new_unset(rows), |found, (old, new)| {
        let differs = match old.data_type().is_nested() {
            true => compare_op_for_nested(Comparison::IsDistinctFrom, old, new)?,
            false => distinct(old, new)?,
        };
        Ok(&found | differs.values())
    })
}

impl Operator for UpdatingAggregate {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let (changes, mut round) = only(inputs);
        if let Some(cutoff) = self.expiry.due(round.clock) {
            self.groups.remove_where(|slot| self.tallies[slot as usize].touched <= cutoff);
        }
        if !changes.is_empty() || (self.groups.is_global() && self.tallies.is_empty()) {
            round.changes = self.apply(&changes, round.clock.nanoseconds())?;
        }
        Ok(round)
    }

    fn state_bytes(&self) -> usize {
        self.groups.bytes() + self.tallies.capacity() * size_of::<Tally>()
    }
}
