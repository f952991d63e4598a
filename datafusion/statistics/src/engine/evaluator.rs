//! Predicates over sampled rows.

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::create_physical_expr;
use vaterite_algebra::{ExprId, Plan};
use vaterite_bridge::Exporter;

pub(crate) struct Evaluator(SessionState);

impl Evaluator {
    /// It takes only the settings of `session`, whose catalog would otherwise never be freed.
    pub(crate) fn new(session: &SessionState) -> Self {
        Self(SessionStateBuilder::new_with_default_features().with_config(session.config().clone()).build())
    }

    /// `predicate` on so many `rows`, unless it fails. `columns` are those that it reads, in the order of their ids.
    pub(crate) fn evaluate(
        &self,
        plan: &Plan,
        predicate: ExprId,
        columns: Vec<ArrayRef>,
        rows: usize,
    ) -> Option<BooleanArray> {
        let mut exporter = Exporter::new(plan, &self.0);
        let logical = exporter.predicate(predicate).ok()?;
        let schema = exporter.schema(plan.expr(predicate).columns().as_slice()).ok()?;
        let context = PhysicalPlanningContext::default();
        let physical = create_physical_expr(&logical, &schema, self.0.execution_props(), &context).ok()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema.inner().clone(), columns, &options).ok()?;
        physical.evaluate(&batch).ok()?.into_array(rows).ok()?.as_boolean_opt().cloned()
    }
}
