//! Planning for an engine in other processes, which takes DataFusion's logical plans.

use datafusion::logical_expr::{AggregateUDF, LogicalPlan, ScalarUDF};
use datafusion::prelude::SessionConfig;
use vaterite_algebra::Plan;
use vaterite_bridge::{Output, Storage, logical};
use vaterite_planner::Convention;

use super::Pipeline;
use crate::{Error, Explanation, Result};

/// Vaterite's plan of a query, in logical nodes that `datafusion-proto` can encode.
///
/// It keeps the order of joins, and has each build side on the left. It has no extension nodes and no subqueries, and
/// computes a shared sub-plan once for each reader. Whoever runs it must leave DataFusion's optimizer rules off.
#[derive(Debug)]
#[non_exhaustive]
pub struct StandardPlan {
    /// The plan to run.
    pub logical: LogicalPlan,
    /// The same plan with its metadata.
    pub explanation: Explanation,
    /// DataFusion's settings, as the statements so far have left them, less the shortcuts that are wrong for this plan.
    pub session: SessionConfig,
}

impl StandardPlan {
    /// The functions that a plan may call beyond DataFusion's own, and that whoever runs it must register.
    pub fn functions() -> Vec<ScalarUDF> {
        logical::own_functions()
    }

    /// Likewise, the aggregate functions.
    pub fn aggregate_functions() -> Vec<AggregateUDF> {
        logical::own_aggregate_functions()
    }
}

impl Pipeline {
    /// Nothing is left to stock planning here, as the other engine has those rules off.
    pub(crate) async fn standard(&self, bound: LogicalPlan) -> Result<StandardPlan> {
        if matches!(bound, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)) {
            return Err(Error::unsupported("EXPLAIN or DESCRIBE on a cluster"));
        }
        if self.is_stock() {
            return Err(Error::unsupported("the stock optimizer on a cluster"));
        }
        let (outputs, tables) = self.analyzed(vec![Output::of(bound)]).await?;
        if self.convention(&tables) == Convention::STREAM {
            return Err(Error::unsupported("a stream on a cluster"));
        }
        if let Some(table) = tables.iter().find(|table| matches!(table.storage(), Storage::Absent(_))) {
            return Err(Error::NoData(table.description().name.to_string()));
        }
        let mut session = self.state().config().clone();
        // A metadata query cannot be held across `await`.
        let (logical, explanation) = {
            let plan = Plan::new();
            let optimization = self.planner.for_cluster().optimize(&plan, &outputs, &tables, Convention::BATCH)?;
            let explanation = optimization.explanation()?;
            logical::keep_sound_shortcuts(&mut session.options_mut().optimizer, &plan, optimization.root());
            (logical::export(&plan, optimization.root(), outputs[0].statement.schema(), self.state())?, explanation)
        };
        let logical = logical::with_guarded_files(logical, self.state(), &mut session).await?;
        Ok(StandardPlan { logical, explanation, session })
    }
}
