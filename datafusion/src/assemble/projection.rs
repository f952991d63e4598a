//! Projections, and the columns that they let the operator below leave out.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;

use super::flow::{Flow, Work};
use super::runtime_filter::RuntimeFilters;
use super::{Assembler, position_of};
use crate::export::JoinNode;

impl Assembler<'_> {
    pub(super) fn projection(
        &mut self,
        projection: &Projection,
        kept: Option<Vec<usize>>,
        filters: RuntimeFilters,
    ) -> Result<Flow> {
        let Projection { expr: exprs, input, schema, .. } = projection;
        let filters = filters.below(|output| position_of(&exprs[output], input.schema()));
        let kept = kept.unwrap_or_else(|| (0..exprs.len()).collect());
        let (exprs, fields): (Vec<_>, Vec<_>) =
            kept.into_iter().map(|at| (&exprs[at], schema.field(at).clone())).unzip();
        let can_narrow =
            matches!(**input, LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::TableScan(_))
                || JoinNode::of(input).is_some_and(JoinNode::can_narrow);
        let kept = can_narrow.then(|| positions_read(&exprs, input.schema())).flatten();
        let rows = self.narrowed(input, kept, filters)?;

        // The operator below may have left columns out, and has the names of the rest.
        let (given, mut outputs) = (rows.plan.schema(), Vec::with_capacity(exprs.len()));
        let mut names = None;
        for (expr, field) in exprs.iter().zip(&fields) {
            let output: Arc<dyn PhysicalExpr> = match position_of(expr, input.schema()) {
                Some(position) if given.fields().len() == input.schema().fields().len() && !can_narrow => {
                    Arc::new(Column::new(given.field(position).name(), position))
                }
                Some(position) => Arc::new(Column::new_with_schema(input.schema().field(position).name(), &given)?),
                None => match &names {
                    Some(names) => self.lower(expr, names)?,
                    None => self.lower(expr, names.insert(DFSchema::try_from(given.clone())?))?,
                },
            };
            outputs.push((output, field.name().clone()));
        }
        let is_same = |(position, (expr, name)): (usize, &(Arc<dyn PhysicalExpr>, String))| {
            expr.downcast_ref::<Column>().is_some_and(|column| column.index() == position && column.name() == name)
        };
        if outputs.len() == given.fields().len() && outputs.iter().enumerate().all(is_same) {
            return Ok(rows);
        }
        let rows = if names.is_some() { self.spread(rows, Work::of(exprs))? } else { rows };
        let schema = Schema::new_with_metadata(fields, schema.metadata().clone());
        let projection = ProjectionExec::try_new_with_schema_metadata(outputs, rows.plan.clone(), &schema)?;
        Ok(rows.through(projection))
    }
}

/// The positions in `input` that `exprs` read, in the order of their first use, unless that is all of it as it is.
fn positions_read(exprs: &[&Expr], input: &DFSchema) -> Option<Vec<usize>> {
    let (mut positions, mut is_listed) = (Vec::new(), vec![false; input.fields().len()]);
    for expr in exprs {
        let mut read: Vec<usize> = match position_of(expr, input) {
            Some(position) => vec![position],
            None => expr.column_refs().into_iter().map(|it| input.maybe_index_of_column(it)).collect::<Option<_>>()?,
        };
        read.sort_unstable();
        positions.extend(read.into_iter().filter(|&position| !std::mem::replace(&mut is_listed[position], true)));
    }
    (!positions.iter().copied().eq(0..is_listed.len())).then_some(positions)
}
