//! The first pass over a table, which measures every column and draws the sample.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use vaterite_algebra::Table;

use super::column::{ColumnProfile, ColumnSummary};
use super::rows::{Reservoir, Rows};
use super::scan::{Chunk, Scanner, Visitor, spawn};
use crate::hashing::{self, Family};
use crate::{AnalyzeOptions, Input, Result};

/// A table after the first pass.
pub(super) struct Profile {
    pub(super) source: Input,
    pub(super) table: Arc<Table>,
    pub(super) schema: SchemaRef,
    pub(super) rows: u64,
    pub(super) columns: Vec<ColumnSummary>,
    pub(super) sample: Rows,
}

/// Threads share one state for each column, so that memory does not grow with their number.
struct Pass {
    rows: AtomicU64,
    columns: Vec<Mutex<ColumnProfile>>,
    reservoir: Mutex<Reservoir>,
}

impl Visitor for Pass {
    fn columns(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        self.rows.fetch_add(chunk.batch.num_rows() as u64, Ordering::Relaxed);
        for (profile, array) in self.columns.iter().zip(chunk.batch.columns()) {
            let array = hashing::unpacked(array)?;
            let hashes = hashing::of_column(&array)?;
            profile.lock().add(&array, &hashes)?;
        }
        self.reservoir.lock().offer(chunk)
    }
}

impl Profile {
    pub(super) async fn of(source: Input, scanner: &Scanner, options: &AnalyzeOptions) -> Result<Self> {
        let table = source.table.clone();
        let schema = source.schema.clone();
        let columns = schema.fields().iter().map(|field| Mutex::new(ColumnProfile::new(field.data_type())));
        // Tables that are sorted alike must not be sampled alike.
        let seed = table.name.bytes().fold(options.seed, |seed, byte| hashing::mix(seed) ^ u64::from(byte));
        let pass = Pass {
            rows: AtomicU64::new(0),
            columns: columns.collect(),
            reservoir: Mutex::new(Reservoir::new(&schema, options.sample_rows.get() as usize, seed)),
        };
        let pass = scanner.scan(&source, pass).await?;
        spawn(move || {
            let rows = pass.rows.into_inner();
            let sample = pass.reservoir.into_inner().sample()?;
            let columns = pass.columns.into_iter().zip(&sample.columns);
            let columns = columns.map(|(column, sample)| column.into_inner().finish(rows, sample));
            Ok(Self { source, table, schema, rows, columns: columns.collect::<Result<_>>()?, sample })
        })
        .await
    }

    pub(super) fn is_sampled_whole(&self) -> bool {
        self.sample.len() as u64 == self.rows
    }

    /// The bytes of its values, uncompressed.
    pub(super) fn bytes(&self) -> u64 {
        self.columns.iter().map(|column| column.measures.bytes).sum()
    }

    /// The skewed columns that tables may be joined on, and whose common values do not tell all.
    pub(super) fn skewed_keys(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.columns.len()).filter(|&column| {
            let measures = &self.columns[column].measures;
            let is_listed = measures.common_counts.len() as u64 == measures.distinct;
            measures.is_skewed && !is_listed && matches!(self.family(column), Family::Integer | Family::Text)
        })
    }

    pub(super) fn family(&self, column: usize) -> Family {
        Family::of(self.schema.field(column).data_type())
    }

    pub(super) fn distinct(&self, column: usize) -> u64 {
        self.columns[column].measures.distinct
    }
}
