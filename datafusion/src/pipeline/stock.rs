//! Planning by DataFusion's own rules.

use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlan;
use vaterite_metadata::Counters;

use super::{Goal, Output, Pipeline, Planned};
use crate::hints::HintNode;
use crate::{Error, Explanation, PlanNode, Result};

impl Pipeline<'_> {
    pub(super) async fn stock(&self, bound: Vec<Output>, fallback: Option<String>, goal: Goal<'_>) -> Result<Planned> {
        let mut physical = Vec::with_capacity(bound.len());
        for Output { plan, .. } in bound {
            let plan = if self.is_stock() { plan } else { HintNode::remove_all(plan)? };
            physical.push(self.state.create_physical_plan(&plan).await?);
        }
        self.finish_stock(physical, fallback, goal)
    }

    pub(super) async fn fall_back(&self, simplified: Vec<Output>, reason: String, goal: Goal<'_>) -> Result<Planned> {
        tracing::info!(reason, "the query is left to stock planning");
        let mut physical = Vec::with_capacity(simplified.len());
        for Output { plan, .. } in simplified {
            let planned = match self.state.optimizer().optimize(HintNode::remove_all(plan)?, &self.state, |_, _| {}) {
                Ok(optimized) => self.state.query_planner().create_physical_plan(&optimized, &self.state).await,
                Err(refusal) => Err(refusal),
            };
            // DataFusion names only the expression that it cannot run, so our reason says more.
            let with_reason =
                |what: &dyn std::fmt::Display| Error::sql(format!("{reason}; nor can DataFusion plan it: {what}"));
            physical.push(planned.map_err(|error| match error.find_root() {
                DataFusionError::NotImplemented(what) | DataFusionError::Plan(what) => with_reason(what),
                DataFusionError::SchemaError(what, _) => with_reason(what),
                _ => error.into(),
            })?);
        }
        self.finish_stock(physical, Some(reason), goal)
    }

    fn finish_stock(
        &self,
        physical: Vec<Arc<dyn ExecutionPlan>>,
        fallback: Option<String>,
        goal: Goal<'_>,
    ) -> Result<Planned> {
        let explanation = (!matches!(goal, Goal::Run)).then(|| {
            let (planning, plan) = (self.start.elapsed(), PlanNode::stock(&physical));
            let blocks =
                if physical.len() == 1 { vec![plan.id] } else { plan.inputs.iter().map(|sink| sink.id).collect() };
            Explanation {
                planning,
                plan,
                blocks,
                ranking: None,
                stages: Vec::new(),
                cut_short: Vec::new(),
                phases: Vec::new(),
                execution: None,
                fallback: fallback.clone(),
                backend: self.options.backend,
                counters: Counters::default(),
            }
        });
        let physical = if let Goal::Count(tallies) = goal { tallies.count_all(physical)? } else { physical };
        Ok(Planned { explanation, physical, fallback, ..Planned::default() })
    }
}
