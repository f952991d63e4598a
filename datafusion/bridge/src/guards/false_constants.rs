//! Expressions that DataFusion cannot see through, for columns about which it would infer something false.
//!
//! For one, it takes a column that is constant in a join's input for constant in its result, though padding makes it
//! NULL, and then skips sorting by it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::{JoinType, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Volatility, create_udf, when};
use datafusion::physical_expr::expressions::{Column, case};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

/// The result of `join`, without what is only true of the rows that were not padded.
pub(crate) fn without_false_constants(
    join: Arc<dyn ExecutionPlan>,
    kind: JoinType,
    [left, right]: [SchemaRef; 2],
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = join.schema();
    let padded = match kind {
        JoinType::Left => right,
        JoinType::Right => left,
        JoinType::Full => schema.clone(),
        _ => return Ok(join),
    };
    // Columns that are only equal to each other stay so, as they are NULL together.
    let classes = join.equivalence_properties().eq_group();
    let exprs = classes
        .iter()
        .filter(|class| class.iter().any(|it| !it.is::<Column>() || classes.is_expr_constant(it).is_some()));
    let columns = exprs.flat_map(|class| class.iter()).flat_map(collect_columns);
    let is_padded = |column: &Column| padded.column_with_name(column.name()).is_some();
    let affected: Vec<usize> = columns.filter(is_padded).map(|column| column.index()).collect();
    if affected.is_empty() {
        return Ok(join);
    }
    let output = |(position, field): (usize, &Arc<Field>)| {
        let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), position));
        let value = if affected.contains(&position) { opaque_physical(column)? } else { column };
        Ok((value, field.name().clone()))
    };
    let outputs = schema.fields().iter().enumerate().map(output).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(ProjectionExec::try_new(outputs, join)?))
}

/// True, but not known to be.
pub(crate) fn always() -> ScalarUDF {
    let truth = Arc::new(|_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(ScalarValue::Boolean(Some(true)))));
    create_udf("always", Vec::new(), DataType::Boolean, Volatility::Volatile, truth)
}

/// [`opaque`], for a physical expression.
pub(crate) fn opaque_physical(value: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
    let field = Arc::new(Field::new("always", DataType::Boolean, false));
    let call = ScalarFunctionExpr::new("always", Arc::new(always()), Vec::new(), field, Arc::new(ConfigOptions::new()));
    case(None, vec![(Arc::new(call), value)], None)
}

/// `value`, in a form of which DataFusion can prove nothing, and which it copies nowhere.
pub(crate) fn opaque(value: Expr) -> crate::Result<Expr> {
    Ok(when(always().call(Vec::new()), value).end()?)
}
