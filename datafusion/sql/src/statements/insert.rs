//! `INSERT`: all rows are computed and checked before any is stored.

use std::sync::Arc;

use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, WriteOp};
use datafusion::physical_plan::collect;
use vaterite_algebra::TableStatistics;
use vaterite_bridge::{CatalogTable, Storage};
use vaterite_files::Origin;

use super::{Interpreter, Purpose, Sink, Work};
use crate::{Error, Mode, Result};

/// Batches are joined up to this size, so that single-row inserts do not leave a batch each.
const SMALL_BATCH_ROWS: usize = 1024;

impl Interpreter<'_> {
    pub(super) async fn insert(&self, change: DmlStatement) -> Result<()> {
        if change.op != WriteOp::Insert(InsertOp::Append) {
            return Err(Error::unsupported(format!("the statement {}", change.op.name().to_uppercase())));
        }
        if !CatalogTable::read_by(&change.input)?.is_empty() && self.pipeline.is_stream(&change.input).await? {
            let sinks = vec![Sink::Table { name: change.table_name.clone(), query: change.input.clone() }];
            match self.purpose {
                Purpose::Run => return self.run_job(sinks).await.map(drop),
                // What would be refused is refused here too.
                _ => drop(self.pipeline.explain(self.outputs_to_explain(Work::Job(sinks)).await?).await?),
            }
        }
        let _alone = self.changing.lock().await;
        let table = self.writable_table(&change.table_name).await?;
        match table.storage() {
            Storage::Files(_) | Storage::Foreign(_)
                if matches!(self.purpose, Purpose::Explain | Purpose::ExplainAnalyze) =>
            {
                return Ok(());
            }
            Storage::Memory(_) if self.must_not_run(&change.input)? => {
                table.set_statistics(TableStatistics::default());
                return Ok(());
            }
            _ => {}
        }
        let run = self.pipeline.in_mode(Mode::Batch).prepare(Arc::unwrap_or_clone(change.input)).await?;
        let rows = run.collect().await?.batches;
        self.store(&table, self.checked(&table, &rows).await?).await
    }

    pub(crate) async fn writable_table(&self, reference: &TableReference) -> Result<Arc<CatalogTable>> {
        let name = self.own_name(reference)?;
        let table = self.catalog.open_table(&name, self.state()).await?;
        match table.storage() {
            Storage::Files(files) if Origin::of(&table).and_then(Origin::appendable).is_none() => {
                Err(Error::unsupported(format!("inserting into `{name}`, which reads {}", files.root.display())))
            }
            Storage::Absent(_) => Err(Error::NoData(name)),
            _ => Ok(table),
        }
    }

    /// `rows` under the table's schema, if they keep its constraints.
    pub(crate) async fn checked(&self, table: &CatalogTable, rows: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        self.check(&table.description(), Some(table), rows).await?;
        rows.iter().map(|batch| with_schema(batch, &table.schema())).collect()
    }

    pub(crate) async fn store(&self, table: &CatalogTable, rows: Vec<RecordBatch>) -> Result<()> {
        match table.storage() {
            Storage::Memory(memory) => append(memory, rows).await?,
            _ if let Some(create) = Origin::of(table).and_then(Origin::appendable) => {
                self.append_files(table, create, rows).await?
            }
            Storage::Files(_) | Storage::Foreign(_) | Storage::Absent(_) => {
                let source = MemorySourceConfig::try_new_exec(&[rows], table.schema(), None)?;
                let sink = table.provider().insert_into(self.state(), source, InsertOp::Append).await?;
                collect(sink, self.state().task_ctx()).await?;
            }
        }
        table.note_write();
        Ok(())
    }
}

async fn append(memory: &MemTable, mut rows: Vec<RecordBatch>) -> Result<()> {
    let mut stored = memory.batches[0].write().await;
    if let (Some(last), [only]) = (stored.last_mut(), &rows[..])
        && last.num_rows() + only.num_rows() <= SMALL_BATCH_ROWS
    {
        *last = concat_batches(&memory.schema(), [&*last, only])?;
        return Ok(());
    }
    stored.append(&mut rows);
    Ok(())
}

/// The columns of `batch`, under the fields of `schema`.
pub(crate) fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(array, field)| cast(array, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)?)
}
