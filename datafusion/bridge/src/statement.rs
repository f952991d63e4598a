//! The query within a statement.

use std::sync::Arc;

use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{Analyze, DmlStatement, Explain, LogicalPlan, WriteOp};

pub(crate) fn is_query(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
    !matches!(plan, Analyze(_) | Copy(_) | Ddl(_) | DescribeTable(_) | Dml(_) | Explain(_) | Statement(_))
}

/// The query that a statement writes or explains, or else the statement itself.
pub fn query_of(statement: &LogicalPlan) -> &LogicalPlan {
    match statement {
        LogicalPlan::Copy(CopyTo { input, .. })
        | LogicalPlan::Dml(DmlStatement { op: WriteOp::Insert(_), input, .. })
        | LogicalPlan::Explain(Explain { plan: input, .. })
        | LogicalPlan::Analyze(Analyze { input, .. }) => query_of(input),
        query => query,
    }
}

/// [`query_of`], to replace it.
pub(crate) fn query_within(statement: &mut LogicalPlan) -> &mut LogicalPlan {
    match statement {
        LogicalPlan::Copy(CopyTo { input, .. })
        | LogicalPlan::Dml(DmlStatement { op: WriteOp::Insert(_), input, .. })
        | LogicalPlan::Explain(Explain { plan: input, .. })
        | LogicalPlan::Analyze(Analyze { input, .. }) => query_within(Arc::make_mut(input)),
        query => query,
    }
}
