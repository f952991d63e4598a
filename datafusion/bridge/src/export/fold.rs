//! Evaluates constant expressions for the planner, with DataFusion's own kernels.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::physical_expr::create_physical_expr;
use vaterite_algebra::{DataType, ExprId, ExprKind, Fold, Plan};

use super::{Exporter, hooks};
use crate::functions::{Implementation, is_built_in};
use crate::{Result, guarded_expr, types};

pub(crate) struct Folder<'a>(pub(crate) &'a SessionState);

impl Folder<'_> {
    /// It is `None` for a value with metadata, which a literal of the algebra would lose.
    fn evaluate(&self, plan: &Plan, expr: ExprId) -> Result<Option<ScalarValue>> {
        let data_type = types::to_arrow(plan.expr(expr).data_type())?;
        let logical = match Exporter::new(plan, self.0).expr_as(expr, &data_type)? {
            Expr::Literal(value, None) => return Ok(Some(value)),
            other => guarded_expr(other, &DFSchema::empty())?,
        };
        let context = PhysicalPlanningContext::default();
        let physical = create_physical_expr(&logical, &DFSchema::empty(), self.0.execution_props(), &context)?;
        let no_columns = Arc::new(Schema::empty());
        if !physical.return_field(&no_columns)?.metadata().is_empty() {
            return Ok(None);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let value = physical.evaluate(&RecordBatch::try_new_with_options(no_columns, Vec::new(), &options)?)?;
        Ok(Some(ScalarValue::try_from_array(&value.into_array(1)?, 0)?.cast_to(&data_type)?))
    }
}

impl Fold for Folder<'_> {
    fn fold(&self, plan: &Plan, expr: ExprId) -> Option<ExprId> {
        let value = self.evaluate(plan, expr).ok()??;
        Some(plan.typed_literal(types::from_scalar(&value), plan.expr(expr).data_type().clone()))
    }

    fn preimage(&self, plan: &Plan, call: ExprId, value: ExprId) -> Option<[ExprId; 3]> {
        let (ExprKind::Call { function, .. }, args) = plan.expr(call).parts() else { return None };
        let Implementation::Scalar(udf, metadata) = function.implementation()?.get()? else { return None };
        let &operand = args.iter().find(|&&arg| plan.expr(arg).as_column().is_some())?;
        let data_type = plan.expr(operand).data_type();
        // The bounds that `floor` gives are rounded, and a year starts at another instant in each zone.
        let is_exact = udf.name() == "date_part" && matches!(data_type, DataType::Date | DataType::Timestamp(_, None));
        if is_built_in(udf) && !is_exact || plan.expr(call).is_volatile() {
            return None;
        }
        let mut exporter = Exporter::new(plan, self.0);
        let context = hooks::context(&exporter.schema(plan.expr(call).columns().as_slice()).ok()?, self.0);
        let range =
            udf.preimage(&metadata.restore(exporter.exprs(args).ok()?), &exporter.expr(value).ok()?, &context).ok()?;
        let PreimageResult::Range { expr, interval } = range else { return None };
        let bound = |bound: &ScalarValue| {
            let fits = !bound.is_null() && types::from_arrow(&bound.data_type()) == *data_type;
            fits.then(|| plan.typed_literal(types::from_scalar(bound), data_type.clone()))
        };
        (expr == exporter.expr(operand).ok()?).then_some([operand, bound(interval.lower())?, bound(interval.upper())?])
    }
}
