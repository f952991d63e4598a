//! Scalar subqueries as cross joins with one row. DataFusion hands their values on in memory, which no stage shares.
//!
//! Its own rule for this would repeat the outer rows, and not fail, where a subquery returns several.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as EngineResult;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Projection, ScalarUDF, lit};

use super::LogicalExporter;
use super::nodes::{aggregated, projected};
use crate::Result;
use crate::export::single_value::SingleValue;
use crate::guards::hoisted_filters::kept_in_the_join;

impl LogicalExporter<'_> {
    /// `node` with the same columns, and no subquery in its own expressions.
    pub(super) fn without_subqueries(&mut self, node: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        let mut node = Arc::unwrap_or_clone(node);
        let schema = node.schema().clone();
        // The plans of one row that go beside the first input, and beside the second.
        let [mut first, mut second] = [Vec::new(), Vec::new()];
        if let LogicalPlan::Join(join) = &mut node {
            // A key is computed from its own side alone.
            for (_, key) in &mut join.on {
                *key = self.take_out(key.clone(), &mut second)?.data;
            }
        }
        let node = node.map_expressions(|expr| self.take_out(expr, &mut first))?.data;
        if first.is_empty() && second.is_empty() {
            return Ok(Arc::new(node));
        }
        let mut rows = [first, second].into_iter();
        let widen = |input| rows.next().into_iter().flatten().try_fold(input, beside).map(Transformed::yes);
        let widened = Arc::new(node.map_children(widen)?.data.recompute_schema()?);
        projected(widened, schema.iter().map(Expr::from).collect(), schema)
    }

    /// Adds a plan of one row to `rows` for each subquery of `expr`, and reads its columns instead.
    fn take_out(&mut self, expr: Expr, rows: &mut Vec<LogicalPlan>) -> EngineResult<Transformed<Expr>> {
        expr.transform_up(|expr| {
            let Expr::ScalarSubquery(placeholder) = &expr else { return Ok(Transformed::no(expr)) };
            let Some(root) = self.exprs.root_of(placeholder) else { return Ok(Transformed::no(expr)) };
            let subquery = self.node(root)?;
            self.joined_subqueries += 1;
            let [size, value] = ["size", "value"].map(|part| format!("subquery {} {part}", self.joined_subqueries));
            let only = self.exprs.column(self.plan.node(root).columns()[0])?;
            let calls = vec![count(lit(1)).alias(&size), first_value(only, Vec::new()).alias(&value)];
            rows.push(Arc::unwrap_or_clone(aggregated(Aggregate::try_new(subquery, Vec::new(), calls)?)));
            let [size, value] = [size, value].map(|name| Expr::Column(Column::new_unqualified(name)));
            Ok(Transformed::yes(ScalarUDF::from(SingleValue::new()).call(vec![kept_in_the_join(size)?, value])))
        })
    }
}

/// Each row of `input`, with the columns of `row`. A join keeps no order, so it goes below a sort.
fn beside(input: LogicalPlan, row: LogicalPlan) -> EngineResult<LogicalPlan> {
    if !is_sorted(&input) {
        return LogicalPlanBuilder::from(row).cross_join(input)?.build();
    }
    let added: Vec<Expr> = row.schema().iter().map(Expr::from).collect();
    match input.map_children(|below| beside(below, row.clone()).map(Transformed::yes))?.data {
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            Projection::try_new([expr, added].concat(), input).map(LogicalPlan::Projection)
        }
        other => Ok(other),
    }
}

fn is_sorted(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Sort(_) => return true,
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::Limit(limit) => &limit.input,
            _ => return false,
        };
    }
}
