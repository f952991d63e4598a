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
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::padding::without_false_constants;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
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
pub(crate) struct JoinNode {
    pub(crate) algorithm: Algorithm,
    pub(crate) join_type: JoinType,
    /// Pairs of a key of the build side and one of the probe side.
    pub(crate) on: Vec<(Expr, Expr)>,
    pub(crate) filter: Option<Expr>,
    pub(crate) null_equality: NullEquality,
    /// The build side, then the probe side.
    pub(crate) inputs: [Arc<LogicalPlan>; 2],
    pub(crate) schema: DFSchemaRef,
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
        self.exprs().cloned().collect()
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

/// Pairs of a key of the build side and one of the probe side.
type Keys = Vec<(Arc<dyn PhysicalExpr>, Arc<dyn PhysicalExpr>)>;

/// What the operator of a join is made of.
pub(crate) struct JoinParts {
    pub(crate) inputs: [Arc<dyn ExecutionPlan>; 2],
    pub(crate) on: Keys,
    /// The positions of the only columns to output, if it [can narrow](JoinNode::can_narrow).
    pub(crate) kept: Option<Vec<usize>>,
    /// What a hash join fills in once it knows its keys.
    pub(crate) runtime_filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

/// How a merge join needs each key to be sorted.
pub(crate) const MERGE_ORDER: SortOptions = SortOptions { descending: false, nulls_first: false };

impl JoinNode {
    pub(crate) fn of(node: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = node { extension.node.as_any().downcast_ref() } else { None }
    }

    pub(crate) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.on.iter().flat_map(|(build, probe)| [build, probe]).chain(&self.filter)
    }

    fn is_cross(&self) -> bool {
        self.algorithm == Algorithm::NestedLoop && self.filter.is_none() && self.join_type == JoinType::Inner
    }

    /// Whether its operator can leave columns out.
    pub(crate) fn can_narrow(&self) -> bool {
        let is_mark = matches!(self.join_type, JoinType::LeftMark | JoinType::RightMark);
        self.algorithm != Algorithm::Merge && !self.is_cross() && !is_mark
    }

    pub(crate) fn keys(&self, lower: impl Fn(&Expr, &DFSchema) -> Result<Arc<dyn PhysicalExpr>>) -> Result<Keys> {
        let [build, probe] = self.inputs.each_ref().map(|input| input.schema());
        self.on.iter().map(|(own, other)| Ok((lower(own, build)?, lower(other, probe)?))).collect()
    }

    pub(crate) fn operator(
        &self,
        JoinParts { inputs: [build, probe], on, kept, runtime_filter }: JoinParts,
        lower: impl Fn(&Expr, &DFSchema) -> Result<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let filter =
            self.filter.as_ref().map(|it| join_filter(it, &build.schema(), &probe.schema(), lower)).transpose()?;
        let (kind, nulls) = (&self.join_type, self.null_equality);
        let exec: Arc<dyn ExecutionPlan> = match self.algorithm {
            Algorithm::Merge => {
                let order = vec![MERGE_ORDER; on.len()];
                Arc::new(SortMergeJoinExec::try_new(build, probe, on, filter, *kind, order, nulls)?)
            }
            _ if self.is_cross() => Arc::new(CrossJoinExec::new(build, probe)),
            Algorithm::NestedLoop => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, kind, kept)?),
            hash => {
                let mode = if hash == Algorithm::PartitionedHash {
                    PartitionMode::Partitioned
                } else {
                    PartitionMode::CollectLeft
                };
                let null_aware = hash == Algorithm::NullAwareHash;
                let join = HashJoinExec::try_new(build, probe, on, filter, kind, kept, mode, nulls, null_aware)?;
                Arc::new(runtime_filter.into_iter().try_fold(join, HashJoinExec::with_dynamic_filter_expr)?)
            }
        };
        without_false_constants(exec, *kind)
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
        let (inputs, on) = ([build.clone(), probe.clone()], join.keys(lower)?);
        join.operator(JoinParts { inputs, on, kept: None, runtime_filter: None }, lower).map(Some)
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
