//! A hint in DataFusion's logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use vaterite_algebra::Hints;

/// All that a query block's comments say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockHints {
    /// The figures.
    pub figures: Hints,
    /// The names of the relations that are to be joined first, in order.
    pub leading: Vec<String>,
}

/// DataFusion's rules prune columns through it, and push neither filters nor limits below it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct HintNode {
    pub(crate) hints: BlockHints,
    pub(crate) input: Arc<LogicalPlan>,
}

impl HintNode {
    /// `input`, with `hints` on it.
    pub fn over(input: Arc<LogicalPlan>, hints: BlockHints) -> Arc<LogicalPlan> {
        Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(Self { hints, input }) }))
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    /// `plan` and its subqueries, without hints.
    pub(crate) fn remove_all(plan: LogicalPlan) -> Result<LogicalPlan> {
        // Most plans have none, and looking costs less than rebuilding.
        let search = plan.apply_with_subqueries(|node| {
            Ok(if Self::of(node).is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })?;
        if search != TreeNodeRecursion::Stop {
            return Ok(plan);
        }
        let replaced = plan.transform_up_with_subqueries(|node| match Self::of(&node) {
            Some(hint) => Ok(Transformed::yes(LogicalPlan::clone(&hint.input))),
            None => Ok(Transformed::no(node)),
        });
        Ok(replaced?.data)
    }
}

impl PartialOrd for HintNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for HintNode {
    fn name(&self) -> &str {
        "VateriteHint"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.hints)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a hint has an input"))?;
        Ok(Self { hints: self.hints.clone(), input: Arc::new(input) })
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }
}
