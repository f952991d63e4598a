//! Type coercion for a long chain of joins.
//!
//! DataFusion's rule builds and checks the schema of all columns three times for each join. The join has it already.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use vaterite_algebra::with_stack;

use super::sealed::Sealed;
use crate::rewrite::{any_expr, has_subquery};

/// With fewer joins, there is little to save.
const LONG_CHAIN: usize = 12;

/// As `rule`, which is DataFusion's type coercion.
pub(crate) fn coerce(plan: LogicalPlan, rule: &dyn AnalyzerRule, config: &ConfigOptions) -> Result<LogicalPlan> {
    let search = |node: &_| Ok(if is_long_chain(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    // With that setting, the rule takes whatever plan it is given for the whole query.
    if config.optimizer.expand_views_at_output || plan.apply_with_subqueries(search)? != TreeNodeRecursion::Stop {
        return rule.analyze(plan, config);
    }
    let seal = |node| match is_long_chain(&node) {
        true => Ok(Transformed::yes(Sealed::around(coerce_chain(node, rule, config)?))),
        false => Ok(Transformed::no(node)),
    };
    let unseal = |node: LogicalPlan| match Sealed::contents(&node) {
        Some(chain) => Ok(Transformed::yes(chain.clone())),
        None => Ok(Transformed::no(node)),
    };
    let coerced = rule.analyze(plan.transform_down_with_subqueries(seal).data()?, config)?;
    coerced.transform_up_with_subqueries(unseal).data()
}

/// The left input of a join whose own schema has all that its condition reads.
fn link(node: &LogicalPlan) -> Option<&LogicalPlan> {
    let LogicalPlan::Join(join) = node else { return None };
    let has_both_sides = matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full);
    let is_plain = || matches!(any_expr(node, |expr| Ok(has_subquery(expr))), Ok(false));
    (has_both_sides && is_plain()).then_some(&join.left)
}

fn is_long_chain(node: &LogicalPlan) -> bool {
    std::iter::successors(link(node), |&below| link(below)).take(LONG_CHAIN).count() == LONG_CHAIN
}

fn coerce_chain(node: LogicalPlan, rule: &dyn AnalyzerRule, config: &ConfigOptions) -> Result<LogicalPlan> {
    if link(&node).is_none() {
        return coerce(node, rule, config);
    }
    let mut has_new_types = false;
    let coerce_input = |input: LogicalPlan| {
        let before = input.schema().clone();
        let coerced = with_stack(|| coerce_chain(input, rule, config))?;
        has_new_types |= !Arc::ptr_eq(coerced.schema(), &before) && *coerced.schema() != before;
        Ok(Transformed::yes(coerced))
    };
    let mut node = node.map_children(coerce_input).data()?;
    if has_new_types {
        node = node.recompute_schema()?;
    }
    let schema = node.schema().clone();
    let mut rewriter = TypeCoercionRewriter::new(&schema);
    let node = node.map_expressions(|expr| expr.rewrite(&mut rewriter)).data()?;
    rewriter.coerce_plan(node)
}
