//! Planning for an engine in other processes, which takes DataFusion's logical plans.

use std::time::Instant;

use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::prelude::SessionConfig;
use vaterite_algebra::Plan;

use super::Pipeline;
use crate::catalog::{CatalogTable, Storage};
use crate::export::{Counting, Folder, export, in_standard_nodes, keep_sound_shortcuts, own_functions};
use crate::import::import;
use crate::simplify::simplify;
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
        own_functions()
    }
}

impl Pipeline<'_> {
    /// Nothing is left to stock planning here, as the other engine has those rules off.
    pub(crate) async fn standard(&self, bound: LogicalPlan) -> Result<StandardPlan> {
        if matches!(bound, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)) {
            return Err(Error::unsupported("EXPLAIN or DESCRIBE on a cluster"));
        }
        if self.is_stock() {
            return Err(Error::unsupported("the stock optimizer on a cluster"));
        }
        if self.is_stream(&bound).await? {
            return Err(Error::unsupported("a stream on a cluster"));
        }
        if let Some(table) = CatalogTable::read_by(&bound)?.iter().find(|it| matches!(it.storage(), Storage::Absent(_)))
        {
            return Err(Error::NoData(table.description().name.to_string()));
        }
        let (simplified, plan) = (simplify(self.analyze(bound)?, &self.state)?, Plan::new());
        let root = import(&plan, &simplified)?;
        let query = self.query(&plan);
        let optimized = self.planner().optimize_with(&query, root, &Folder(&self.state))?;
        let explanation = self.explanation(&query, root, &optimized, Instant::now())?;
        let (columns, names) = (plan.node(optimized.root).columns(), simplified.schema().columns());
        let (exported, _) = export(&plan, optimized.root, columns, &names, &self.state, Counting::Off)?;
        let mut session = self.state.config().clone();
        keep_sound_shortcuts(&mut session.options_mut().optimizer, &plan, optimized.root);
        Ok(StandardPlan { logical: in_standard_nodes(exported)?, explanation, session })
    }
}
