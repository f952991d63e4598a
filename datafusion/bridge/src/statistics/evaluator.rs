//! DataFusion's functions over sampled rows.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::create_physical_expr;
use vaterite_algebra::{ExprId, Plan, Value};
use vaterite_statistics::Functions;

use crate::{Exporter, types};

#[derive(Debug)]
pub(super) struct Evaluator {
    settings: Arc<ConfigOptions>,
    /// Most predicates need none.
    state: OnceLock<SessionState>,
}

impl Evaluator {
    /// It takes only the settings of `session`, whose catalog would otherwise never be freed.
    pub(super) fn shared(session: &SessionState) -> Arc<Self> {
        Arc::new(Self { settings: session.config_options().clone(), state: OnceLock::new() })
    }
}

impl Functions for Evaluator {
    fn evaluate(&self, plan: &Plan, expr: ExprId, columns: Vec<ArrayRef>, rows: usize) -> Option<ArrayRef> {
        let config = || ConfigOptions::clone(&self.settings).into();
        let state =
            self.state.get_or_init(|| SessionStateBuilder::new_with_default_features().with_config(config()).build());
        let mut exporter = Exporter::new(plan, state);
        let logical = exporter.expr(expr).ok()?;
        let schema = exporter.schema(plan.expr(expr).columns().as_slice()).ok()?;
        let context = PhysicalPlanningContext::default();
        let physical = create_physical_expr(&logical, &schema, state.execution_props(), &context).ok()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema.inner().clone(), columns, &options).ok()?;
        physical.evaluate(&batch).ok()?.into_array(rows).ok()
    }

    fn constant(&self, array: &ArrayRef, row: usize) -> Option<Value> {
        Some(types::from_scalar(&ScalarValue::try_from_array(array, row).ok()?))
    }
}
