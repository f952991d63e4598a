//! Hides a plan from a step of DataFusion's that would refuse it, or take too long over it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// A leaf that stands for a whole plan. Whoever makes one takes it out again.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Sealed(Arc<LogicalPlan>);

impl Sealed {
    /// The leaf for `plan`.
    pub fn around(plan: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self(Arc::new(plan))) })
    }

    /// What `node` stands for, if it is such a leaf.
    pub fn contents(node: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(extension) = node else { return None };
        extension.node.as_any().downcast_ref().map(|Self(plan)| &**plan)
    }
}

impl UserDefinedLogicalNodeCore for Sealed {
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
        write!(f, "{}: {}", self.name(), self.0.display())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(self.0.clone()))
    }
}
