//! DataFusion's state, as the client, the scheduler and the executors agree on it.

use std::sync::Arc;

use ballista::prelude::SessionConfigExt;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{FetchType, Limit, LogicalPlan};
use datafusion::optimizer::{Analyzer, ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::prelude::SessionConfig;
use vaterite_datafusion::StandardPlan;

use crate::chunks::UnwrapChunks;

/// The settings that a job is sent with.
pub(crate) fn job_settings(session: SessionConfig) -> SessionConfig {
    let mut settings = session.upgrade_for_ballista();
    let options = settings.options_mut();
    // Ballista chooses the sides of joins on keys whatever this says. The others keep ours.
    options.optimizer.join_reordering = false;
    // The check compares the metadata of fields, which exported schemas leave out.
    options.execution.skip_physical_aggregate_schema_check = true;
    settings
}

/// A state that knows the functions of Vaterite's plans, and has none of the rules that would plan them again.
pub(crate) fn state(settings: SessionConfig) -> Result<SessionState> {
    let mut analyzer = Analyzer::new();
    analyzer.rules.insert(0, Arc::new(UnwrapChunks));
    let mut builder = SessionStateBuilder::new_with_default_features().with_config(settings);
    *builder.analyzer() = Some(analyzer);
    let mut state = builder.with_optimizer_rules(vec![Arc::new(RestoreOpenLimits)]).build();
    for function in StandardPlan::functions() {
        state.register_udf(Arc::new(function))?;
    }
    for function in StandardPlan::aggregate_functions() {
        state.register_udaf(Arc::new(function))?;
    }
    Ok(state)
}

/// An `OFFSET` alone is encoded with the largest limit, which the physical encoding then cuts to 32 bits.
#[derive(Debug)]
struct RestoreOpenLimits;

impl OptimizerRule for RestoreOpenLimits {
    fn name(&self) -> &str {
        "restore_open_limits"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let is_open = |fetch| matches!(fetch, FetchType::Literal(Some(rows)) if i64::try_from(rows) == Ok(i64::MAX));
        Ok(match plan {
            LogicalPlan::Limit(limit) if is_open(limit.get_fetch_type()?) => {
                Transformed::yes(LogicalPlan::Limit(Limit { fetch: None, ..limit }))
            }
            other => Transformed::no(other),
        })
    }
}
