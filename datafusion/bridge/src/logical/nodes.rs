//! DataFusion's logical nodes. A column's field depends on its id alone, so schemas are given and not inferred.

use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::{Aggregate, EmptyRelation, Expr, Filter, LogicalPlan, Projection, Union, lit};

use crate::Result;
use crate::export::rewrite::in_narrow_unions;
use crate::guards::false_constants::always;

/// The encoding does not keep the schema of an empty relation, so this is a row of NULLs that is filtered out.
pub(super) fn no_rows(schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
    let nulls = schema.fields().iter().map(|field| Ok(lit(ScalarValue::try_new_null(field.data_type())?)));
    projected(filtered(one_row(), lit(false)), nulls.collect::<Result<_>>()?, schema)
}

pub(super) fn one_row() -> Arc<LogicalPlan> {
    let schema = Arc::new(DFSchema::empty());
    Arc::new(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema }))
}

pub(super) fn filtered(input: Arc<LogicalPlan>, predicate: Expr) -> Arc<LogicalPlan> {
    Arc::new(LogicalPlan::Filter(Filter::new(predicate, input)))
}

/// Outputs `exprs`, under the names of `schema`.
pub(super) fn projected(input: Arc<LogicalPlan>, exprs: Vec<Expr>, schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
    let named = exprs.into_iter().zip(schema.iter()).map(|(expr, (qualifier, field))| match &expr {
        Expr::Column(column) if column.name == *field.name() && column.relation.as_ref() == qualifier => expr,
        _ => expr.alias_qualified(qualifier.cloned(), field.name()),
    });
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new_with_schema(named.collect(), input, schema.clone())?)))
}

pub(super) fn united(inputs: Vec<Arc<LogicalPlan>>, schema: &DFSchemaRef) -> Result<Arc<LogicalPlan>> {
    in_narrow_unions(inputs, |inputs| Ok(Arc::new(LogicalPlan::Union(Union { inputs, schema: schema.clone() }))))
}

/// `aggregate`, in a form that is answered from statistics only if it reads a table.
///
/// The statistics of a constant are wrong for NULL and for no rows. Above a filter none are exact.
pub(super) fn aggregated(mut aggregate: Aggregate) -> Arc<LogicalPlan> {
    let reads_table = matches!(aggregate.input.inputs()[..], [LogicalPlan::TableScan(_)]);
    if aggregate.group_expr.is_empty() && !reads_table {
        aggregate.input = filtered(aggregate.input, always().call(Vec::new()));
    }
    Arc::new(LogicalPlan::Aggregate(aggregate))
}
