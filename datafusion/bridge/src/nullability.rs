//! A session relies on batches having the schema of the logical plan, as when it makes a table of them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Projection, Volatility, create_udf};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

/// The binder takes a subquery over a `NOT NULL` column for never NULL, and leaves it to the stock rules to correct that.
pub(crate) fn with_sound_nullability(query: LogicalPlan) -> Result<LogicalPlan> {
    let has_subquery =
        |node: &LogicalPlan| Ok(node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop);
    let schema = query.schema();
    if schema.fields().iter().all(|field| field.is_nullable()) || !query.exists(has_subquery)? {
        return Ok(query);
    }
    let loose = with_nullable_fields(schema)?;
    let columns = schema.iter().map(Expr::from).collect();
    Ok(LogicalPlan::Projection(Projection::try_new_with_schema(columns, Arc::new(query), loose)?))
}

/// `bound`, with a column `NOT NULL` just where the operators declare it so.
pub(crate) fn as_nullable_as(bound: &DFSchema, physical: &Schema) -> Result<DFSchemaRef> {
    let fields = bound
        .iter()
        .zip(physical.fields())
        .map(|((table, field), own)| (table.cloned(), Arc::new(Field::clone(field).with_nullable(own.is_nullable()))));
    Ok(Arc::new(DFSchema::new_with_metadata(fields.collect(), bound.metadata().clone())?))
}

fn with_nullable_fields(schema: &DFSchema) -> Result<DFSchemaRef> {
    let nullable = |field: &Field| Arc::new(field.clone().with_nullable(true));
    let fields = schema.iter().map(|(table, field)| (table.cloned(), nullable(field)));
    Ok(Arc::new(DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?))
}

/// `physical`, with each column declared `NOT NULL` that `logical` has so. A count is, and a sum of counts is not.
pub(crate) fn conforming(
    physical: Arc<dyn ExecutionPlan>,
    logical: &LogicalPlan,
    state: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let own = physical.schema();
    let promised = logical.schema().fields();
    let is_looser = |at: usize| own.field(at).is_nullable() && !promised[at].is_nullable();
    if own.fields().len() != promised.len() || !(0..promised.len()).any(is_looser) {
        return Ok(physical);
    }
    let column = |(at, field): (usize, &Arc<Field>)| {
        let mut value: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), at));
        if is_looser(at) {
            let data_type = field.data_type();
            let identity = Arc::new(|values: &[ColumnarValue]| Ok(values[0].clone()));
            let function =
                create_udf("not_null", vec![data_type.clone()], data_type.clone(), Volatility::Immutable, identity);
            let strict = Arc::new(Field::clone(field).with_nullable(false));
            let config = state.config_options().clone();
            value = Arc::new(ScalarFunctionExpr::new("not_null", Arc::new(function), vec![value], strict, config));
        }
        (value, field.name().clone())
    };
    Ok(Arc::new(ProjectionExec::try_new(own.fields().iter().enumerate().map(column).collect::<Vec<_>>(), physical)?))
}
