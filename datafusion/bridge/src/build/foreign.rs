//! Operators that the algebra does not look into: `UNNEST`, and a user's extension nodes.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use vaterite_algebra::{ColumnId, NodeId, Opaque};

use super::Builder;
use super::enforce::{self, EnforceRequirements};
use super::exchange::Work;
use super::request::Request;
use super::subplan::Subplan;
use crate::operators::stand_in::{RoundRobin, StandIn};
use crate::{Error, Operator, Result};

/// The session's query planner, or else DataFusion's.
///
/// It takes only whole logical plans. So it is given one node at a time, over scans that stand for inputs which are
/// built already.
pub(crate) struct ForeignPlanner<'a> {
    planner: Option<&'a Arc<dyn QueryPlanner + Send + Sync>>,
    session: &'a SessionState,
    /// The session, with one physical rule of ours in the place of all others. Most statements never need it.
    enforcing: OnceLock<SessionState>,
}

impl<'a> ForeignPlanner<'a> {
    pub(crate) fn new(planner: Option<&'a Arc<dyn QueryPlanner + Send + Sync>>, session: &'a SessionState) -> Self {
        Self { planner, session, enforcing: OnceLock::new() }
    }

    pub(super) fn is_the_users(&self) -> bool {
        self.planner.is_some()
    }

    pub(super) async fn plan(&self, over_stand_ins: &LogicalPlan) -> Result<Operator> {
        let Some(planner) = self.planner else { return self.plan_by_default(over_stand_ins).await };
        let planned = planner.create_physical_plan(over_stand_ins, self.enforcing()).await?;
        // A planner need not run the session's rules.
        Ok(StandIn::replace_all(enforce::requirements(planned, self.session.config_options())?)?)
    }

    pub(super) async fn plan_by_default(&self, over_stand_ins: &LogicalPlan) -> Result<Operator> {
        let planned = DefaultPhysicalPlanner::default().create_physical_plan(over_stand_ins, self.enforcing()).await?;
        Ok(StandIn::replace_all(planned)?)
    }

    fn enforcing(&self) -> &SessionState {
        self.enforcing.get_or_init(|| {
            SessionStateBuilder::new_from_existing(self.session.clone())
                .with_session_id(self.session.session_id().into())
                .with_physical_optimizer_rules(vec![Arc::new(EnforceRequirements)])
                .build()
        })
    }
}

impl Builder<'_> {
    pub(super) async fn opaque(&mut self, opaque: &Opaque, inputs: &[NodeId]) -> Result<Subplan> {
        let logical = (self.exporter.opaque_operator(opaque)?)
            .filter(|logical| logical.inputs().len() == inputs.len())
            .ok_or_else(|| Error::unsupported(format!("running {}, which is not DataFusion's", opaque.name)))?;
        if let (LogicalPlan::RecursiveQuery(query), &[start, step]) = (&logical, inputs) {
            return self.recursive_query(opaque, query, [start, step]).await;
        }
        let mut built = Vec::with_capacity(inputs.len());
        for ((&input, columns), expected) in inputs.iter().zip(&opaque.input_columns).zip(logical.inputs()) {
            let rows = self.node(input, Request::of(columns[..].into())).await?;
            built.push(renamed(rows, columns, expected.schema().as_arrow())?);
        }

        let mut operator = self.foreign.plan(&self.over_stand_ins(&logical, &built)?).await?;
        if built.is_empty() {
            operator = enforce::cooperative(operator, self.state.config_options())?;
        }
        let is_ordered = matches!(&built[..], [only] if only.is_ordered);
        let is_ordered = is_ordered && operator.output_partitioning().partition_count() == 1;
        Ok(Subplan { is_ordered, ..Subplan::above(operator, &opaque.columns, built) })
    }

    fn over_stand_ins(&self, logical: &LogicalPlan, inputs: &[Subplan]) -> Result<LogicalPlan> {
        let mut inputs = inputs.iter();
        let replace = |empty: LogicalPlan| {
            let Some(input) = inputs.next() else { return Ok(Transformed::no(empty)) };
            let round_robin =
                if self.can_spread(input, Work::Heavy) { RoundRobin::Allowed } else { RoundRobin::Forbidden };
            StandIn::scan(input.operator.clone(), round_robin, empty.schema()).map(Transformed::yes)
        };
        Ok(logical.clone().map_children(replace)?.data)
    }
}

/// `columns` of `rows` under the names, types and metadata of `schema`, for a reader that goes by position.
pub(super) fn renamed(rows: Subplan, columns: &[ColumnId], schema: &Schema) -> Result<Subplan> {
    let mut outputs = Vec::with_capacity(columns.len());
    for (&column, field) in columns.iter().zip(schema.fields()) {
        outputs.push((rows.column_as(column, field.data_type())?, field.name().clone()));
    }
    let projection = ProjectionExec::try_new_with_schema_metadata(outputs, rows.operator.clone(), schema)?;
    Ok(Subplan { columns: columns.to_vec(), ..rows.through(projection) })
}
