//! One batch of probing rows, joined a batch of pairs at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{filter, take};
use datafusion::arrow::datatypes::{SchemaRef, UInt32Type};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::joins::utils::ColumnIndex;

use super::Definition;
use super::index::Searches;
use super::load::Part;
use super::sorted::Found;

/// Where one partner is enough, so many candidates are tried first, and then so many times as many.
const FIRST_CANDIDATES: usize = 8;

pub(super) struct Probe {
    join: Arc<Definition>,
    loaded: Arc<Part>,
    batch: RecordBatch,
    /// For each index.
    searches: Vec<Searches>,
    /// The rows that are not settled, each with the most candidates to try for it.
    pending: VecDeque<(u32, usize)>,
    /// For each row, whether this part or an earlier one has a partner.
    pub(super) is_matched: Vec<bool>,
    batch_size: usize,
}

/// Rows of the loaded side, and of the probing one. The former are NULL where they are padding.
type Pairs = [UInt32Array; 2];

impl Probe {
    pub(super) fn new(join: Arc<Definition>, loaded: Arc<Part>, batch: RecordBatch, batch_size: usize) -> Result<Self> {
        let searches = loaded.indexes.iter().zip(&join.lookups).map(|(index, lookup)| index.search(lookup, &batch));
        let searches = searches.collect::<Result<_>>()?;
        let most = if join.outputs_pairs() { usize::MAX } else { FIRST_CANDIDATES };
        let pending = (0..batch.num_rows() as u32).map(|row| (row, most)).collect();
        let is_matched = vec![false; batch.num_rows()];
        Ok(Self { join, loaded, batch, searches, pending, is_matched, batch_size })
    }

    fn find_candidates(&self, row: usize, found: &mut Found) {
        if self.is_matched[row] && !self.join.outputs_pairs() {
            return;
        }
        for ((index, lookup), searches) in self.loaded.indexes.iter().zip(&self.join.lookups).zip(&self.searches) {
            index.find(lookup, searches, row, found);
        }
        if self.searches.len() > 1 {
            found.rows.sort_unstable();
            found.rows.dedup();
        }
    }

    /// Tries some more rows. It gives the pairs that pass, and the rows that are settled by that.
    fn try_some(&mut self) -> Result<(Pairs, Vec<u32>)> {
        let mut pairs = [Vec::new(), Vec::new()];
        let mut tried = Vec::new();
        let mut found = Found::default();
        while pairs[0].len() < self.batch_size
            && let Some((row, most)) = self.pending.pop_front()
        {
            found.most = most;
            self.find_candidates(row as usize, &mut found);
            tried.push((row, most, std::mem::take(&mut found.is_cut_short)));
            pairs[0].append(&mut found.rows);
            let count = pairs[0].len();
            pairs[1].resize(count, row);
        }
        let pairs = self.passing(pairs.map(UInt32Array::from))?;
        pairs[1].values().iter().for_each(|&row| self.is_matched[row as usize] = true);

        let mut settled = Vec::with_capacity(tried.len());
        for (row, most, is_cut_short) in tried {
            match is_cut_short && !self.is_matched[row as usize] {
                true => self.pending.push_back((row, most.saturating_mul(FIRST_CANDIDATES))),
                false => settled.push(row),
            }
        }
        Ok((pairs, settled))
    }

    /// The result for some more rows.
    fn step(&mut self) -> Result<RecordBatch> {
        let ([loaded, probing], mut settled) = self.try_some()?;
        if !self.loaded.is_last {
            settled.clear();
        }
        let marks: Vec<bool> = settled.iter().map(|&row| self.is_matched[row as usize]).collect();
        let rows_where = |wanted| settled.iter().zip(&marks).filter(move |it| *it.1 == wanted).map(|it| *it.0);
        let alone = |rows: UInt32Array| [UInt32Array::new_null(rows.len()), rows];
        let pairs = match self.join.kind {
            JoinType::Right => {
                let rows: UInt32Array = probing.values().iter().copied().chain(rows_where(false)).collect();
                let padding = std::iter::repeat_n(None, rows.len() - loaded.len());
                [loaded.iter().chain(padding).collect(), rows]
            }
            JoinType::RightSemi => alone(rows_where(true).collect()),
            JoinType::RightAnti => alone(rows_where(false).collect()),
            JoinType::RightMark => alone(settled.iter().copied().collect()),
            _ => [loaded, probing],
        };
        self.gathered(&self.join.schema, &self.join.columns, &pairs, &marks)
    }

    fn passing(&self, pairs: Pairs) -> Result<Pairs> {
        if pairs[0].is_empty() {
            return Ok(pairs);
        }
        let condition = &self.join.condition;
        let values = self.gathered(condition.schema(), condition.column_indices(), &pairs, &[])?;
        let passes = condition.expression().evaluate(&values)?.into_array(values.num_rows())?;
        let kept = |rows| Result::<_>::Ok(filter(rows, passes.as_boolean())?.as_primitive::<UInt32Type>().clone());
        Ok([kept(&pairs[0])?, kept(&pairs[1])?])
    }

    fn gathered(
        &self,
        schema: &SchemaRef,
        columns: &[ColumnIndex],
        pairs: &Pairs,
        marks: &[bool],
    ) -> Result<RecordBatch> {
        let column = |column: &ColumnIndex| match column.side {
            JoinSide::Left if self.loaded.rows.num_rows() == 0 => Ok(datafusion::arrow::array::new_null_array(
                self.loaded.rows.column(column.index).data_type(),
                pairs[0].len(),
            )),
            JoinSide::Left => take(self.loaded.rows.column(column.index), &pairs[0], None),
            JoinSide::Right => take(self.batch.column(column.index), &pairs[1], None),
            JoinSide::None => Ok(Arc::new(BooleanArray::from(marks.to_vec())) as ArrayRef),
        };
        let options = RecordBatchOptions::new().with_row_count(Some(pairs[1].len()));
        let columns = columns.iter().map(column).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }
}

impl Iterator for Probe {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.pending.is_empty()).then(|| self.step())
    }
}
