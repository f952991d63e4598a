//! Tables that are known from their statistics alone. They can be planned, even by stock DataFusion, but not read.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use vaterite_bridge::Storage;

use crate::{Error, Result};

#[derive(Debug)]
struct NoRows {
    table: String,
    schema: SchemaRef,
}

pub(super) fn storage(table: &str, schema: SchemaRef) -> Result<Storage> {
    let rows = Arc::new(NoRows { table: table.to_owned(), schema: schema.clone() });
    Ok(Storage::Absent(Arc::new(StreamingTable::try_new(schema, vec![rows])?)))
}

impl PartitionStream for NoRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let refusal = DataFusionError::External(Error::NoData(self.table.clone()).into());
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter([Err(refusal)])))
    }
}
