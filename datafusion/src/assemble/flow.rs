//! An operator's rows, and moving them between partitions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{Distribution, Partitioning, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::{Assembler, Operator};

pub(super) struct Flow {
    pub(super) plan: Operator,
    /// Estimated.
    pub(super) rows: f64,
    /// Whether it is one partition whose order the reader may rely on. DataFusion forgets that once a key is dropped.
    pub(super) is_ordered: bool,
    /// Whether its rows are thinned by a runtime filter, which is of no use if it runs before that is known.
    pub(super) is_thinned: bool,
}

/// How much an operator does for each row.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// About as much as moving it to another partition takes.
    Light,
    Heavy,
}

impl Work {
    pub(super) fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        let is_call = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Like(_)));
        if exprs.into_iter().any(|expr| expr.exists(is_call).unwrap_or(false)) { Self::Heavy } else { Self::Light }
    }

    /// The batches from which threads save more than starting them costs.
    fn least_batches(self) -> f64 {
        match self {
            Self::Light => 32.0,
            Self::Heavy => 2.0,
        }
    }
}

pub(super) fn in_one_partition(plan: Operator) -> Operator {
    if plan.output_partitioning().partition_count() > 1 { Arc::new(CoalescePartitionsExec::new(plan)) } else { plan }
}

impl Flow {
    pub(super) fn leaf(plan: Operator) -> Self {
        Self { plan, rows: 1.0, is_ordered: false, is_thinned: false }
    }

    /// The result of an operator that keeps no order.
    pub(super) fn above<'a>(plan: Operator, inputs: impl IntoIterator<Item = &'a Self>) -> Self {
        let start = Self { rows: 0.0, ..Self::leaf(plan) };
        inputs.into_iter().fold(start, |all, input| Self {
            rows: all.rows + input.rows,
            is_thinned: all.is_thinned || input.is_thinned,
            ..all
        })
    }

    /// The result of an operator over these rows that keeps their order.
    pub(super) fn through(self, operator: impl ExecutionPlan) -> Self {
        Self { plan: Arc::new(operator), ..self }
    }

    pub(super) fn partitions(&self) -> usize {
        self.plan.output_partitioning().partition_count()
    }

    fn repartitioned(self, partitioning: Partitioning) -> Result<Self> {
        Ok(Self::above(Arc::new(RepartitionExec::try_new(self.plan.clone(), partitioning)?), [&self]))
    }

    /// In one partition.
    pub(super) fn gathered(self) -> Result<Self> {
        // Coalescing starts its input as soon as the query starts, and repartitioning only once it is read.
        if self.is_thinned && self.partitions() > 1 {
            return self.repartitioned(Partitioning::RoundRobinBatch(1));
        }
        Ok(Self { plan: in_one_partition(self.plan), ..self })
    }

    /// Whether rows that agree on `keys` are in one partition.
    pub(super) fn is_grouped_by(&self, keys: &[Arc<dyn PhysicalExpr>]) -> bool {
        let (wanted, known) = (Distribution::KeyPartitioned(keys.to_vec()), self.plan.equivalence_properties());
        self.plan.output_partitioning().satisfaction(&wanted, known, true).is_satisfied()
    }
}

impl Assembler<'_> {
    pub(super) fn target_partitions(&self) -> usize {
        self.state.config().target_partitions()
    }

    pub(super) fn is_worth_threads(&self, rows: f64, work: Work) -> bool {
        self.target_partitions() > 1 && rows > work.least_batches() * self.state.config().batch_size() as f64
    }

    /// In all partitions, if there is enough to do and no order to keep.
    pub(super) fn spread(&self, flow: Flow, work: Work) -> Result<Flow> {
        let is_free = !flow.is_ordered && flow.plan.output_ordering().is_none();
        if is_free && flow.partitions() < self.target_partitions() && self.is_worth_threads(flow.rows, work) {
            return flow.repartitioned(Partitioning::RoundRobinBatch(self.target_partitions()));
        }
        Ok(flow)
    }

    /// In all partitions, by the hash of just these keys in this order, as the other input of a join is.
    pub(super) fn hashed(&self, flow: Flow, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Flow> {
        let classes = flow.plan.equivalence_properties().eq_group();
        let is_same = |own: &[Arc<dyn PhysicalExpr>]| {
            own.len() == keys.len() && own.iter().zip(&keys).all(|(own, key)| classes.exprs_equal(own, key))
        };
        match flow.plan.output_partitioning() {
            Partitioning::Hash(own, count) if *count == self.target_partitions() && is_same(own) => Ok(flow),
            _ => flow.repartitioned(Partitioning::Hash(keys, self.target_partitions())),
        }
    }

    /// With the rows that agree on `keys` in one partition.
    pub(super) fn grouped(&self, flow: Flow, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Flow> {
        match flow.partitions() {
            _ if keys.is_empty() || self.target_partitions() == 1 => flow.gathered(),
            2.. if flow.is_grouped_by(&keys) => Ok(flow),
            _ if flow.is_ordered => Ok(flow),
            1 if !self.is_worth_threads(flow.rows, Work::Heavy) => Ok(flow),
            _ => self.hashed(flow, keys),
        }
    }
}
