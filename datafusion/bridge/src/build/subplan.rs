//! The operators of a node, with what their reader has to know of them.

use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use vaterite_algebra::{ColumnId, NodeId};

use crate::profile::Cut;
use crate::{Operator, Result};

pub(super) type PhysicalValue = Arc<dyn PhysicalExpr>;

pub(super) struct Subplan {
    pub(super) operator: Operator,
    /// The column that each field of the operator is.
    pub(super) columns: Vec<ColumnId>,
    /// The estimated rows.
    pub(super) estimate: f64,
    /// Whether it is one partition whose order the reader may rely on. DataFusion forgets that once a key is dropped.
    pub(super) is_ordered: bool,
    /// The nodes above whose runtime filters it applies to each row. Those are of no use if it starts early.
    pub(super) row_filters: Vec<NodeId>,
    /// The filters and limits of nodes above that it applies in any way.
    pub(super) cuts: Vec<Cut>,
}

impl Subplan {
    pub(super) fn leaf(operator: Operator, columns: &[ColumnId]) -> Self {
        let columns = columns.to_vec();
        Self { operator, columns, estimate: 1.0, is_ordered: false, row_filters: Vec::new(), cuts: Vec::new() }
    }

    /// The result of an operator over `inputs` that keeps no order.
    pub(super) fn above(operator: Operator, columns: &[ColumnId], inputs: impl IntoIterator<Item = Self>) -> Self {
        let mut result = Self { estimate: 0.0, ..Self::leaf(operator, columns) };
        for input in inputs {
            result.estimate += input.estimate;
            result.row_filters.extend(input.row_filters);
            result.cuts.extend(input.cuts);
        }
        result
    }

    /// The result of an operator over these rows that keeps their columns and their order.
    pub(super) fn through(self, operator: impl ExecutionPlan) -> Self {
        Self { operator: Arc::new(operator), ..self }
    }

    pub(super) fn partitions(&self) -> usize {
        self.operator.output_partitioning().partition_count()
    }

    pub(super) fn position(&self, column: ColumnId) -> Result<usize> {
        // The columns are mostly in the order of their ids.
        let found =
            self.columns.binary_search(&column).ok().or_else(|| self.columns.iter().position(|&it| it == column));
        Ok(found.ok_or_else(|| internal_datafusion_err!("an input lacks column {}", column.index()))?)
    }

    pub(super) fn column(&self, column: ColumnId) -> Result<PhysicalValue> {
        self.field(self.position(column)?)
    }

    /// The operator's field at `position`.
    pub(super) fn field(&self, position: usize) -> Result<PhysicalValue> {
        let schema = self.operator.schema();
        let field = schema.fields().get(position);
        let field = field.ok_or_else(|| internal_datafusion_err!("an input lacks field {position}"))?;
        Ok(Arc::new(Column::new(field.name(), position)))
    }

    pub(super) fn values(&self, columns: &[ColumnId]) -> Result<Vec<PhysicalValue>> {
        columns.iter().map(|&column| self.column(column)).collect()
    }

    /// Whether each partition is known to be in `order`.
    pub(super) fn is_sorted_by(&self, order: &LexOrdering) -> Result<bool> {
        Ok(self.operator.equivalence_properties().ordering_satisfy(order.clone())?)
    }
}
