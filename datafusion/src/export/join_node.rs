//! A join whose algorithm and build side are decided, and its physical operator.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, DFSchemaRef, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::padding::without_false_constants;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Algorithm {
    /// One hash table, which all partitions of the probe side share.
    CollectedHash,
    /// Both inputs are partitioned by their keys, with a hash table for each partition.
    PartitionedHash,
    /// `NOT IN`, which has to know of a NULL anywhere on the probe side, and so is always collected.
    NullAwareHash,
    NestedLoop,
    Merge,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct JoinNode {
    pub(super) algorithm: Algorithm,
    pub(super) join_type: JoinType,
    /// Pairs of a key of the build side and one of the probe side.
    pub(super) on: Vec<(Expr, Expr)>,
    pub(super) filter: Option<Expr>,
    pub(super) null_equality: NullEquality,
    /// The build side, then the probe side.
    pub(super) inputs: [Arc<LogicalPlan>; 2],
    pub(super) schema: DFSchemaRef,
}

impl PartialOrd for JoinNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for JoinNode {
    fn name(&self) -> &str {
        "VateriteJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().map(|input| &**input).collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.on.iter().flat_map(|(build, probe)| [build, probe]).chain(&self.filter).cloned().collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} Join:", self.algorithm, self.join_type)?;
        self.on.iter().try_for_each(|(build, probe)| write!(f, " {build} = {probe}"))?;
        self.filter.iter().try_for_each(|filter| write!(f, " Filter: {filter}"))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let inputs: [LogicalPlan; 2] =
            inputs.try_into().map_err(|_| internal_datafusion_err!("a join has two inputs"))?;
        let mut exprs = exprs.into_iter();
        let on = self.on.iter().map_while(|_| exprs.next().zip(exprs.next())).collect();
        Ok(Self { on, filter: exprs.next(), inputs: inputs.map(Arc::new), schema: self.schema.clone(), ..*self })
    }
}

/// Builds the physical operators of exported joins.
pub(crate) struct JoinPlanner;

#[async_trait]
impl ExtensionPlanner for JoinPlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(join), [build, probe]) = (node.as_any().downcast_ref::<JoinNode>(), inputs) else {
            return Ok(None);
        };
        let lower = |expr: &Expr, schema: &DFSchema| planner.create_physical_expr(expr, schema, session, context);
        let filter = join.filter.as_ref().map(|it| join_filter(it, &build.schema(), &probe.schema(), lower));
        let (build, probe, filter, kind) = (build.clone(), probe.clone(), filter.transpose()?, &join.join_type);
        let [build_schema, probe_schema] = join.inputs.each_ref().map(|input| input.schema());
        let on = join.on.iter().map(|(build, probe)| Ok((lower(build, build_schema)?, lower(probe, probe_schema)?)));
        let on: Vec<_> = on.collect::<Result<_>>()?;
        let nulls = join.null_equality;
        let exec: Arc<dyn ExecutionPlan> = match join.algorithm {
            Algorithm::Merge => {
                let order = vec![SortOptions { descending: false, nulls_first: false }; on.len()];
                Arc::new(SortMergeJoinExec::try_new(build, probe, on, filter, *kind, order, nulls)?)
            }
            Algorithm::NestedLoop if filter.is_none() && *kind == JoinType::Inner => {
                Arc::new(CrossJoinExec::new(build, probe))
            }
            Algorithm::NestedLoop => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, kind, None)?),
            hash => {
                let mode = if hash == Algorithm::PartitionedHash {
                    PartitionMode::Partitioned
                } else {
                    PartitionMode::CollectLeft
                };
                let null_aware = hash == Algorithm::NullAwareHash;
                Arc::new(HashJoinExec::try_new(build, probe, on, filter, kind, None, mode, nulls, null_aware)?)
            }
        };
        without_false_constants(exec, *kind).map(Some)
    }
}

/// A join evaluates its filter on a batch of just the columns that the filter reads.
fn join_filter(
    filter: &Expr,
    build: &Schema,
    probe: &Schema,
    lower: impl Fn(&Expr, &DFSchema) -> Result<Arc<dyn PhysicalExpr>>,
) -> Result<JoinFilter> {
    let read: hashbrown::HashSet<&str> = filter.column_refs().into_iter().map(|column| column.name()).collect();
    let mut fields = Vec::with_capacity(read.len());
    let [build, probe] = [build, probe].map(|side| {
        let used = side.fields().iter().enumerate().filter(|(_, field)| read.contains(field.name().as_str()));
        used.inspect(|(_, field)| fields.push(Arc::clone(field))).map(|(position, _)| position).collect()
    });
    let schema = DFSchema::from_unqualified_fields(fields.into(), Default::default())?;
    Ok(JoinFilter::new(lower(filter, &schema)?, JoinFilter::build_column_indices(build, probe), schema.inner().clone()))
}
