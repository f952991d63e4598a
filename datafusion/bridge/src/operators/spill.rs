//! Batches in a temporary file, for joins that work in parts.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream as Batches, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, StreamExt, TryStreamExt, stream};

/// What DataFusion's messages call the reason for such a file.
pub(super) const PURPOSE: &str = "a join";

pub(super) fn batches(schema: SchemaRef, stream: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    Box::pin(RecordBatchStreamAdapter::new(schema, stream))
}

pub(super) fn spill_manager(schema: SchemaRef, task: &TaskContext) -> SpillManager {
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    SpillManager::new(task.runtime_env(), metrics, schema)
        .with_compression_type(task.session_config().spill_compression())
}

/// It can be read any number of times, and always has the same batches.
#[derive(Clone)]
pub(super) struct Spilled {
    pub(super) manager: SpillManager,
    /// There is none without batches.
    pub(super) file: Option<Arc<dyn SpillFile>>,
}

impl Spilled {
    pub(super) async fn write(mut input: Batches, task: &TaskContext) -> Result<Self> {
        let manager = spill_manager(input.schema(), task);
        let mut file = manager.create_in_progress_file(PURPOSE)?;
        while let Some(batch) = input.try_next().await? {
            file.append_batch(&batch)?;
        }
        Ok(Self { file: file.finish()?, manager })
    }

    /// The file is opened only when the first batch is asked for.
    pub(super) fn read(&self) -> Batches {
        let manager = self.manager.clone();
        let opened =
            stream::iter(self.file.clone()).map(move |file| manager.read_spill_as_stream_unbuffered(file, None));
        batches(self.manager.schema().clone(), opened.try_flatten())
    }
}
