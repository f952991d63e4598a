//! A window looks for its `PARTITION BY` keys in the order of its input by other rules than those by which a sort is
//! left out. If it misses one, it fails as it runs, with "Expects PARTITION BY expression to be ordered".

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::projection::ProjectionExec;

use super::false_constants::opaque_physical;
use crate::Operator;

pub(crate) fn finds_partitions(input: &Operator, keys: &[Arc<dyn PhysicalExpr>]) -> Result<bool> {
    Ok(input.equivalence_properties().find_longest_permutation(keys)?.1.len() == keys.len())
}

/// `input`, with nothing known of its columns, so that a sort of it has just the order that it states.
pub(crate) fn without_properties(input: Operator) -> Result<Operator> {
    let mut outputs = Vec::new();
    for (position, field) in input.schema().fields().iter().enumerate() {
        outputs.push((opaque_physical(Arc::new(Column::new(field.name(), position)))?, field.name().clone()));
    }
    Ok(Arc::new(ProjectionExec::try_new(outputs, input)?))
}
