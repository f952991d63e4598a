//! The tables that an engine hands in to be analyzed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use vaterite_algebra::Table;

use crate::{Error, FileStamp, Result, types};

/// Tells a row from the others of its table, and is the same in every pass. Numbers may have gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowNumber(pub u64);

/// Takes a batch, with the number of its first row. It may be called from several threads, in any order.
pub type Sink = Arc<dyn Fn(RowNumber, RecordBatch) -> Result<()> + Send + Sync>;

/// Reads a table, as often as it is asked to. The rows must not change meanwhile.
#[async_trait]
pub trait Reader: Send + Sync {
    /// Gives `sink` every row once, with just the columns at these ascending `positions`.
    async fn read(&self, positions: &[usize], sink: Sink) -> Result<()>;
}

#[async_trait]
impl Reader for Vec<RecordBatch> {
    async fn read(&self, positions: &[usize], sink: Sink) -> Result<()> {
        let mut first = 0;
        for batch in self {
            sink(RowNumber(first), batch.project(positions)?)?;
            first += batch.num_rows() as u64;
        }
        Ok(())
    }
}

/// A table to analyze.
#[derive(Clone)]
#[non_exhaustive]
pub struct Input {
    /// Its name and constraints. Each enforced one is checked against the rows.
    pub table: Arc<Table>,
    /// Its columns, in the same order.
    pub schema: SchemaRef,
    /// It is `None` for a table that was declared without data, and so is of unknown size.
    pub reader: Option<Arc<dyn Reader>>,
    /// Its files, if its rows are in files. They are recorded, so that a later change can be told.
    pub files: Option<Vec<FileStamp>>,
}

impl Input {
    /// A table that is not in files.
    pub fn new(table: Arc<Table>, schema: SchemaRef, reader: Option<Arc<dyn Reader>>) -> Self {
        Self { table, schema, reader, files: None }
    }

    /// A table in memory, without constraints.
    pub fn of_batches(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        let table = types::table_of(name, &schema);
        if batches.iter().any(|batch| !schema.contains(batch.schema_ref())) {
            return Err(Error::table(&table, "a batch has other columns than the schema"));
        }
        Ok(Self::new(Arc::new(table), schema, Some(Arc::new(batches))))
    }

    /// Whether the description fits the schema, and the tables that it refers to.
    pub(crate) fn check(&self, all: &[Self]) -> Result<()> {
        let table = &self.table;
        let width = self.schema.fields().len();
        let is_within = |columns: &[usize], width| !columns.is_empty() && columns.iter().all(|&it| it < width);
        if table.columns.len() != width {
            return Err(Error::table(table, format!("{} columns are described, of {width}", table.columns.len())));
        }
        if all.iter().filter(|other| other.table.name == table.name).count() > 1 {
            return Err(Error::table(table, "the name is that of another table too"));
        }
        if !table.keys.iter().all(|key| is_within(&key.columns, width)) {
            return Err(Error::table(table, "a key names a column that is not there"));
        }
        for key in &table.foreign_keys {
            let Some(parent) = all.iter().find(|other| other.table.name == key.parent) else {
                return Err(Error::table(table, format!("a foreign key refers to `{}`, which is missing", key.parent)));
            };
            let fits = is_within(&key.columns, width)
                && is_within(&key.parent_columns, parent.schema.fields().len())
                && key.columns.len() == key.parent_columns.len();
            if !fits {
                return Err(Error::table(table, "a foreign key names a column that is not there"));
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Input").field("table", &self.table.name).finish_non_exhaustive()
    }
}
