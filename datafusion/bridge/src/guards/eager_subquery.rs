//! DataFusion runs each uncorrelated subquery ahead of the query, and fails with it even if no row needs its value.
//!
//! Here its error is held, and raised by the first row that reads the value.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use crate::operators::Operator;
use crate::operators::held_error::{HoldError, PendingError};
use crate::operators::relay::Relay;

/// The operators of a `subquery` in one partition, which leave their error to `pending`.
pub(crate) fn holding(subquery: Operator, pending: PendingError) -> Operator {
    HoldError { pending, outer_rows: None }.over(OneRow.over(subquery))
}

/// The `value` of that subquery, which raises the error if there is one.
pub(crate) fn raising(value: Expr, pending: PendingError) -> Expr {
    ScalarUDF::from(Raise { pending, signature: Signature::any(1, Volatility::Stable) }).call(vec![value])
}

/// Fails at a second row, where that can still be held.
#[derive(Clone, Debug)]
struct OneRow;

impl Relay for OneRow {
    const NAME: &'static str = "OneRowExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut rows = 0;
        let checked = input.execute(partition, task)?.map(move |batch| {
            let batch = batch?;
            rows += batch.num_rows();
            if rows > 1 { exec_err!("Scalar subquery returned more than one row") } else { Ok(batch) }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), checked)))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Raise {
    pending: PendingError,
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
        if call.number_rows > 0 {
            self.pending.need()?;
        }
        Ok(value)
    }
}
