//! One side of a join: taking in its changes, and letting go of its rows.

use std::collections::BTreeMap;

use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use vaterite_algebra::{JoinKind, Side};

use super::table::{Count, RowId, Table};
use super::{JoinSpec, Retention};
use crate::changes::Changes;
use crate::state::{Bytes, Codec};
use crate::time::{Time, Times};

pub(super) struct JoinSide {
    pub(super) table: Table,
    pub(super) codec: Codec,
    /// The row that pads the other side's.
    pub(super) nulls: Bytes,
    key_codec: Codec,
    /// The key columns in which a NULL matches nothing.
    strict_keys: Vec<usize>,
    /// Whether it forgets its rows after each round, as nothing will come to match them.
    pub(super) is_passing: bool,
    /// Whether a row is output on its own when it has no match, and when it has one.
    pub(super) is_shown: [bool; 2],
    /// The rows that this round has changes for.
    pub(super) changed: Vec<RowId>,
    time: Option<usize>,
    /// In an interval join, the rows by their times.
    by_time: BTreeMap<Time, Vec<RowId>>,
    /// How far its time had come after the last round.
    pub(super) progress: Time,
}

impl JoinSide {
    pub(super) fn new(schema: &Schema, spec: &JoinSpec, side: Side) -> Result<Self> {
        let (codec, own) = (Codec::all(schema)?, side.index());
        Ok(Self {
            table: Table::default(),
            nulls: codec.nulls()?,
            codec,
            key_codec: Codec::of(schema, spec.keys.iter().map(|key| key.columns[own]))?,
            strict_keys: spec.keys.iter().filter(|key| !key.matches_null).map(|key| key.columns[own]).collect(),
            is_passing: matches!(spec.retention, Retention::Table(table) if table != side),
            is_shown: match (spec.kind, side) {
                (JoinKind::Semi, Side::Left) => [false, true],
                (JoinKind::Anti, Side::Left) => [true, false],
                (JoinKind::Mark(_), Side::Left) => [true, true],
                (kind, _) => [kind.preserves(side), false],
            },
            changed: Vec::new(),
            time: if let Retention::Interval(interval) = spec.retention { Some(interval.times[own]) } else { None },
            by_time: BTreeMap::new(),
            progress: Time::START,
        })
    }

    /// Counts `changes` into the copies after this round, and gives the number of late rows.
    pub(super) fn take(&mut self, changes: &Changes, now: Time) -> Result<usize> {
        if changes.is_empty() {
            return Ok(0);
        }
        let (rows, keys) = (self.codec.rows(&changes.columns)?, self.key_codec.keys(&changes.columns)?);
        let nulls = self.strict_keys.iter().map(|&key| changes.columns[key].logical_nulls());
        let nulls = nulls.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref()));
        let times = self.time.map(|time| Times::of(&changes.columns[time])).transpose()?;
        let (mut times, mut late) = (times.iter().flat_map(Times::iter), 0);
        for (position, kind) in changes.kinds.iter().enumerate() {
            let time = times.next();
            if time.flatten().is_some_and(|time| time < self.progress) {
                late += 1;
                continue;
            }
            let key = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(position)).then(|| keys.row(position));
            let (id, is_new) = self.table.entry(rows.row(position), key);
            if let Some(time) = time.filter(|_| is_new) {
                self.by_time.entry(time.unwrap_or(Time::START)).or_default().push(id);
            }
            let entry = &mut self.table[id];
            if !std::mem::replace(&mut entry.is_changed, true) {
                (entry.touched, entry.matches.after) = (now.nanoseconds(), 0);
                self.changed.push(id);
            }
            match (kind.retracts(), entry.copies.after) {
                (false, _) => entry.copies.after += 1,
                (true, 1..) => entry.copies.after -= 1,
                // A row that is taken back was there. If it has outlived its time instead, it stays in the result.
                (true, _) => entry.copies.before += i64::from(self.is_passing),
            }
        }
        Ok(late)
    }

    /// Notes that the row `id` matches one with so many `copies`, and says whether only that concerns the row.
    pub(super) fn note_match(&mut self, id: RowId, copies: Count) -> bool {
        let entry = &mut self.table[id];
        if entry.is_changed {
            entry.matches.after += copies.after;
            entry.matches.before += if self.is_passing { copies.before } else { 0 };
        } else {
            entry.matches.after += copies.after - copies.before;
        }
        !entry.is_changed
    }

    /// Takes out of the index by time the rows that nothing after `progress` of the other side can match.
    pub(super) fn out_of_reach(&mut self, reach: i128, progress: Time) -> Vec<RowId> {
        let is_out = |time: Time| time == Time::START || progress == Time::END || time.shifted(reach) < progress;
        let mut gone = Vec::new();
        while let Some(rows) = self.by_time.first_entry().filter(|rows| is_out(*rows.key())) {
            gone.append(&mut rows.remove());
        }
        gone
    }

    /// The least time of a row that may still be output.
    pub(super) fn earliest(&self) -> Option<Time> {
        self.by_time.keys().next().copied()
    }

    /// Ends the round for the changed rows, and for those that were only `matched` by one.
    pub(super) fn settle(&mut self, matched: &[RowId]) {
        for id in std::mem::take(&mut self.changed).into_iter().chain(matched.iter().copied()) {
            let entry = &mut self.table[id];
            (entry.copies.before, entry.matches.before, entry.is_changed) =
                (entry.copies.after, entry.matches.after, false);
            if entry.copies.after == 0 || self.is_passing {
                self.table.remove(id);
            }
        }
    }

    pub(super) fn forget_untouched(&mut self, cutoff: i64) {
        let gone: Vec<RowId> = self.table.ids().filter(|&id| self.table[id].touched <= cutoff).collect();
        gone.into_iter().for_each(|id| self.table.remove(id));
    }

    pub(super) fn bytes(&self) -> usize {
        self.table.bytes() + self.by_time.len() * 2 * size_of::<(Time, Vec<RowId>)>()
    }
}
