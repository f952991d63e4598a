//! Unions and `VALUES`.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::union::UnionExec;
use vaterite_algebra::{ColumnId, ExprId, NodeId, Quantifier, SetKind, SetOperation, Values};

use super::Builder;
use super::request::Request;
use super::subplan::{PhysicalValue, Subplan};
use crate::Result;
use crate::export::rewrite::{self, in_narrow_unions};

impl Builder<'_> {
    pub(super) async fn set_operation(
        &mut self,
        operation: &SetOperation,
        inputs: &[NodeId],
        request: Request,
    ) -> Result<Subplan> {
        if (operation.kind, operation.quantifier) != (SetKind::Union, Quantifier::All) {
            let rewritten = rewrite::set_operation(self.plan, operation, inputs)?;
            return self.node(rewritten, Request { limit: None, ..request }).await;
        }
        let request = Request { limit: request.first_rows(), ..request };
        let columns = request.columns.as_slice();
        let fields = self.exporter.fields(columns)?;
        let mut branches = Vec::with_capacity(inputs.len());
        for (&input, all_sources) in inputs.iter().zip(&operation.input_columns) {
            let mut sources: Vec<_> = operation.columns.iter().copied().zip(all_sources.iter().copied()).collect();
            sources.retain(|&(output, _)| request.columns.contains(output));
            sources.sort_unstable();
            let copied = |output| {
                let (_, source) = sources[columns.binary_search(&output).ok()?];
                self.have_one_type(source, output).then_some(source)
            };
            let below = request.below(sources.iter().map(|&(_, source)| source).collect(), copied);
            let rows = self.node(input, below).await?;
            let values =
                sources.iter().zip(&fields).map(|(&(_, source), field)| rows.column_as(source, field.data_type()));
            let values = values.collect::<Result<_>>()?;
            branches.push(self.projection(rows, columns, values)?);
        }
        united(branches, columns)
    }

    pub(super) fn values(&mut self, values: &Values) -> Result<Subplan> {
        let rows = values.rows.iter().map(|row| self.cells(row, &values.columns)).collect::<Result<Vec<_>>>()?;
        // DataFusion evaluates `VALUES` while it plans, when no subquery has run yet, and no error can be held.
        let must_wait = |cell: &vaterite_algebra::Expr| cell.has_subquery() || cell.may_fail();
        if values.rows.iter().flatten().any(|&cell| must_wait(self.plan.expr(cell))) {
            let rows = rows.into_iter().map(|row| self.projection(Self::one_row(), &values.columns, row));
            return united(rows.collect::<Result<_>>()?, &values.columns);
        }
        match rows.len() {
            0 => self.no_rows(&values.columns),
            1 if values.columns.is_empty() => Ok(Self::one_row()),
            _ => {
                let schema = self.exporter.schema(&values.columns)?.inner().clone();
                Ok(Subplan::leaf(MemorySourceConfig::try_new_as_values(schema, rows)?, &values.columns))
            }
        }
    }

    fn cells(&mut self, row: &[ExprId], columns: &[ColumnId]) -> Result<Vec<PhysicalValue>> {
        let no_input = DFSchema::empty();
        let mut cells = Vec::with_capacity(row.len());
        for (&cell, &column) in row.iter().zip(columns) {
            let field = self.exporter.field(column)?;
            let cell = self.exporter.expr_as(cell, field.data_type())?;
            cells.push(self.lower(&cell, &no_input)?);
        }
        Ok(cells)
    }

    pub(super) fn no_rows(&mut self, columns: &[ColumnId]) -> Result<Subplan> {
        let schema = self.exporter.schema(columns)?.inner().clone();
        Ok(Subplan::leaf(Arc::new(EmptyExec::new(schema)), columns))
    }

    /// One row without columns.
    pub(super) fn one_row() -> Subplan {
        Subplan::leaf(Arc::new(PlaceholderRowExec::new(Arc::new(Schema::empty()))), &[])
    }
}

fn united(branches: Vec<Subplan>, columns: &[ColumnId]) -> Result<Subplan> {
    let operators = branches.iter().map(|branch| branch.operator.clone()).collect();
    let operator = in_narrow_unions(operators, |inputs| Ok(UnionExec::try_new(inputs)?))?;
    Ok(Subplan::above(operator, columns, branches))
}
