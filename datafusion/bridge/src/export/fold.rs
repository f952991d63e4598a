//! Evaluates constant expressions for the planner, with DataFusion's own kernels.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use vaterite_algebra::{ExprId, Fold, Plan};

use super::Exporter;
use crate::{Result, types};

pub(crate) struct Folder<'a>(pub(crate) &'a SessionState);

impl Folder<'_> {
    fn evaluate(&self, plan: &Plan, expr: ExprId) -> Result<ScalarValue> {
        let mut exporter = Exporter::new(plan, self.0);
        let logical = exporter.expr_as(expr, &types::to_arrow(plan.expr(expr).data_type())?)?;
        let logical = crate::guarded_expr(logical, &DFSchema::empty())?;
        let physical = self.0.create_physical_expr(logical, &DFSchema::empty())?;
        let one_row = RecordBatch::try_new_with_options(
            Arc::new(Schema::empty()),
            Vec::new(),
            &RecordBatchOptions::new().with_row_count(Some(1)),
        );
        let value = physical.evaluate(&one_row.map_err(datafusion::error::DataFusionError::from)?)?;
        Ok(ScalarValue::try_from_array(&value.into_array(1)?, 0)?)
    }
}

impl Fold for Folder<'_> {
    fn fold(&self, plan: &Plan, expr: ExprId) -> Option<ExprId> {
        let value = self.evaluate(plan, expr).ok()?;
        Some(plan.typed_literal(types::from_scalar(&value), plan.expr(expr).data_type().clone()))
    }
}
