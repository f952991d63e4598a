//! Repairs a physical plan whose order DataFusion can no longer prove.
//!
//! Its rules drop a sort key that equals an earlier one, and then move the sort below a union or fold a projection
//! into a filter. That loses the equality, and its final check refuses the plan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

/// `state`, with the repair just ahead of the final check.
pub(crate) fn adding_missing_sorts(state: SessionState) -> SessionState {
    let mut rules = state.physical_optimizers().to_vec();
    rules.insert(rules.len().saturating_sub(1), Arc::new(AddMissingSorts));
    SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(rules).build()
}

#[derive(Debug)]
struct AddMissingSorts;

impl PhysicalOptimizerRule for AddMissingSorts {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(with_sorted_inputs).data()
    }

    fn name(&self) -> &str {
        "AddMissingSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn with_sorted_inputs(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let mut required = plan.required_input_ordering().into_iter();
    plan.map_children(|input| match required.next().flatten().map(|alternatives| alternatives.into_single()) {
        Some(order) if !input.equivalence_properties().ordering_satisfy_requirement(order.clone())? => {
            let sort = SortExec::new(LexOrdering::from(order), input).with_preserve_partitioning(true);
            Ok(Transformed::yes(Arc::new(sort) as _))
        }
        _ => Ok(Transformed::no(input)),
    })
}
