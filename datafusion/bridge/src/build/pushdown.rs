//! Offers predicates to the operators of a scan, by DataFusion's protocol for pushing filters down.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, ChildPushdownResult, FilterDescription, FilterPushdownPhase, FilterPushdownPropagation,
    PushedDown,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use super::subplan::PhysicalValue;
use crate::Operator;

/// What came of an offer.
pub(super) struct Outcome {
    pub(super) scan: Operator,
    /// Whether the scan uses any of the predicates, if only to skip the row groups whose statistics rule them out.
    pub(super) is_used: bool,
    /// For each predicate, whether the scan applies it to every row.
    pub(super) is_applied: Vec<bool>,
}

pub(super) fn offer(
    scan: Operator,
    predicates: &[PhysicalValue],
    phase: FilterPushdownPhase,
    config: &ConfigOptions,
) -> Result<Outcome> {
    let mut is_applied = vec![false; predicates.len()];
    if predicates.iter().all(is_volatile) {
        return Ok(Outcome { scan, is_used: false, is_applied });
    }
    let rule = match phase {
        FilterPushdownPhase::Pre => FilterPushdown::new(),
        FilterPushdownPhase::Post => FilterPushdown::new_post_optimization(),
    };
    let answers = Arc::new(Mutex::new(Vec::new()));
    let offer = OfferExec { scan: scan.clone(), predicates: predicates.to_vec(), answers: answers.clone() };
    let changed = rule.optimize(Arc::new(offer), config)?.children()[0].clone();
    is_applied.iter_mut().zip(answers.lock().iter()).for_each(|(is_applied, &answer)| *is_applied = answer);
    Ok(Outcome { is_used: !Arc::ptr_eq(&changed, &scan), scan: changed, is_applied })
}

/// Stands above a scan while DataFusion's rule runs, as the operator that the predicates come from.
#[derive(Clone, Debug)]
struct OfferExec {
    scan: Operator,
    predicates: Vec<PhysicalValue>,
    answers: Arc<Mutex<Vec<bool>>>,
}

impl DisplayAs for OfferExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for OfferExec {
    fn name(&self) -> &str {
        "OfferExec"
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        from_above: Vec<PhysicalValue>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let offered = ChildFilterDescription::all_unsupported(&from_above).with_self_filters(self.predicates.clone());
        Ok(FilterDescription::new().with_child(offered))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        result: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Operator>> {
        let answers = result.self_filters.iter().flatten();
        *self.answers.lock() = answers.map(|answer| matches!(answer.discriminant, PushedDown::Yes)).collect();
        Ok(FilterPushdownPropagation::all_unsupported(result))
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.scan.properties()
    }

    fn children(&self) -> Vec<&Operator> {
        vec![&self.scan]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalValue) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Operator>) -> Result<Operator> {
        Ok(Arc::new(Self { scan: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.scan.execute(partition, task)
    }
}
