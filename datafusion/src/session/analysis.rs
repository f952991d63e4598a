//! What our SQL entry point does around DataFusion's analyzer, as rules of that analyzer.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, Extension, InvariantLevel, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::optimizer::AnalyzerRule;

use super::schema::{is_query, with_sound_nullability};
use crate::literals;
use crate::pipeline::query_within;

#[derive(Debug)]
pub(super) struct BeforeCoercion;

impl AnalyzerRule for BeforeCoercion {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        literals::narrow_beside_floats(unwrapped(plan))
    }

    fn name(&self) -> &str {
        "vaterite_before_coercion"
    }
}

#[derive(Debug)]
pub(super) struct AfterCoercion;

impl AnalyzerRule for AfterCoercion {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut plan = literals::exact_beside_decimals(plan)?;
        if is_query(&plan) {
            plan = with_sound_nullability(plan)?;
        }
        if plan.check_invariants(InvariantLevel::Executable).is_err() {
            let query = query_within(&mut plan);
            *query = LogicalPlan::Extension(Extension { node: Arc::new(Unchecked(query.clone())) });
        }
        Ok(plan)
    }

    fn name(&self) -> &str {
        "vaterite_after_coercion"
    }
}

/// Hides a query from the analyzer's final check, which refuses some valid correlated subqueries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Unchecked(LogicalPlan);

/// `statement` without what hides its query.
pub(super) fn unwrapped(mut statement: LogicalPlan) -> LogicalPlan {
    let query = query_within(&mut statement);
    if let LogicalPlan::Extension(extension) = query
        && let Some(Unchecked(hidden)) = extension.node.as_any().downcast_ref()
    {
        *query = hidden.clone();
    }
    statement
}

impl UserDefinedLogicalNodeCore for Unchecked {
    fn name(&self) -> &str {
        "VateriteQuery"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VateriteQuery: {}", self.0.display())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
