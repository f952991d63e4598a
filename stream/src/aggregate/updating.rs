//! The aggregate that emits a group anew whenever it changes.

use std::time::Duration;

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
    /// The rows of each slot, if the input takes any back.
    rows: Option<Vec<u64>>,
    /// The clock of each slot's last change, if state has a time to live.
    changed_at: Option<Vec<i64>>,
    /// For each slot, whether this round has met it.
    is_met: Vec<bool>,
    kinds: ChangeKinds,
    expiry: Expiry,
}

/// The groups that one round has changes for.
struct Touched {
    slots: Vec<Slot>,
    /// The position of each one's first change.
    positions: Vec<u32>,
    /// Those of the positions whose group is new.
    new: Vec<usize>,
}

impl UpdatingAggregate {
    pub(super) fn new(groups: Groups, input: ChangeKinds, kinds: ChangeKinds, time_to_live: Option<Duration>) -> Self {
        let (rows, changed_at) = ((!input.is_insert_only()).then(Vec::new), time_to_live.map(|_| Vec::new()));
        Self { groups, rows, changed_at, is_met: Vec::new(), kinds, expiry: Expiry::new(time_to_live) }
    }

    fn touch(&mut self, all: &[Slot], new: Vec<usize>, now: i64) -> Touched {
        self.is_met.resize(self.groups.len(), false);
        // Whether a key repeats is not to be foreseen, so this has no branch.
        let (mut positions, mut count) = (vec![0; all.len()], 0);
        for (position, &slot) in (0..).zip(all) {
            positions[count] = position;
            count += usize::from(!std::mem::replace(&mut self.is_met[slot as usize], true));
        }
        positions.truncate(count);
        let slots: Vec<Slot> = positions.iter().map(|&position| all[position as usize]).collect();
        slots.iter().for_each(|&slot| self.is_met[slot as usize] = false);
        if let Some(rows) = &mut self.rows {
            rows.resize(self.groups.len(), 0);
            new.iter().for_each(|&position| rows[all[position] as usize] = 0);
        }
        if let Some(changed_at) = &mut self.changed_at {
            changed_at.resize(self.groups.len(), now);
            slots.iter().for_each(|&slot| changed_at[slot as usize] = now);
        }
        Touched { slots, positions, new }
    }

    fn update(&mut self, changes: &Changes, slots: &[Slot]) -> Result<()> {
        let Some(rows) = &mut self.rows else { return self.groups.update(changes, slots) };
        // A row is unknown if its group has outlived its time.
        let is_known = |&position: &u32| {
            let (rows, kind) = (&mut rows[slots[position as usize] as usize], changes.kinds[position as usize]);
            rows.checked_add_signed(if kind.retracts() { -1 } else { 1 }).map(|count| *rows = count).is_some()
        };
        let known: Vec<u32> = (0..changes.len() as u32).filter(is_known).collect();
        if known.len() == changes.len() {
            return self.groups.update(changes, slots);
        }
        let slots: Vec<Slot> = known.iter().map(|&position| slots[position as usize]).collect();
        self.groups.update(&changes.selected(known)?, &slots)
    }

    fn apply(&mut self, changes: &Changes, now: i64) -> Result<Changes> {
        let key_columns = self.groups.codec.key_columns(&changes.columns)?;
        let keys = self.groups.codec.encode(&key_columns)?;
        let (slots, new) = self.groups.slots_of(changes, &keys)?;
        let touched = self.touch(&slots, new, now);
        let before = self.groups.evaluate(&touched.slots)?;
        self.update(changes, &slots)?;
        let after = self.groups.evaluate(&touched.slots)?;

        let (kinds, picks) = self.outcomes(&touched, &keys, &any_difference(&before, &after, touched.slots.len())?);
        let key_rows = picks.iter().map(|&pick| touched.positions[pick as usize]);
        let mut columns = match self.groups.spelled_keys(picks.iter().map(|&pick| touched.slots[pick as usize])) {
            Some(spelled) => spelled?,
            None => take_arrays(&key_columns, &UInt32Array::from_iter_values(key_rows), None)?,
        };
        let past_old = |kind: &ChangeKind| u32::from(!kind.retracts()) * touched.slots.len() as u32;
        let value_rows =
            UInt32Array::from_iter_values(picks.iter().zip(&kinds).map(|(pick, kind)| pick + past_old(kind)));
        for (old, new) in before.iter().zip(&after) {
            columns.push(take(&concat(&[old, new])?, &value_rows, None)?);
        }
        Ok(Changes { kinds, columns })
    }

    /// The changes, each with the position of its group among the touched ones. Empty groups are removed.
    fn outcomes(&mut self, touched: &Touched, keys: &Encoded, differs: &BooleanBuffer) -> (Vec<ChangeKind>, Vec<u32>) {
        let (most, shows_old_rows) = (2 * touched.slots.len(), self.kinds.contains(ChangeKind::UpdateBefore));
        let (mut kinds, mut picks, mut count) = (vec![ChangeKind::Insert; most], vec![0; most], 0);
        let (mut new, rows) = (touched.new.iter().peekable(), self.rows.as_ref().filter(|_| !self.groups.is_global()));
        for (pick, ((&slot, &position), differs)) in
            (0..).zip(touched.slots.iter().zip(&touched.positions).zip(differs))
        {
            let mut push = |kind| {
                (kinds[count], picks[count]) = (kind, pick);
                count += 1;
            };
            let existed = new.next_if_eq(&&(position as usize)).is_none();
            let exists = rows.is_none_or(|rows| rows[slot as usize] > 0);
            match (existed, exists) {
                (true, true) if differs => {
                    if shows_old_rows {
                        push(ChangeKind::UpdateBefore);
                    }
                    push(ChangeKind::UpdateAfter);
                }
                (false, true) => push(ChangeKind::Insert),
                (true, false) => push(ChangeKind::Delete),
                _ => {}
            }
            if !exists {
                self.groups.remove(keys.row(position as usize));
            }
        }
        kinds.truncate(count);
        picks.truncate(count);
        (kinds, picks)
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
        if let Some((cutoff, changed_at)) = self.expiry.due(round.clock).zip(self.changed_at.as_ref()) {
            self.groups.remove_where(|slot| changed_at[slot as usize] <= cutoff);
        }
        if !changes.is_empty() || (self.groups.is_global() && self.is_met.is_empty()) {
            round.changes = self.apply(&changes, round.clock.nanoseconds())?;
        }
        Ok(round)
    }

    fn state_bytes(&self) -> usize {
        let counts = self.rows.as_ref().map_or(0, Vec::capacity) + self.changed_at.as_ref().map_or(0, Vec::capacity);
        self.groups.bytes() + counts * size_of::<u64>() + self.is_met.capacity()
    }
}
