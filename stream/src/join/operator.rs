//! One round of a join.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use vaterite_algebra::{ChangeKind, JoinKind, Side};

use super::side::JoinSide;
use super::table::{Count, RowId};
use super::{JoinSpec, Retention};
use crate::calc::truth;
use crate::changes::{Changes, Round, batch_of};
use crate::exec::Operator;
use crate::state::Expiry;
use crate::{Control, TimeSource};

/// The condition is evaluated on about so many pairs at a time.
const PAIRS_AT_ONCE: usize = 8192;

pub(super) struct Join {
    spec: JoinSpec,
    sides: [JoinSide; 2],
    /// The columns that the residual condition reads.
    pair_schema: SchemaRef,
    expiry: Expiry,
    control: Control,
}

/// A row of the result: a row of each side or of one, and whether that has a match.
type Output = ([Option<RowId>; 2], bool);

/// The output rows and matches of one round.
#[derive(Default)]
struct RoundOutput {
    deleted: Vec<Output>,
    inserted: Vec<Output>,
    /// For each side, the unchanged rows that a changed one matches, with repeats.
    matched: [Vec<RowId>; 2],
}

impl RoundOutput {
    fn add(&mut self, output: Output, copies: Count) {
        let rows = if copies.after < copies.before { &mut self.deleted } else { &mut self.inserted };
        rows.extend((0..copies.after.abs_diff(copies.before)).map(|_| output));
    }
}

impl Join {
    pub(super) fn new([left, right]: &[SchemaRef; 2], spec: JoinSpec, control: Control) -> Result<Self> {
        Ok(Self {
            sides: [JoinSide::new(left, &spec, Side::Left)?, JoinSide::new(right, &spec, Side::Right)?],
            pair_schema: Arc::new(Schema::new([&left.fields()[..], right.fields()].concat())),
            expiry: Expiry::new(control.time_to_live.filter(|_| matches!(spec.retention, Retention::Both))),
            spec,
            control,
        })
    }

    fn copies_of(&self, pair: [RowId; 2]) -> Count {
        let [left, right] = [0, 1].map(|side| self.sides[side].table[pair[side]].copies);
        Count { before: left.before * right.before, after: left.after * right.after }
    }

    /// Goes through each pair with equal keys and a changed row, unless its rows were never there together.
    fn match_changes(&mut self, round_output: &mut RoundOutput) -> Result<()> {
        let mut pairs = Vec::new();
        for side in [0, 1] {
            for position in 0..self.sides[side].changed.len() {
                let id = self.sides[side].changed[position];
                let other = &self.sides[1 - side].table;
                let partners = other.with_key(self.sides[side].table[id].key.as_ref()).iter();
                let new = partners.filter(|&&partner| side == 0 || !other[partner].is_changed);
                let new = new.map(|&partner| if side == 0 { [id, partner] } else { [partner, id] });
                pairs.extend(new.filter(|&pair| !matches!(self.copies_of(pair), Count { before: 0, after: 0 })));
                if pairs.len() >= PAIRS_AT_ONCE {
                    self.match_pairs(std::mem::take(&mut pairs), round_output)?;
                }
            }
        }
        self.match_pairs(pairs, round_output)
    }

    fn match_pairs(&mut self, mut pairs: Vec<[RowId; 2]>, round_output: &mut RoundOutput) -> Result<()> {
        if let Some(residual) = self.spec.residual.as_ref().filter(|_| !pairs.is_empty()) {
            let columns = self.columns(2, pairs.iter().map(|pair| pair.map(Some)))?;
            let holds = truth(residual, &batch_of(&self.pair_schema, columns, pairs.len())?)?;
            pairs = holds.values().set_indices().map(|position| pairs[position]).collect();
        }
        for pair in pairs {
            if self.spec.kind.outputs_right() {
                round_output.add((pair.map(Some), true), self.copies_of(pair));
            }
            for side in [0, 1] {
                let partner = self.sides[1 - side].table[pair[1 - side]].copies;
                if self.sides[side].is_shown.contains(&true) && self.sides[side].note_match(pair[side], partner) {
                    round_output.matched[side].push(pair[side]);
                }
            }
        }
        Ok(())
    }

