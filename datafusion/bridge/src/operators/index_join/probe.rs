//! One batch of probing rows, joined a batch of pairs at a time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{filter, take};
use datafusion::arrow::datatypes::{SchemaRef, UInt32Type};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::joins::utils::ColumnIndex;

use super::index::Search;
use super::{Definition, Loaded};

pub(super) struct Probe {
    join: Arc<Definition>,
    loaded: Arc<Loaded>,
    batch: RecordBatch,
    /// For each index. Without them, every loaded row is a candidate.
    searches: Option<Vec<Search>>,
    next_row: usize,
    batch_size: usize,
}

/// Rows of the loaded side, and of the probing one. The former are NULL where they are padding.
type Pairs = [UInt32Array; 2];

impl Probe {
    pub(super) fn new(join: Arc<Definition>, loaded: Arc<Loaded>, batch: RecordBatch, batch_size: usize) -> Self {
        // A value that fails may be guarded by another part of the condition, which then decides on all pairs.
        let searches = loaded.indexes.as_ref().and_then(|indexes| {
            indexes.iter().zip(&join.lookups).map(|(index, lookup)| index.search(lookup, &batch).ok()).collect()
        });
        Self { join, loaded, batch, searches, next_row: 0, batch_size }
    }

    fn candidates(&self, row: usize, found: &mut Vec<u32>) {
        let Some((indexes, searches)) = self.loaded.indexes.as_ref().zip(self.searches.as_ref()) else {
            return found.extend(0..self.loaded.rows.num_rows() as u32);
        };
        for ((index, lookup), search) in indexes.iter().zip(&self.join.lookups).zip(searches) {
            index.find(lookup, search, row, found);
        }
        if indexes.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
    }

    /// The result for some more rows.
    fn step(&mut self) -> Result<RecordBatch> {
        let first = self.next_row;
        let mut pairs = [Vec::new(), Vec::new()];
        let mut found = Vec::new();
        while self.next_row < self.batch.num_rows() && pairs[0].len() < self.batch_size {
            self.candidates(self.next_row, &mut found);
            pairs[0].append(&mut found);
            let count = pairs[0].len();
            pairs[1].resize(count, self.next_row as u32);
            self.next_row += 1;
        }
        let [loaded, probing] = self.passing(pairs.map(UInt32Array::from))?;

        let mut is_matched = vec![false; self.next_row - first];
        probing.values().iter().for_each(|&row| is_matched[row as usize - first] = true);
        let rows_where = |wanted| (first as u32..).zip(&is_matched).filter(move |it| *it.1 == wanted).map(|it| it.0);
        let alone = |rows: UInt32Array| [UInt32Array::new_null(rows.len()), rows];
        let pairs = match self.join.kind {
            JoinType::Right => {
                let rows: UInt32Array = probing.values().iter().copied().chain(rows_where(false)).collect();
                let padding = std::iter::repeat_n(None, rows.len() - loaded.len());
                [loaded.iter().chain(padding).collect(), rows]
            }
            JoinType::RightSemi => alone(rows_where(true).collect()),
            JoinType::RightAnti => alone(rows_where(false).collect()),
            JoinType::RightMark => alone((first as u32..self.next_row as u32).collect()),
            _ => [loaded, probing],
        };
        self.gathered(&self.join.schema, &self.join.columns, &pairs, &is_matched)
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
        (self.next_row < self.batch.num_rows()).then(|| self.step())
    }
}
