//! Projections and filters.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::physical_expr::expressions::cast;
use datafusion::physical_plan::async_func::{AsyncFuncExec, AsyncMapper};
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::projection::ProjectionExec;
use vaterite_algebra::{ColumnId, ColumnSet, ExprId, NodeId, Project, Scan, TableKind};

use super::Builder;
use super::exchange::Work;
use super::request::Request;
use super::subplan::{PhysicalValue, Subplan};
use crate::Result;
use crate::guards::filter_bounds;

/// Where a projection computes its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    /// In the partitions that the rows are in.
    InPlace,
    /// In more partitions, if that pays.
    Free,
}

impl Subplan {
    /// The column, cast if it does not have this type.
    pub(super) fn column_as(&self, column: ColumnId, data_type: &DataType) -> Result<PhysicalValue> {
        Ok(cast(self.column(column)?, &self.operator.schema(), data_type.clone())?)
    }

    /// Evaluates the async calls of `values` in an operator of their own, and has `values` read its results.
    ///
    /// Those are fields beyond the subplan's columns, which the reader must leave out.
    fn with_async_calls(self, values: &mut [PhysicalValue]) -> Result<Self> {
        let schema = self.operator.schema();
        let mut calls = AsyncMapper::new(schema.fields().len());
        values.iter().try_for_each(|value| calls.find_references(value, &schema))?;
        if calls.is_empty() {
            return Ok(self);
        }
        for value in values {
            *value = value.clone().transform_up(|part| Ok(calls.map_expr(part))).data()?;
        }
        let evaluate = AsyncFuncExec::try_new(calls.async_exprs, self.operator.clone())?;
        Ok(self.through(evaluate))
    }
}

impl Builder<'_> {
    pub(super) async fn project(&mut self, project: &Project, input: NodeId, request: Request) -> Result<Subplan> {
        let plan = self.plan;
        let mut read = Vec::with_capacity(request.columns.len());
        for column in &request.columns {
            match project.definition(column) {
                Some(definition) => read.extend(plan.expr(definition).columns()),
                None => read.push(column),
            }
        }
        let below = request.below(read.into_iter().collect(), |column| self.copied_column(project, column));
        let rows = self.node(input, below).await?;
        let placement = if request.first_rows().is_some() { Placement::InPlace } else { Placement::Free };
        self.projected(rows, project, &request.columns, placement)
    }

    /// The column of the input that has the very values of an output of `project`.
    pub(super) fn copied_column(&self, project: &Project, column: ColumnId) -> Option<ColumnId> {
        let Some(definition) = project.definition(column) else { return Some(column) };
        self.plan.expr(definition).as_column().filter(|&source| self.have_one_type(source, column))
    }

    /// At least `columns` of `project` over `input`.
    pub(super) fn projected(
        &mut self,
        input: Subplan,
        project: &Project,
        columns: &ColumnSet,
        placement: Placement,
    ) -> Result<Subplan> {
        let columns = columns.as_slice();
        if columns.iter().all(|&column| project.definition(column).is_none()) {
            return Ok(input);
        }
        let schema = self.exporter.schema(&input.columns)?;
        let mut computed = Vec::new();
        let mut values = Vec::with_capacity(columns.len());
        for &column in columns {
            let field = self.exporter.field(column)?;
            values.push(match project.definition(column) {
                None => input.column(column)?,
                Some(copy) if let Some(source) = self.plan.expr(copy).as_column() => {
                    input.column_as(source, field.data_type())?
                }
                Some(definition) => {
                    let expr = self.exporter.expr_as(definition, field.data_type())?;
                    let value = self.lower(&expr, &schema)?;
                    computed.push(expr);
                    value
                }
            });
        }
        let stays = computed.is_empty() || placement == Placement::InPlace;
        let input = if stays { input } else { self.spread(input, Work::of(&computed))? };
        let input = input.with_async_calls(&mut values)?;
        self.projection(input, columns, values)
    }

    /// Outputs `values` as `columns`.
    pub(super) fn projection(
        &mut self,
        input: Subplan,
        columns: &[ColumnId],
        values: Vec<PhysicalValue>,
    ) -> Result<Subplan> {
        let names = self.exporter.fields(columns)?.into_iter().map(|field| field.name().clone());
        let projection = ProjectionExec::try_new(values.into_iter().zip(names), input.operator.clone())?;
        Ok(Subplan { columns: columns.to_vec(), ..input.through(projection) })
    }

    /// Just `columns` of `rows`, in this order and under their own names and types.
    pub(super) fn arranged(&mut self, rows: Subplan, columns: &[ColumnId]) -> Result<Subplan> {
        let wanted = self.exporter.fields(columns)?;
        let given = rows.operator.schema();
        let mut pairs = given.fields().iter().zip(&wanted);
        if given.fields().len() == wanted.len()
            && pairs.all(|(given, wanted)| given.name() == wanted.name() && given.data_type() == wanted.data_type())
        {
            return Ok(rows);
        }
        let values = columns.iter().zip(&wanted).map(|(&column, field)| rows.column_as(column, field.data_type()));
        let values = values.collect::<Result<_>>()?;
        self.projection(rows, columns, values)
    }

    pub(super) fn have_one_type(&self, a: ColumnId, b: ColumnId) -> bool {
        self.plan.column(a).data_type() == self.plan.column(b).data_type()
    }

    pub(super) async fn filter(&mut self, id: NodeId, predicate: ExprId, request: Request) -> Result<Subplan> {
        let input = self.plan.node(id).inputs()[0];
        let takes_filter = |scan: &&Scan| self.pushes_down() && scan.table.kind != TableKind::LoopVariable;
        if let Some(scan) = self.plan.node(input).operator::<Scan>().filter(takes_filter) {
            return self.scan(input, scan, Some((id, predicate)), request).await;
        }
        let read = request.columns.union(self.plan.expr(predicate).columns());
        let ranks = self.rank_limit(id, predicate);
        let rows = self.node(input, Request { filters: request.filters, ranks, ..Request::of(read) }).await?;
        let predicate = self.exporter.predicate(predicate)?;
        let schema = self.exporter.schema(&rows.columns)?;
        let rows = self.spread(rows, Work::of([&predicate]))?;
        self.filtered(rows, self.lower(&predicate, &schema)?, &request.columns)
    }

    /// The rows of `input` that pass `predicate`. Only the columns in `kept` are copied.
    pub(super) fn filtered(&self, input: Subplan, mut predicate: PhysicalValue, kept: &ColumnSet) -> Result<Subplan> {
        let input = input.with_async_calls(std::slice::from_mut(&mut predicate))?;
        let kept = input.columns.iter().enumerate().filter(|(_, column)| kept.contains(**column));
        let (positions, columns): (Vec<usize>, Vec<ColumnId>) = kept.unzip();
        let is_narrower = positions.len() < input.operator.schema().fields().len();
        let predicate = filter_bounds::guarded(predicate, &input.operator.schema())?;
        let filter = FilterExecBuilder::new(predicate, Arc::clone(&input.operator))
            .apply_projection(is_narrower.then_some(positions))?
            .with_batch_size(self.state.config().batch_size())
            .build()?;
        Ok(Subplan { columns, ..input.through(filter) })
    }
}