    /// Adds the change in how often the row `id` is output on its own, given its `copies`.
    fn show_alone(&self, side: usize, id: RowId, copies: Count, round_output: &mut RoundOutput) {
        let matches = self.sides[side].table[id].matches;
        for has_match in [false, true].into_iter().filter(|&it| self.sides[side].is_shown[usize::from(it)]) {
            let shown = |copies, matches: i64| if (matches > 0) == has_match { copies } else { 0 };
            let shown =
                Count { before: shown(copies.before, matches.before), after: shown(copies.after, matches.after) };
            round_output.add(([0, 1].map(|it| (it == side).then_some(id)), has_match), shown);
        }
    }

    /// The columns of the first so many sides.
    fn columns(&self, sides: usize, rows: impl Iterator<Item = [Option<RowId>; 2]> + Clone) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for (at, side) in self.sides.iter().enumerate().take(sides) {
            columns.extend(
                side.codec.decode(rows.clone().map(|row| &**row[at].map_or(&side.nulls, |id| &side.table[id].row)))?,
            );
        }
        Ok(columns)
    }

    fn changes(&self, RoundOutput { deleted, inserted, .. }: &RoundOutput) -> Result<Changes> {
        let kinds = [vec![ChangeKind::Delete; deleted.len()], vec![ChangeKind::Insert; inserted.len()]].concat();
        if kinds.is_empty() {
            return Ok(Changes::default());
        }
        let outputs = deleted.iter().chain(inserted);
        let mut columns =
            self.columns(1 + usize::from(self.spec.kind.outputs_right()), outputs.clone().map(|&(rows, _)| rows))?;
        if let JoinKind::Mark(_) = self.spec.kind {
            columns.push(Arc::new(outputs.map(|&(_, has_match)| Some(has_match)).collect::<BooleanArray>()));
        }
        Ok(Changes { kinds, columns })
    }
}

impl Operator for Join {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let clock = inputs[0].clock;
        let mut watermark = inputs[0].watermark.min(inputs[1].watermark);
        let cutoff = self.expiry.due(clock);
        let mut round_output = RoundOutput::default();
        let mut gone = [Vec::new(), Vec::new()];
        for (side, input) in self.sides.iter_mut().zip(&inputs) {
            cutoff.inspect(|&cutoff| side.forget_untouched(cutoff));
            self.control.count_late(side.take(&input.changes, clock)?);
        }
        self.match_changes(&mut round_output)?;

        for side in [0, 1] {
            round_output.matched[side].sort_unstable();
            round_output.matched[side].dedup();
            let Retention::Interval(interval) = self.spec.retention else {
                for id in [&self.sides[side].changed[..], &round_output.matched[side]].concat() {
                    self.show_alone(side, id, self.sides[side].table[id].copies, &mut round_output);
                }
                continue;
            };
            self.sides[side].progress = inputs[side].progress(interval.time);
            gone[side] = self.sides[side].out_of_reach(interval.reach[side], inputs[1 - side].progress(interval.time));
            for &id in &gone[side] {
                self.show_alone(side, id, Count { before: 0, ..self.sides[side].table[id].copies }, &mut round_output);
            }
            let held = self.sides[side].earliest().filter(|_| interval.time == TimeSource::Event);
            watermark = held.map_or(watermark, |held| held.min(watermark));
        }

        let changes = self.changes(&round_output)?;
        for ((side, matched), gone) in self.sides.iter_mut().zip(&round_output.matched).zip(gone) {
            side.settle(matched);
            gone.into_iter().for_each(|id| side.table.remove(id));
        }
        Ok(Round { changes, watermark, clock })
    }

    fn state_bytes(&self) -> usize {
        self.sides.iter().map(JoinSide::bytes).sum()
    }
}
