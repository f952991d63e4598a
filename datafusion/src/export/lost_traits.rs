//! Repairs a physical plan whose order or partitioning DataFusion can no longer prove.
//!
//! Its rules rely on a key being equal to another, and then move the sort below a union or fold a projection
//! into a filter. That loses the equality, and its final check refuses the plan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ChildSatisfactionOptions, Distribution, ExecutionPlan, ExecutionPlanProperties};

/// `state`, with the repair just ahead of the final check.
pub(crate) fn restoring_lost_traits(mut state: SessionState) -> SessionState {
    // Interleaving needs the inputs of a union to stay partitioned alike.
    state.config_mut().options_mut().optimizer.prefer_existing_union = true;
    let mut rules = state.physical_optimizers().to_vec();
    // A session may have rules of its own behind the check.
    let check = rules.iter().rposition(|rule| rule.name() == SanityCheckPlan::new().name());
    rules.insert(check.unwrap_or(rules.len()), Arc::new(RestoreLostTraits));
    SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(rules).build()
}

#[derive(Debug)]
struct RestoreLostTraits;

impl PhysicalOptimizerRule for RestoreLostTraits {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|operator| with_partitioned_inputs(operator)?.transform_data(with_sorted_inputs)).data()
    }

    fn name(&self) -> &str {
        "RestoreLostTraits"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn with_partitioned_inputs(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let (required, mut positions) = (plan.input_distribution_requirements(), 0..);
    plan.map_children(|input| {
        let (position, loosely) =
            (positions.next().unwrap_or(0), ChildSatisfactionOptions::new().with_allow_subset(true));
        match required.child_distribution(position) {
            Some(keys @ Distribution::KeyPartitioned(_))
                if !required.child_satisfaction(position, &*input, loosely)?.is_satisfied() =>
            {
                let partitioning = keys.clone().create_partitioning(input.output_partitioning().partition_count());
                Ok(Transformed::yes(Arc::new(RepartitionExec::try_new(input, partitioning)?) as _))
            }
            _ => Ok(Transformed::no(input)),
        }
    })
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
