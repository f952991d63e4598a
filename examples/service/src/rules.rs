//! The service's own rules: one for the analyzer, one for the optimizer and a physical one.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Extension, LogicalPlan, LogicalPlanBuilder, col, lit};
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};

use crate::journal::Journal;
use crate::meter::Meter;

/// No query sees a cancelled order.
#[derive(Debug)]
pub struct HideCancelled;

impl AnalyzerRule for HideCancelled {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let hide = |node: LogicalPlan| match &node {
            LogicalPlan::TableScan(scan) if scan.table_name.table() == "orders" => {
                let is_live = col(Column::new(Some(scan.table_name.clone()), "cancelled")).eq(lit(0i64));
                LogicalPlanBuilder::from(node).filter(is_live)?.build().map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up_with_subqueries(hide).data()
    }

    fn name(&self) -> &str {
        "hide_cancelled"
    }
}

/// Puts a [`Meter`] on each relation with the alias `billed`.
#[derive(Debug)]
pub struct MeterBilled;

impl OptimizerRule for MeterBilled {
    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let is_billed = matches!(&plan, LogicalPlan::SubqueryAlias(alias) if alias.alias.table() == "billed");
        if !is_billed || plan.exists(|node| Ok(matches!(node, LogicalPlan::Extension(_))))? {
            return Ok(Transformed::no(plan));
        }
        plan.map_children(|input| {
            Ok(Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Meter(input)) })))
        })
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn name(&self) -> &str {
        "meter_billed"
    }
}

/// Notes the keys of each hash join, in the order in which the joins run, with the key of the loaded side first.
#[derive(Debug)]
pub struct LogJoins(pub Journal);

impl PhysicalOptimizerRule for LogJoins {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let name = |key: &Arc<dyn PhysicalExpr>| key.to_string().split(['#', '@']).next().unwrap_or("").to_owned();
        let mut keys = Vec::new();
        plan.apply(|operator| {
            keys.extend(operator.downcast_ref::<HashJoinExec>().into_iter().flat_map(HashJoinExec::on).cloned());
            Ok(TreeNodeRecursion::Continue)
        })?;
        keys.iter().rev().for_each(|(build, probe)| self.0.note(format!("join {} = {}", name(build), name(probe))));
        Ok(plan)
    }

    fn name(&self) -> &str {
        "log_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
