//! What flows between operators.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{concat, take_arrays};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use vaterite_algebra::ChangeKind;

use crate::{Time, TimeSource};

/// Rows, each with what it does to the relation. An `UpdateBefore` is directly followed by its `UpdateAfter`.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// One for each row.
    pub kinds: Vec<ChangeKind>,
    /// The columns. Without rows, they may be missing.
    pub columns: Vec<ArrayRef>,
}

/// One partition's message of one round.
#[derive(Clone, Debug)]
pub(crate) struct Round {
    pub(crate) changes: Changes,
    /// It holds from the next round on.
    pub(crate) watermark: Time,
    /// When the round began. It grows with each.
    pub(crate) clock: Time,
}

impl Round {
    /// The messages of one round from several senders, as one. Without any there is no round.
    pub(crate) fn merged(rounds: Vec<Self>) -> Result<Option<Self>> {
        let (watermark, clock) = (rounds.iter().map(|it| it.watermark).min(), rounds.iter().map(|it| it.clock).max());
        let changes = Changes::concatenated(rounds.into_iter().map(|round| round.changes))?;
        Ok(watermark.zip(clock).map(|(watermark, clock)| Self { changes, watermark, clock }))
    }

    /// How far time has come. With the end of the input, all of it has passed.
    pub(crate) fn progress(&self, source: TimeSource) -> Time {
        if source == TimeSource::Processing && self.watermark != Time::END { self.clock } else { self.watermark }
    }
}

impl Changes {
    /// Inserts the rows of `batch`.
    pub fn inserts(batch: &RecordBatch) -> Self {
        Self { kinds: vec![ChangeKind::Insert; batch.num_rows()], columns: batch.columns().to_vec() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// The rows, without their kinds.
    pub fn rows(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        if self.is_empty() {
            return Ok(RecordBatch::new_empty(schema.clone()));
        }
        batch_of(schema, self.columns.clone(), self.len())
    }

    pub(crate) fn concatenated(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut parts: Vec<Self> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if parts.len() <= 1 {
            return Ok(parts.pop().unwrap_or_default());
        }
        let column = |at: usize| concat(&parts.iter().map(|part| &*part.columns[at]).collect::<Vec<&dyn Array>>());
        let columns = (0..parts[0].columns.len()).map(column).collect::<Result<_, _>>()?;
        Ok(Self { kinds: parts.iter().map(|part| &part.kinds[..]).collect::<Vec<_>>().concat(), columns })
    }

    /// The rows at `positions`, in that order.
    pub(crate) fn selected(&self, positions: Vec<u32>) -> Result<Self> {
        if positions.is_empty() {
            return Ok(Self::default());
        }
        let kinds = kinds_at(&self.kinds, &positions);
        Ok(Self { kinds, columns: take_arrays(&self.columns, &UInt32Array::from(positions), None)? })
    }

    /// The rows whose kind `is_kept`. Both rows of an update go, or just the first.
    pub(crate) fn keeping(self, is_kept: impl Fn(ChangeKind) -> bool) -> Result<Self> {
        if self.kinds.iter().all(|&kind| is_kept(kind)) {
            return Ok(self);
        }
        let positions =
            UInt32Array::from_iter_values((0..self.len() as u32).filter(|&at| is_kept(self.kinds[at as usize])));
        let columns = take_arrays(&self.columns, &positions, None)?;
        Ok(Self { kinds: self.kinds.into_iter().filter(|&kind| is_kept(kind)).collect(), columns })
    }

    /// The same with the deletes ahead of the rest, so that no key is ever there twice.
    pub(crate) fn deletes_first(self) -> Result<Self> {
        let is_delete = |kind: &ChangeKind| *kind == ChangeKind::Delete;
        if !self.kinds.iter().skip_while(|kind| is_delete(kind)).any(is_delete) {
            return Ok(self);
        }
        let (deletes, rest): (Vec<u32>, _) =
            (0..self.len() as u32).partition(|&at| is_delete(&self.kinds[at as usize]));
        self.selected([deletes, rest].concat())
    }
}

/// The kinds at `positions`. A row of an update that is there without the other becomes a delete or an insert.
pub(crate) fn kinds_at(kinds: &[ChangeKind], positions: &[u32]) -> Vec<ChangeKind> {
    let kind = |(at, &position): (usize, &u32)| match kinds[position as usize] {
        ChangeKind::UpdateBefore if positions.get(at + 1) != Some(&(position + 1)) => ChangeKind::Delete,
        ChangeKind::UpdateAfter
            if position > 0
                && kinds[position as usize - 1] == ChangeKind::UpdateBefore
                && (at == 0 || positions[at - 1] != position - 1) =>
        {
            ChangeKind::Insert
        }
        kind => kind,
    };
    positions.iter().enumerate().map(kind).collect()
}

pub(crate) fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}
