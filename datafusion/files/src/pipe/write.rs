//! Appends each batch to the pipe as soon as it is there.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json;
use datafusion::config::CsvOptions as WriterOptions;
use datafusion::datasource::sink::DataSink;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::TryStreamExt;

use super::{Encoding, Pipe};
use crate::Error;
use crate::csv::CsvLines;
use crate::json::check_writable;
use vaterite_bridge::types::nullable;

#[derive(Debug)]
pub(super) struct Appender {
    pipe: Pipe,
    /// It allows NULL everywhere, as DataFusion's own check would not name the column.
    schema: SchemaRef,
}

#[async_trait]
impl DataSink for Appender {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, mut batches: SendableRecordBatchStream, _: &Arc<TaskContext>) -> Result<u64> {
        let path = self.pipe.path.clone();
        let (mut file, mut is_first) = self
            .blocking(move || {
                let file = File::options().create(true).append(true).open(path)?;
                file.metadata().map(|found| (file, found.len() == 0))
            })
            .await?;
        let mut rows = 0;
        while let Some(batch) = batches.try_next().await? {
            let text = self.encoded(&batch, std::mem::take(&mut is_first))?;
            file = self.blocking(move || file.write_all(&text).map(|()| file)).await?;
            rows += batch.num_rows() as u64;
        }
        Ok(rows)
    }
}

impl Appender {
    pub(super) fn new(pipe: &Pipe) -> Self {
        Self { pipe: pipe.clone(), schema: nullable(&pipe.schema) }
    }

    fn failure(&self, cause: impl ToString) -> DataFusionError {
        DataFusionError::External(Error::write(&self.pipe.path, cause).into())
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
        let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(cause.into()));
        outcome.map_err(|cause| self.failure(cause))
    }

    fn encoded(&self, batch: &RecordBatch, is_first: bool) -> Result<Vec<u8>> {
        let mut columns = self.pipe.schema.fields().iter().zip(batch.columns());
        if let Some((field, _)) =
            columns.find(|(field, values)| !field.is_nullable() && values.logical_null_count() > 0)
        {
            return Err(self.failure(format!("`{}` is NOT NULL, and would hold NULL", field.name())));
        }
        let mut text = Vec::new();
        let Encoding::Csv(dialect) = &self.pipe.encoding else {
            check_writable(batch).map_err(|cause| self.failure(cause))?;
            json::LineDelimitedWriter::new(&mut text).write(batch)?;
            return Ok(text);
        };
        let options = WriterOptions {
            delimiter: dialect.delimiter.unwrap_or(b','),
            quote: dialect.quote.unwrap_or(b'"'),
            escape: dialect.escape,
            double_quote: Some(dialect.escape.is_none()),
            ..WriterOptions::default()
        };
        let lines = CsvLines::new(&self.schema, options)?;
        if dialect.header == Some(true) && is_first {
            writeln!(text, "{}", lines.header())?;
        }
        lines.of(batch)?.iter().flatten().try_for_each(|line| writeln!(text, "{line}"))?;
        Ok(text)
    }
}

impl DisplayAs for Appender {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipe({})", self.pipe.path.display())
    }
}
