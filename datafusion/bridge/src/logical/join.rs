//! Joins, with the build side on the left.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType};
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};
use vaterite_algebra::{Join, JoinKind, Node};

use super::LogicalExporter;
use super::nodes::{filtered, projected};
use crate::Result;
use crate::export::join::{Algorithm, JoinSpec};
use crate::guards::false_constants::opaque;
use crate::guards::hoisted_filters::kept_in_the_join;

impl LogicalExporter<'_> {
    pub(super) fn join(&mut self, node: &Node, join: &Join) -> Result<Arc<LogicalPlan>> {
        let JoinSpec { algorithm, join_type, inputs, keys, mut filter, null_equality, .. } =
            self.exprs.join(node, join)?;
        let mut sides = [self.node(inputs[0])?, self.node(inputs[1])?];
        if algorithm == Algorithm::Merge {
            sides = sides.map(|side| self.to_be_sorted(side));
        }
        let [build, probe] = sides;
        let build_width = build.schema().fields().len();
        // Any join on keys may become a merge join, whose filter DataFusion forgets to renumber.
        let filter_above = filter.take_if(|_| join_type == JoinType::Inner && !keys.is_empty());
        if keys.is_empty() && self.plan.expr(join.condition).may_fail() {
            filter = filter.map(kept_in_the_join).transpose()?;
        }
        let on = keys.into_iter().map(|[own, other]| (own.expr, other.expr)).collect();
        let is_null_aware = algorithm == Algorithm::NullAwareHash;
        let exported = logical::Join::try_new(
            build,
            probe,
            on,
            filter,
            join_type,
            JoinConstraint::On,
            null_equality,
            is_null_aware,
        )?;
        let joined = self.without_subqueries(Arc::new(LogicalPlan::Join(exported)))?;
        if let Some(predicate) = filter_above {
            return self.without_subqueries(filtered(joined, predicate));
        }

        let schema = joined.schema().clone();
        let mut outputs: Vec<Expr> = schema.iter().map(Expr::from).collect();
        if let JoinKind::Mark(_) = join.kind {
            let mut columns = self.exprs.columns(self.plan.node(node.inputs()[0]).columns())?;
            columns.extend(outputs.pop());
            return projected(joined, columns, self.exprs.schema(node.columns())?);
        }
        let padded = match join_type {
            JoinType::Left => build_width..outputs.len(),
            JoinType::Right => 0..build_width,
            JoinType::Full => 0..outputs.len(),
            _ => return Ok(joined),
        };
        // Which of the padded columns DataFusion will take for constant is not known yet.
        for output in &mut outputs[padded] {
            *output = opaque(output.clone())?;
        }
        projected(joined, outputs, schema)
    }
}
