//! The size of a bound plan.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use vaterite_algebra::with_stack;

use crate::{Limit, Result, StackSize};

/// How large some plans are together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    nodes: usize,
    joins: usize,
    terms: usize,
    /// Of operators and then of an expression, on the longest path.
    levels: usize,
}

impl Extent {
    /// It stops at the first limit that is passed, so it is quick even where shared inputs stand for an enormous tree.
    pub fn of<'a>(plans: impl IntoIterator<Item = &'a LogicalPlan>) -> Result<Self> {
        let mut extent = Self::default();
        plans.into_iter().try_for_each(|plan| extent.add(plan, 1))?;
        Ok(extent)
    }

    /// The operators, with each view and common table expression counted once for each use.
    pub fn nodes(self) -> usize {
        self.nodes
    }

    /// The stack that DataFusion needs to recurse over the plans.
    pub fn stack_size(self) -> StackSize {
        StackSize::for_levels(self.levels)
    }

    fn add(&mut self, plan: &LogicalPlan, depth: usize) -> Result<()> {
        self.nodes += 1;
        self.joins += usize::from(matches!(plan, LogicalPlan::Join(_)));
        self.levels = self.levels.max(depth);
        Limit::PlanNodes.check(self.nodes)?;
        Limit::Joins.check(self.joins)?;
        Limit::PlanDepth.check(depth)?;
        Limit::Columns.check(if let LogicalPlan::Projection(list) = plan { list.expr.len() } else { 0 })?;
        let mut outcome = Ok(());
        plan.apply_expressions(|expr| Ok(continue_if_ok(&mut outcome, self.add_expr(expr, depth, 0))))?;
        outcome?;
        plan.inputs().into_iter().try_for_each(|input| with_stack(|| self.add(input, depth + 1)))
    }

    fn add_expr(&mut self, expr: &Expr, plan_depth: usize, depth: usize) -> Result<()> {
        self.terms += 1;
        self.levels = self.levels.max(plan_depth + depth);
        Limit::Terms.check(self.terms)?;
        let subquery = match expr {
            Expr::Column(_) | Expr::Literal(..) => return Ok(()),
            Expr::ScalarSubquery(it) => Some(it),
            Expr::Exists(it) => Some(&it.subquery),
            Expr::InSubquery(it) => Some(&it.subquery),
            Expr::SetComparison(it) => Some(&it.subquery),
            _ => None,
        };
        with_stack(|| {
            subquery.map(|it| self.add(&it.subquery, plan_depth + depth + 1)).transpose()?;
            let mut outcome = Ok(());
            expr.apply_children(|child| Ok(continue_if_ok(&mut outcome, self.add_expr(child, plan_depth, depth + 1))))?;
            outcome
        })
    }
}

/// Carries an error of ours out of one of DataFusion's walks.
fn continue_if_ok(outcome: &mut Result<()>, step: Result<()>) -> TreeNodeRecursion {
    *outcome = step;
    if outcome.is_ok() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop }
}
