//! A session relies on batches having the schema of the logical plan, as when it makes a table of them.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Projection, Volatility, create_udf};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

pub(super) fn is_query(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
    !matches!(plan, Analyze(_) | Copy(_) | Ddl(_) | DescribeTable(_) | Dml(_) | Explain(_) | Statement(_))
}

/// The binder takes a subquery over a `NOT NULL` column for never NULL, and leaves it to the stock rules to correct that.
pub(super) fn with_sound_nullability(query: LogicalPlan) -> Result<LogicalPlan> {
    let has_subquery =
        |node: &LogicalPlan| Ok(node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop);
    let schema = query.schema();
    if schema.fields().iter().all(|field| field.is_nullable()) || !query.exists(has_subquery)? {
        return Ok(query);
    }
    let fields =
        schema.iter().map(|(table, field)| (table.cloned(), Arc::new(Field::clone(field).with_nullable(true))));
    let loose = Arc::new(DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?);
    let columns = schema.iter().map(Expr::from).collect();
    Ok(LogicalPlan::Projection(Projection::try_new_with_schema(columns, Arc::new(query), loose)?))
}

/// `physical`, with each column declared `NOT NULL` that `logical` has so. A count is, and a sum of counts is not.
pub(super) fn conforming(
    physical: Arc<dyn ExecutionPlan>,
    logical: &LogicalPlan,
    state: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (own, promised) = (physical.schema(), logical.schema().fields());
    let is_looser = |at: usize| own.field(at).is_nullable() && !promised[at].is_nullable();
    if !is_query(logical) || own.fields().len() != promised.len() || !(0..promised.len()).any(is_looser) {
        return Ok(physical);
    }
    let column = |(at, field): (usize, &Arc<Field>)| {
        let mut value: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), at));
        if is_looser(at) {
            let (data_type, same) = (field.data_type(), Arc::new(|values: &[ColumnarValue]| Ok(values[0].clone())));
            let function =
                create_udf("not_null", vec![data_type.clone()], data_type.clone(), Volatility::Immutable, same);
            let (strict, config) = (Arc::new(Field::clone(field).with_nullable(false)), state.config_options().clone());
            value = Arc::new(ScalarFunctionExpr::new("not_null", Arc::new(function), vec![value], strict, config));
        }
        (value, field.name().clone())
    };
    Ok(Arc::new(ProjectionExec::try_new(own.fields().iter().enumerate().map(column).collect::<Vec<_>>(), physical)?))
}
