//! The provider for CSV files that DataFusion's reader would refuse, misread, or read on one core.

use std::collections::HashMap;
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
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, future, stream};

use super::candidates::Example;
use super::convert::Batches;
use super::inference::InferredSchema;
use super::records::Patience;
use crate::partitions::Partitions;
use crate::{Error, Result};
use vaterite_bridge::types::fixed_width;

/// Enough for all of a usual piece, so that it is read to its end while it waits for its turn.
const MOST_BATCHES_WAITING: usize = 64;
const MOST_PIECES_AT_ONCE: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct CsvTable {
    inferred: Arc<InferredSchema>,
    partitions: Arc<Partitions>,
    /// The columns of the files, and then those of the folders.
    schema: SchemaRef,
    pub(crate) defaults: HashMap<String, Expr>,
}

/// Some columns of some files. The pieces are read side by side, and their rows come in order.
#[derive(Clone, Debug)]
struct Part {
    table: CsvTable,
    pieces: Vec<usize>,
    pieces_at_once: usize,
    positions: Vec<usize>,
    schema: SchemaRef,
}

impl CsvTable {
    pub(crate) fn new(inferred: Arc<InferredSchema>, partitions: Partitions) -> Self {
        let fields: Vec<_> = inferred.schema.fields().iter().chain(partitions.fields()).cloned().collect();
        Self {
            inferred,
            partitions: Arc::new(partitions),
            schema: Arc::new(Schema::new(fields)),
            defaults: HashMap::new(),
        }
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

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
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
        let InferredSchema { files: all, pieces, sources, formats, .. } = &*self.inferred;
        for &source in positions.iter().filter_map(|&position| sources.get(position)) {
            if let Some((Example { path, line, cell }, words)) = &formats[source].doubt {
                let name = &all.names[source];
                return Err(external(Error::file(path, format!("line {line}: `{cell}` in column `{name}` {words}"))));
            }
        }
        let schema = Arc::new(self.schema.project(&positions)?);
        let files = self.partitions.files_that_may_pass(filters, state);
        files.iter().try_for_each(|&file| all.files[file].check()).map_err(external)?;
        let threads = state.config().target_partitions().max(1);
        let groups: Vec<&[usize]> = match files.len().div_ceil(threads) {
            0 => vec![&[]],
            each => files.chunks(each).collect(),
        };
        let part = |files: &&[usize]| -> Arc<dyn PartitionStream> {
            Arc::new(Part {
                table: self.clone(),
                pieces: (0..pieces.len()).filter(|&at| files.binary_search(&pieces[at].file).is_ok()).collect(),
                pieces_at_once: MOST_PIECES_AT_ONCE.min(threads / groups.len() + 1),
                positions: positions.clone(),
                schema: schema.clone(),
            })
        };
        let parts = groups.iter().map(part).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, parts, None, [], false, limit)?))
    }

    fn statistics(&self) -> Option<Statistics> {
        let InferredSchema { findings, scale, sources, .. } = &*self.inferred;
        let scaled = |count: usize| Precision::Inexact((count as f64 * scale) as usize);
        let mut statistics = Statistics::new_unknown(&self.schema).with_num_rows(scaled(findings.rows));
        for ((column, field), &source) in statistics.column_statistics.iter_mut().zip(self.schema.fields()).zip(sources)
        {
            let fixed = fixed_width(field.data_type()).map(|width| width * findings.rows);
            column.byte_size = scaled(fixed.unwrap_or(findings.columns[source].bytes));
        }
        Some(statistics)
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let part = Arc::new(self.clone());
        let most_rows = task.session_config().batch_size();
        let started = stream::iter(self.pieces.clone()).map(move |piece| future::ready(part.start(piece, most_rows)));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), started.buffered(self.pieces_at_once).flatten()))
    }
}

impl Part {
    fn start(self: &Arc<Self>, piece: usize, most_rows: usize) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), MOST_BATCHES_WAITING);
        let part = self.clone();
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            // As the last item, a fault cannot overtake the rows ahead of it.
            if let Err(fault) = part.read(piece, most_rows, |batch| sender.blocking_send(Ok(batch)).is_ok()) {
                let _ = sender.blocking_send(Err(external(fault)));
            }
            Ok(())
        });
        stream.build()
    }

    /// Goes on for as long as `deliver` finds a reader. Under tentative types it examines the piece too.
    fn read(&self, number: usize, most_rows: usize, deliver: impl Fn(RecordBatch) -> bool) -> Result<()> {
        let inferred = &*self.table.inferred;
        let piece = &inferred.pieces[number];
        let file = &inferred.files.files[piece.file];
        let fault = |cause: String| Error::file(&file.path, cause);
        let stored: Vec<_> = self.positions.iter().copied().filter(|&at| at < inferred.sources.len()).collect();
        let (rows, _) = inferred.files.rows(piece).map_err(fault)?;
        let layout = rows.layout.clone();
        let column = |source: usize| (layout.positions[source], inferred.formats[source].spelling.clone());
        let mut batches = Batches {
            rows,
            schema: Arc::new(inferred.schema.project(&stored)?),
            columns: stored.iter().map(|&at| column(inferred.sources[at])).collect(),
            most_rows,
            patience: Patience::Wait,
            fault: None,
        };
        let done = inferred.progress.as_ref().map(|progress| &progress[number]);
        let mut findings = done.map(|_| inferred.findings.sequel());
        loop {
            let batch = match &mut findings {
                Some(findings) => batches.next_watched(findings.watcher(file, &layout, &inferred.files.options)),
                None => batches.next(),
            };
            if findings.as_ref().is_some_and(|findings| !inferred.holds_for(findings)) {
                return Err(fault("a cell does not fit the types of the first rows".to_owned()));
            }
            let Some(batch) = batch.map_err(fault)? else { break };
            if !deliver(self.with_keys(&batch, piece.file)?) {
                return Ok(());
            }
        }
        if let Some((done, mut findings)) = done.zip(findings) {
            findings.finish(&batches.rows);
            done.get_or_init(|| findings);
        }
        Ok(())
    }

    /// `batch`, with the columns that the folders of its file give.
    fn with_keys(&self, batch: &RecordBatch, file: usize) -> Result<RecordBatch> {
        let width = self.table.inferred.sources.len();
        let mut columns = batch.columns().to_vec();
        for (at, position) in self.positions.iter().enumerate().filter(|(_, position)| **position >= width) {
            let value = ScalarValue::try_from_array(self.table.partitions.values(position - width), file)?;
            columns.insert(at, value.to_array_of_size(batch.num_rows())?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
