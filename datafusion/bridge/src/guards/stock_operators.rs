//! The guards that are operators or settings, for a query that is left to stock planning.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::config::{ConfigOptions, OptimizerOptions};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{ExprSchemable, LogicalPlan};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};

use super::join_filter_wait::starting_together;
use super::null_aware_join::in_one_partition;
use super::runtime_filter_keys::{can_filter, can_filter_join};
use crate::Operator;
use crate::operators::relay::Relay;

/// `state`, with the rules and settings by which stock planning makes sound operators for `optimized`.
pub(crate) fn guarded_state(state: &SessionState, optimized: &LogicalPlan) -> Result<SessionState> {
    let mut builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
    let settings = &mut builder.config().get_or_insert_default().options_mut().optimizer;
    optimized.apply_with_subqueries(|node| keep_sound_shortcuts(settings, node))?;
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    rules.insert(0, Arc::new(EachOperator { name: "doubt_orders", guard: doubting_orders }));
    rules.push(Arc::new(EachOperator { name: "guard_hash_joins", guard: guarded_hash_join }));
    Ok(builder.build())
}

/// As [`logical::keep_sound_shortcuts`](crate::logical::keep_sound_shortcuts), for a node of DataFusion's.
fn keep_sound_shortcuts(settings: &mut OptimizerOptions, node: &LogicalPlan) -> Result<TreeNodeRecursion> {
    match node {
        LogicalPlan::Window(_) => settings.enable_topk_aggregation = false,
        LogicalPlan::Aggregate(it) if it.group_expr.is_empty() && it.aggr_expr.len() > 1 => {
            settings.enable_aggregate_dynamic_filter_pushdown = false;
        }
        LogicalPlan::Join(join) => {
            for (key, _) in &join.on {
                let key = key.get_type(join.left.schema())?;
                settings.enable_join_dynamic_filter_pushdown &=
                    can_filter(&key) && can_filter_join(&key, join.null_equality);
            }
        }
        _ => {}
    }
    Ok(TreeNodeRecursion::Continue)
}

#[derive(Debug)]
struct EachOperator {
    name: &'static str,
    guard: fn(Operator) -> Result<Transformed<Operator>>,
}

impl PhysicalOptimizerRule for EachOperator {
    fn name(&self) -> &str {
        self.name
    }

    fn optimize(&self, plan: Operator, _: &ConfigOptions) -> Result<Operator> {
        plan.transform_up(self.guard).data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn guarded_hash_join(operator: Operator) -> Result<Transformed<Operator>> {
    let Some(join) = operator.downcast_ref::<HashJoinExec>() else { return Ok(Transformed::no(operator)) };
    Ok(if join.null_aware {
        let inputs = vec![join.left.clone(), in_one_partition(join.right.clone())];
        Transformed::yes(join.builder().with_new_children(inputs)?.build_exec()?)
    } else if !join.dynamic_expressions_produced().is_empty() {
        Transformed::yes(starting_together(operator))
    } else {
        Transformed::no(operator)
    })
}

/// The faults `false_constants`, `false_keys` and `false_orders` all end in an order that is believed, and not there.
fn doubting_orders(operator: Operator) -> Result<Transformed<Operator>> {
    if !relies_on_order(&operator) {
        return Ok(Transformed::no(operator));
    }
    operator.map_children(|input| match input.exists(|below| Ok(may_mislead(below)))? {
        true => Ok(Transformed::yes(ForgetAll.over(input))),
        false => Ok(Transformed::no(input)),
    })
}

fn relies_on_order(operator: &Operator) -> bool {
    let groups_rows =
        |it: &AggregateExec| it.mode().input_mode() == AggregateInputMode::Raw && !it.group_expr().is_empty();
    operator.is::<SortExec>()
        || is_window(operator)
        || operator.downcast_ref().is_some_and(groups_rows)
        || operator.required_input_ordering().iter().any(Option::is_some)
}

fn may_mislead(operator: &Operator) -> bool {
    let known = operator.equivalence_properties();
    let join_type = (operator.downcast_ref().map(|it: &HashJoinExec| it.join_type))
        .or_else(|| operator.downcast_ref().map(|it: &NestedLoopJoinExec| *it.join_type()))
        .or_else(|| operator.downcast_ref().map(SortMergeJoinExec::join_type));
    matches!(join_type, Some(JoinType::Left | JoinType::Right | JoinType::Full))
        || is_window(operator)
        || operator.downcast_ref().is_some_and(|it: &AggregateExec| it.group_expr().has_grouping_set())
        || known.oeq_class().len() > 1
        || !known.oeq_class().is_empty() && !known.constraints().is_empty()
}

fn is_window(operator: &Operator) -> bool {
    operator.is::<WindowAggExec>() || operator.is::<BoundedWindowAggExec>()
}

#[derive(Clone, Debug)]
struct ForgetAll;

impl Relay for ForgetAll {
    const NAME: &'static str = "ForgetAllExec";
    const IS_TRANSPARENT: bool = false;

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        input.execute(partition, task)
    }

    fn properties(&self, input: &Operator) -> Arc<PlanProperties> {
        let nothing = EquivalenceProperties::new(input.schema());
        Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(nothing))
    }
}
