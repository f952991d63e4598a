//! A volatile common table expression in DataFusion's logical plan.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// Tells one definition from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct CteId(u64);

/// The binder copies a definition to each of its readers. All copies of this node have the same rows.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct VolatileCte {
    pub(crate) id: CteId,
    pub(crate) input: Arc<LogicalPlan>,
}

impl VolatileCte {
    /// Makes `input` a definition of its own.
    pub fn over(input: Arc<LogicalPlan>) -> LogicalPlan {
        static DEFINITIONS: AtomicU64 = AtomicU64::new(0);
        let id = CteId(DEFINITIONS.fetch_add(1, Ordering::Relaxed));
        LogicalPlan::Extension(Extension { node: Arc::new(Self { id, input }) })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }
}

impl UserDefinedLogicalNodeCore for VolatileCte {
    fn name(&self) -> &str {
        "VateriteVolatileCte"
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
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a definition has an input"))?;
        Ok(Self { id: self.id, input: Arc::new(input) })
    }
}
