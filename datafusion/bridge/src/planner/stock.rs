//! Planning by DataFusion's own rules: on request, or as the fallback.

use std::fmt::Display;

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use vaterite_metadata::Counters;

use super::{Goal, Output, Planned, StatementPlanner};
use crate::guards::exchange_spill::with_exchange_per_input;
use crate::statement::query_within;
use crate::{CatalogTable, Error, Explanation, HintNode, Operator, PlanNode, Profile, Result, guards};

impl StatementPlanner {
    /// Plans bound outputs as DataFusion does without Vaterite.
    pub async fn plan_as_stock(&self, bound: Vec<Output>, goal: Goal) -> Result<Planned> {
        let mut operators = Vec::with_capacity(bound.len());
        for output in bound {
            operators.push(self.state.create_physical_plan(&output.for_goal(goal).statement).await?);
        }
        self.planned_by_stock(operators, None, goal)
    }

    /// Leaves analyzed outputs to DataFusion. There is a `reason` if Vaterite has tried.
    pub(crate) async fn fall_back(&self, analyzed: Vec<Output>, reason: Option<String>, goal: Goal) -> Result<Planned> {
        if let Some(reason) = &reason {
            tracing::info!(reason, "the query is left to stock planning");
        }
        let mut operators = Vec::with_capacity(analyzed.len());
        for output in analyzed {
            let statement = match &reason {
                Some(reason) => guarded(output.statement, reason, &self.state).await?,
                None => output.statement,
            };
            let planned = self.by_stock_rules(statement, reason.as_deref()).await;
            let planned = planned.map_err(|error| with_reason(error, reason.as_deref()))?;
            operators.push(match &reason {
                Some(reason) if guards::may_spill(&self.state) => safe_to_spill(planned, reason)?,
                _ => planned,
            });
        }
        self.planned_by_stock(operators, reason, goal)
    }

    async fn by_stock_rules(&self, analyzed: LogicalPlan, reason: Option<&str>) -> EngineResult<Operator> {
        let rules = self.host.stock_rules.as_ref().unwrap_or(self.state.optimizer());
        let mut statement = HintNode::remove_all(analyzed)?;
        let query = query_within(&mut statement);
        *query = rules.optimize(query.clone(), &self.state, |_, _| {})?;
        let guarded = reason.map(|_| guards::guarded_state(&self.state, query)).transpose()?;
        let state = guarded.as_ref().unwrap_or(&self.state);
        match &self.host.planner {
            Some(planner) => planner.create_physical_plan(&statement, state).await,
            None => DefaultPhysicalPlanner::default().create_physical_plan(&statement, state).await,
        }
    }

    fn planned_by_stock(&self, mut operators: Vec<Operator>, fallback: Option<String>, goal: Goal) -> Result<Planned> {
        let explanation = (goal != Goal::Run).then(|| self.stock_explanation(&operators, fallback.clone()));
        let mut profile = (goal == Goal::Analyze).then(Profile::default);
        if let Some(profile) = &mut profile {
            operators = profile.count_operators(operators)?;
        }
        Ok(Planned { operators, explanation, fallback, profile })
    }

    fn stock_explanation(&self, operators: &[Operator], fallback: Option<String>) -> Explanation {
        let planning = self.start.elapsed();
        let plan = PlanNode::stock(operators);
        let blocks = match operators {
            [_] => vec![plan.id],
            _ => plan.inputs.iter().map(|sink| sink.id).collect(),
        };
        Explanation {
            planning,
            plan,
            blocks,
            ranking: None,
            stages: Vec::new(),
            cut_short: Vec::new(),
            phases: Vec::new(),
            execution: None,
            fallback,
            backend: self.options.backend,
            counters: Counters::default(),
        }
    }
}

/// A statement that Vaterite has declined for `reason`, in a form that stock planning is not known to get wrong.
async fn guarded(mut statement: LogicalPlan, reason: &str, state: &SessionState) -> Result<LogicalPlan> {
    let query = query_within(&mut statement);
    if let Some(fault) = guards::why_stock_is_wrong(query, is_parquet, state).await? {
        return Err(refusal(reason, &fault));
    }
    *query = guards::guarded_plan(guards::with_unplanned_guards(query.clone())?)?;
    Ok(statement)
}

/// Likewise for its operators, under a memory limit.
fn safe_to_spill(operators: Operator, reason: &str) -> Result<Operator> {
    if operators.exists(|operator| Ok(operator.is::<NestedLoopJoinExec>()))? {
        return Err(refusal(reason, "its nested-loop join loses rows if it meets the memory limit"));
    }
    Ok(with_exchange_per_input(operators)?)
}

fn refusal(reason: &str, fault: &str) -> Error {
    Error::sql(format!("{reason}; nor can it be left to DataFusion, as {fault}"))
}

fn is_parquet(scan: &TableScan) -> bool {
    let Ok(provider) = source_as_provider(&scan.source) else { return false };
    let of_catalog = provider.downcast_ref::<CatalogTable>().and_then(CatalogTable::listing);
    let listing = of_catalog.or_else(|| provider.downcast_ref::<ListingTable>());
    listing.is_some_and(|listing| listing.options().format.is::<ParquetFormat>())
}

/// DataFusion names only the expression that it cannot run, so our reason says more.
fn with_reason(error: DataFusionError, reason: Option<&str>) -> Error {
    let Some(reason) = reason else { return error.into() };
    let both = |what: &dyn Display| Error::sql(format!("{reason}; nor can DataFusion plan it: {what}"));
    match error.find_root() {
        DataFusionError::NotImplemented(what) | DataFusionError::Plan(what) if !reason.contains(what) => both(what),
        DataFusionError::SchemaError(what, _) => both(what),
        _ => error.into(),
    }
}
