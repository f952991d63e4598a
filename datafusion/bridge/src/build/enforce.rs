//! Gives operators that we have not built the distribution and the order that they require.
//!
//! Unlike DataFusion's rule for this, it only adds operators, so it cannot undo what a plan relies on.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::{Distribution, LexOrdering, LexRequirement, Partitioning};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ChildSatisfactionOptions, ExecutionPlanProperties};
use vaterite_algebra::with_stack;

use crate::Operator;
use crate::guards::false_keys::without_keys;
use crate::guards::false_orders::known_only_by;
use crate::operators::stand_in::StandIn;

/// `plan`, with the exchanges and sorts that its operators lack.
pub(super) fn requirements(mut plan: Operator, config: &ConfigOptions) -> Result<Operator> {
    let is_undecided = |join: &HashJoinExec| *join.partition_mode() == PartitionMode::Auto;
    if plan.exists(|operator| Ok(operator.downcast_ref().is_some_and(is_undecided)))? {
        plan = JoinSelection::new().optimize(plan, config)?;
    }
    plan.transform_up(|operator| with_required_inputs(operator, config)).data()
}

/// `plan`, with each source split into all partitions, as far as it can be and its readers gain from that.
pub(super) fn split_leaves(plan: Operator, config: &ConfigOptions) -> Result<Operator> {
    if plan.children().is_empty() {
        return Ok(plan.repartitioned(config.execution.target_partitions, config)?.unwrap_or(plan));
    }
    let split = |(child, benefits): (&Operator, bool)| match benefits || plan.is::<ProjectionExec>() {
        true => with_stack(|| split_leaves(child.clone(), config)),
        false => Ok(child.clone()),
    };
    let children = plan.children().into_iter().zip(plan.benefits_from_input_partitioning()).map(split);
    let children = children.collect::<Result<_>>()?;
    replace_children_if_necessary(plan, children)
}

/// `plan`, made to yield to the runtime from time to time, without which a query cannot be cancelled.
pub(super) fn cooperative(plan: Operator, config: &ConfigOptions) -> Result<Operator> {
    EnsureCooperative::new().optimize(plan, config)
}

fn with_required_inputs(operator: Operator, config: &ConfigOptions) -> Result<Transformed<Operator>> {
    let required = operator.input_distribution_requirements();
    let orders = operator.required_input_ordering().into_iter().map(|it| it.map(|choices| choices.into_single()));
    let orders: Vec<Option<LexRequirement>> = orders.collect();
    let benefits = operator.benefits_from_input_partitioning();
    let children: Vec<_> = operator.children().into_iter().map(|child| &**child).collect();
    let unaligned = required.unsatisfied_co_partitioned_children(operator.name(), &children)?;
    let partitions = config.execution.target_partitions;

    let mut inputs = Vec::with_capacity(children.len());
    for (position, (child, order)) in operator.children().into_iter().zip(&orders).enumerate() {
        let loosely = ChildSatisfactionOptions::new().with_allow_subset(true);
        let is_met = required.child_satisfaction(position, &**child, loosely)?.is_satisfied();
        let input = match required.child_distribution(position) {
            Some(Distribution::UnspecifiedDistribution) | None => {
                if benefits.get(position) == Some(&true) && StandIn::allows_round_robin(child) {
                    Arc::new(RepartitionExec::try_new(child.clone(), Partitioning::RoundRobinBatch(partitions))?)
                } else {
                    child.clone()
                }
            }
            _ if is_met && !unaligned.contains(&position) => child.clone(),
            Some(Distribution::SinglePartition) => in_one_partition(sorted(child.clone(), order.as_ref())?),
            Some(keys) => {
                Arc::new(RepartitionExec::try_new(child.clone(), keys.clone().create_partitioning(partitions))?)
            }
        };
        inputs.push(sorted(input, order.as_ref())?);
    }
    if inputs.iter().zip(operator.children()).all(|(input, child)| Arc::ptr_eq(input, child)) {
        return Ok(Transformed::no(operator));
    }
    replace_children_if_necessary(operator, inputs).map(Transformed::yes)
}

/// `input`, with each partition in `order`.
pub(super) fn sorted(input: Operator, order: Option<&LexRequirement>) -> Result<Operator> {
    let input = if order.is_some_and(|order| order.len() > 1) { without_keys(input) } else { input };
    match order {
        Some(order) if !input.equivalence_properties().ordering_satisfy_requirement(order.clone())? => {
            let is_partitioned = input.output_partitioning().partition_count() > 1;
            let sort = SortExec::new(LexOrdering::from(order.clone()), input);
            Ok(Arc::new(sort.with_preserve_partitioning(is_partitioned)))
        }
        _ => Ok(input),
    }
}

/// `input` in one partition, and in the order that its partitions have.
pub(super) fn in_one_partition(input: Operator) -> Operator {
    match input.output_ordering() {
        _ if input.output_partitioning().partition_count() <= 1 => input,
        Some(order) => Arc::new(SortPreservingMergeExec::new(order.clone(), known_only_by(order, input.clone()))),
        None => Arc::new(CoalescePartitionsExec::new(input)),
    }
}

/// [`requirements`], as a rule for another planner to run ahead of its own checks.
#[derive(Debug)]
pub(super) struct EnforceRequirements;

impl PhysicalOptimizerRule for EnforceRequirements {
    fn optimize(&self, plan: Operator, config: &ConfigOptions) -> Result<Operator> {
        requirements(plan, config)
    }

    fn name(&self) -> &str {
        "vaterite_enforce_requirements"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
