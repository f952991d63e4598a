//! The provider for CSV files that DataFusion's reader would refuse or misread.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::convert::Batches;
use super::inference::{InferredSchema, open};
use super::records::Patience;
use super::rows::Rows;
use crate::partitions::Partitions;
use crate::{Error, Result};
use vaterite_bridge::types::fixed_width;

#[derive(Clone, Debug)]
pub(crate) struct CsvTable {
    inferred: Arc<InferredSchema>,
    partitions: Arc<Partitions>,
    /// The columns of the files, and then those of the folders.
    schema: SchemaRef,
}

/// Some columns of some files, in order.
#[derive(Clone, Debug)]
struct Part {
    table: CsvTable,
    files: Vec<usize>,
    positions: Vec<usize>,
    schema: SchemaRef,
}

impl CsvTable {
    pub(crate) fn new(inferred: InferredSchema, partitions: Partitions) -> Self {
        let fields: Vec<_> = inferred.schema.fields().iter().chain(partitions.fields()).cloned().collect();
        Self { inferred: Arc::new(inferred), partitions: Arc::new(partitions), schema: Arc::new(Schema::new(fields)) }
    }
}

fn external(error: Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

#[async_trait]
impl TableProvider for CsvTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.partitions.decide(filter) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let positions = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        if let Some((path, doubt)) = positions.iter().find_map(|&it| self.inferred.columns.get(it)?.doubt.as_ref()) {
            return Err(external(Error::file(path, doubt)));
        }
        let schema = Arc::new(self.schema.project(&positions)?);
        let files = self.partitions.files_that_may_pass(filters, state);
        let part = |files: &[usize]| -> Arc<dyn PartitionStream> {
            Arc::new(Part {
                table: self.clone(),
                files: files.into(),
                positions: positions.clone(),
                schema: schema.clone(),
            })
        };
        let parts = match files.len().div_ceil(state.config().target_partitions().max(1)) {
            0 => vec![part(&[])],
            each => files.chunks(each).map(part).collect(),
        };
        Ok(Arc::new(StreamingTableExec::try_new(schema, parts, None, [], false, limit)?))
    }

    fn statistics(&self) -> Option<Statistics> {
        let (rows, bytes) = self.inferred.size.as_ref()?;
        let mut statistics = Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(*rows));
        for ((column, field), bytes) in
            statistics.column_statistics.iter_mut().zip(self.inferred.schema.fields()).zip(bytes)
        {
            column.byte_size = Precision::Inexact(fixed_width(field.data_type()).map_or(*bytes, |width| width * rows));
        }
        Some(statistics)
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let part = self.clone();
        let sender = stream.tx();
        let most_rows = task.session_config().batch_size();
        stream.spawn_blocking(move || {
            // As the last item, a fault cannot overtake the rows ahead of it.
            if let Err(fault) = part.read(most_rows, |batch| sender.blocking_send(Ok(batch)).is_ok()) {
                let _ = sender.blocking_send(Err(external(fault)));
            }
            Ok(())
        });
        stream.build()
    }
}

impl Part {
    /// Goes on for as long as `deliver` finds a reader.
    fn read(&self, most_rows: usize, deliver: impl Fn(RecordBatch) -> bool) -> Result<()> {
        let CsvTable { inferred, partitions, .. } = &self.table;
        let width = inferred.schema.fields().len();
        let stored: Vec<_> = self.positions.iter().copied().filter(|&position| position < width).collect();
        for &file in &self.files {
            let (path, layout) = &inferred.files[file];
            let mut batches = Batches {
                rows: Rows::new(open(path, &inferred.options)?, layout.clone(), width, &inferred.options),
                schema: Arc::new(inferred.schema.project(&stored)?),
                columns: stored.iter().map(|&it| (it, inferred.columns[it].spelling.clone())).collect(),
                is_padded: layout.is_padded(),
                most_rows,
                patience: Patience::Wait,
                fault: None,
            };
            while let Some(batch) = batches.next().map_err(|cause| Error::file(path, cause))? {
                let mut columns = batch.columns().to_vec();
                for (at, position) in self.positions.iter().enumerate().filter(|(_, position)| **position >= width) {
                    let value = ScalarValue::try_from_array(partitions.values(position - width), file)?;
                    columns.insert(at, value.to_array_of_size(batch.num_rows())?);
                }
                let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                if !deliver(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
