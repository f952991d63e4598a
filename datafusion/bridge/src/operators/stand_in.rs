//! A physical plan as a leaf of a logical one.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScanBuilder, TableType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};

const NAME: &str = "planned_by_vaterite";

/// Whether an operator that gains from more partitions may have the rows dealt out to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RoundRobin {
    Allowed,
    /// The rows are too few, or their order matters.
    Forbidden,
}

/// A table whose scan is itself: an operator that has the properties of a plan, and hides it from rules.
#[derive(Clone, Debug)]
pub(crate) struct StandIn {
    plan: Arc<dyn ExecutionPlan>,
    round_robin: RoundRobin,
}

impl StandIn {
    /// A scan of `plan`, under the names of `schema`.
    pub(crate) fn scan(
        plan: Arc<dyn ExecutionPlan>,
        round_robin: RoundRobin,
        schema: &DFSchemaRef,
    ) -> Result<LogicalPlan> {
        // The builder would give all columns one qualifier, and refuse two of one name.
        let builder = TableScanBuilder::new(NAME, provider_as_source(Arc::new(Self { plan, round_robin })));
        let mut scan = builder.with_projection(Some(Vec::new())).build()?;
        scan.projection = None;
        scan.projected_schema = schema.clone();
        Ok(LogicalPlan::TableScan(scan))
    }

    pub(crate) fn allows_round_robin(operator: &Arc<dyn ExecutionPlan>) -> bool {
        operator.downcast_ref::<Self>().is_some_and(|stand_in| stand_in.round_robin == RoundRobin::Allowed)
    }

    /// `plan`, with what each stand-in hides in its place.
    pub(crate) fn replace_all(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |operator: Arc<dyn ExecutionPlan>| match operator.downcast_ref::<Self>() {
            Some(stand_in) => Ok(Transformed::yes(stand_in.plan.clone())),
            None => Ok(Transformed::no(operator)),
        };
        plan.transform_up(replace).data()
    }
}

#[async_trait]
impl TableProvider for StandIn {
    fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if projection.is_some_and(|kept| !kept.iter().copied().eq(0..self.plan.schema().fields().len())) {
            return plan_err!("`{NAME}` can only be read with all its columns");
        }
        Ok(Arc::new(self.clone()))
    }
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAME)
    }
}

impl ExecutionPlan for StandIn {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// An operator that does not list its input as a child keeps the stand-in.
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.plan.execute(partition, context)
    }
}
