//! DataFusion runs each uncorrelated subquery ahead of the query, and fails with it even if no row needs its value.
//!
//! Here its error is held, and raised by the first row that reads the value.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};

use crate::operators::Operator;
use crate::operators::relay::Relay;

/// The error of one subquery, once it has failed. As a relay above the subquery, it passes on no row in that case.
#[derive(Clone, Debug, Default)]
pub(crate) struct HeldError(Arc<OnceLock<Arc<DataFusionError>>>);

impl HeldError {
    /// The `value` of the subquery, which raises the error if there is one.
    pub(crate) fn raised_by(&self, value: Expr) -> Expr {
        ScalarUDF::from(Raise { error: self.clone(), signature: Signature::any(1, Volatility::Stable) })
            .call(vec![value])
    }
}

impl PartialEq for HeldError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for HeldError {}

impl Hash for HeldError {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Relay for HeldError {
    const NAME: &'static str = "HoldErrorExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = only_row(input.execute(partition, task)?);
        let Self(slot) = self.clone();
        let row = async move { rows.await.unwrap_or_else(|error| slot.set(Arc::new(error)).ok().and(None)) };
        let batches = futures::stream::once(row).filter_map(async |row| row.map(Ok));
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}

async fn only_row(mut batches: SendableRecordBatchStream) -> Result<Option<RecordBatch>> {
    let mut found = None;
    while let Some(batch) = batches.try_next().await? {
        match (batch.num_rows(), &found) {
            (0, _) => {}
            (1, None) => found = Some(batch),
            _ => return exec_err!("Scalar subquery returned more than one row"),
        }
    }
    Ok(found)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Raise {
    error: HeldError,
    signature: Signature,
}

impl ScalarUDFImpl for Raise {
    fn name(&self) -> &str {
        "subquery_value"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [value] = take_function_args(self.name(), arguments)?;
        Ok(value.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value] = take_function_args(self.name(), call.args)?;
        match self.error.0.get() {
            Some(error) if call.number_rows > 0 => Err(DataFusionError::Shared(error.clone())),
            _ => Ok(value),
        }
    }
}
