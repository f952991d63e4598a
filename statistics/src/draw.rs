//! A sample of a few columns, for a table that was not analyzed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use vaterite_algebra::{Sample, Selection};

use crate::collect::{Chunk, Reservoir};
use crate::record::{Entry, Layout, Record};
use crate::sample::StoredSample;
use crate::{Functions, Result, RowNumber};

/// Keeps a uniform sample of the rows that it is given.
pub struct Draw {
    /// Of the table's columns, those at `positions`.
    schema: SchemaRef,
    positions: Vec<usize>,
    reservoir: Reservoir,
    rows: u64,
}

impl Draw {
    /// For the columns at the ascending `positions` of a table with this `schema`.
    pub fn new(schema: &Schema, positions: &[usize], most_rows: usize) -> Result<Self> {
        let schema = Arc::new(schema.project(positions)?);
        Ok(Self { reservoir: Reservoir::new(&schema, most_rows, 0), schema, positions: positions.to_vec(), rows: 0 })
    }

    /// Offers rows with just those columns. The sample does not depend on the order of the calls.
    pub fn add(&mut self, RowNumber(first): RowNumber, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.reservoir.offer(&Chunk { first, batch, positions: &self.positions })
    }

    /// How many rows it has been given.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The sample, of rows that were the whole table or some [blocks](Selection::Blocks) of it.
    pub fn finish(self, given: Selection, functions: Arc<dyn Functions>) -> Result<Arc<dyn Sample>> {
        let rows = self.reservoir.sample()?;
        let is_cut = given == Selection::Whole && (rows.len() as u64) < self.rows;
        let layout = Layout { uniform_rows: rows.len(), stored_rows: rows.len(), links: Vec::new() };
        let record = Record::new(Entry { sample: Some(layout), ..Entry::default() }, self.schema);
        let width = self.positions.last().map_or(0, |last| last + 1);
        let recorded = (0..width).map(|position| self.positions.binary_search(&position).ok()).collect();
        let sample = StoredSample::new(Arc::new(record), recorded, Arc::new(functions));
        Ok(Arc::new(sample.with_decoded(rows.columns, if is_cut { Selection::Random } else { given })))
    }
}

impl std::fmt::Debug for Draw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Draw").field("positions", &self.positions).field("rows", &self.rows).finish_non_exhaustive()
    }
}
