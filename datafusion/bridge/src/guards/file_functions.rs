//! `input_file_name()` and `file_row_index()` fail unless a rule has moved them into a scan of files. So each becomes
//! a column of its table, which the planner may then treat as any other.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::functions::core::{file_row_index, input_file_name};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, ScalarUDF, TableProviderFilterPushDown, TableScanBuilder, TableType,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column as PhysicalColumn;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::projection::ProjectionExec;
use vaterite_algebra::with_stack;

use crate::Operator;

/// `node`, reading columns in the place of such calls among its own expressions.
pub(super) fn with_file_columns(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut is_changed = false;
    for function in [input_file_name(), file_row_index()] {
        let is_call = |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if call.func == function);
        if !calls(&node, &function)? {
            continue;
        }
        let shown = node.schema().clone();
        let (input, column) = only_input_with(&node, &function)?;
        let names = NamePreserver::new(&node);
        let replace = |expr: Expr| {
            let name = names.save(&expr);
            let read =
                |part| if is_call(&part) { Transformed::yes(column.clone().into()) } else { Transformed::no(part) };
            Ok(expr.transform_up(|part| Ok(read(part)))?.update_data(|expr| name.restore(expr)))
        };
        node = over(node.map_expressions(replace).data()?, input)?;
        if node.schema().fields().len() != shown.fields().len() {
            node = LogicalPlan::Projection(Projection::new_from_schema(Arc::new(node), shown));
        }
        is_changed = true;
    }
    Ok(Transformed::new_transformed(node, is_changed))
}

/// Whether [`with_file_columns`] would change `node`.
pub(super) fn has_call(node: &LogicalPlan) -> Result<bool> {
    Ok(calls(node, &input_file_name())? || calls(node, &file_row_index())?)
}

fn calls(node: &LogicalPlan, function: &Arc<ScalarUDF>) -> Result<bool> {
    let is_call = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(call) if call.func == *function));
    let search =
        |expr: &Expr| Ok(if expr.exists(is_call)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(node.apply_expressions(search)? == TreeNodeRecursion::Stop)
}

fn column_name(function: &ScalarUDF) -> String {
    format!("__{}", function.name())
}

fn column_in(plan: &LogicalPlan, function: &ScalarUDF) -> Result<Column> {
    Ok(plan.schema().qualified_field_with_unqualified_name(&column_name(function))?.into())
}

fn over(node: LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut input = Some(input);
    node.map_children(|old| Ok(Transformed::yes(input.take().unwrap_or(old))))?.data.recompute_schema()
}

/// The input of `node`, with a column for `function`.
fn only_input_with(node: &LogicalPlan, function: &Arc<ScalarUDF>) -> Result<(LogicalPlan, Column)> {
    let [input] = node.inputs()[..] else { return has_no_file(function) };
    let input = with_stack(|| with_column(input.clone(), function))?;
    let column = column_in(&input, function)?;
    Ok((input, column))
}

fn with_column(plan: LogicalPlan, function: &Arc<ScalarUDF>) -> Result<LogicalPlan> {
    match &plan {
        _ if column_in(&plan, function).is_ok() => Ok(plan),
        LogicalPlan::TableScan(scan) => {
            let table = WithFileColumn::new(source_as_provider(&scan.source)?, function.clone())?;
            let added = table.position();
            let projection = scan.projection.as_ref().map(|columns| [&columns[..], &[added]].concat());
            let builder = TableScanBuilder::new(scan.table_name.clone(), provider_as_source(Arc::new(table)));
            let builder = builder.with_projection(projection).with_filters(scan.filters.clone()).with_fetch(scan.fetch);
            Ok(LogicalPlan::TableScan(builder.build()?))
        }
        LogicalPlan::Projection(projection) => {
            let (input, column) = only_input_with(&plan, function)?;
            let outputs = projection.expr.iter().cloned().chain([column.into()]).collect();
            Ok(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(input))?))
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::SubqueryAlias(_) => {
            let (input, _) = only_input_with(&plan, function)?;
            over(plan, input)
        }
        _ => has_no_file(function),
    }
}

fn has_no_file<T>(function: &ScalarUDF) -> Result<T> {
    plan_err!("`{}()` is source dependent, and needs the rows of one table of files", function.name())
}

/// A table, with the value of `function` as its last column.
#[derive(Debug)]
struct WithFileColumn {
    table: Arc<dyn TableProvider>,
    function: Arc<ScalarUDF>,
    schema: SchemaRef,
}

impl WithFileColumn {
    fn new(table: Arc<dyn TableProvider>, function: Arc<ScalarUDF>) -> Result<Self> {
        let stored = table.schema();
        let added = Arc::new(Field::new(column_name(&function), function.return_type(&[])?, true));
        let fields: Vec<_> = stored.fields().iter().cloned().chain([added]).collect();
        Ok(Self { table, function, schema: Arc::new(Schema::new_with_metadata(fields, stored.metadata().clone())) })
    }

    fn position(&self) -> usize {
        self.schema.fields().len() - 1
    }
}

#[async_trait]
impl TableProvider for WithFileColumn {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let added = column_name(&self.function);
        let answer = |&filter: &&Expr| match filter.column_refs().iter().any(|column| column.name == added) {
            true => Ok(TableProviderFilterPushDown::Unsupported),
            false => Ok(self
                .table
                .supports_filters_pushdown(&[filter])?
                .pop()
                .unwrap_or(TableProviderFilterPushDown::Unsupported)),
        };
        filters.iter().map(answer).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Operator> {
        let wanted = projection.cloned().unwrap_or_else(|| (0..=self.position()).collect());
        let stored: Vec<usize> = wanted.iter().copied().filter(|&position| position != self.position()).collect();
        let rows = self.table.scan(state, Some(&stored), filters, limit).await?;
        let mut outputs = Vec::with_capacity(wanted.len());
        for position in wanted {
            let name = self.schema.field(position).name();
            let value: Arc<dyn PhysicalExpr> = match stored.iter().position(|&it| it == position) {
                Some(index) => Arc::new(PhysicalColumn::new(name, index)),
                None => state.create_physical_expr(self.function.call(Vec::new()), &DFSchema::empty())?,
            };
            outputs.push((value, name.clone()));
        }
        ProjectionPushdown::new().optimize(Arc::new(ProjectionExec::try_new(outputs, rows)?), state.config_options())
    }
}

/// Whether a predicate reads such a column. The scan would put the call back in, where it cannot run.
pub(crate) fn reads_file_column(predicate: &Arc<dyn PhysicalExpr>) -> bool {
    let names = [input_file_name(), file_row_index()].map(|function| column_name(&function));
    let is_such = |column: &PhysicalColumn| names.iter().any(|name| name == column.name());
    predicate.exists(|part| Ok(part.downcast_ref().is_some_and(is_such))).unwrap_or(true)
}
