//! Moving rows between partitions.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{Distribution as Requirement, Partitioning};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use vaterite_algebra::{Distribution, NodeId};

use super::Builder;
use super::request::Request;
use super::subplan::{PhysicalValue, Subplan};
use crate::guards::false_orders::known_only_by;
use crate::{Error, Result};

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

impl Subplan {
    fn repartitioned(self, exchange: RepartitionExec) -> Self {
        Self { operator: Arc::new(exchange), is_ordered: false, ..self }
    }

    fn dealt_out(self, partitions: usize) -> Result<Self> {
        let exchange = RepartitionExec::try_new(self.operator.clone(), Partitioning::RoundRobinBatch(partitions))?;
        Ok(self.repartitioned(exchange))
    }

    /// In one partition.
    pub(super) fn gathered(self) -> Result<Self> {
        if self.partitions() <= 1 {
            return Ok(self);
        }
        // Coalescing starts its input as soon as the query starts, and repartitioning only once it is read.
        if !self.row_filters.is_empty() {
            return self.dealt_out(1);
        }
        let coalesce = CoalescePartitionsExec::new(self.operator.clone());
        Ok(self.through(coalesce))
    }

    /// Whether rows that agree on `keys` are in one partition.
    pub(super) fn is_clustered_by(&self, keys: &[PhysicalValue]) -> bool {
        let required = Requirement::KeyPartitioned(keys.to_vec());
        let known = self.operator.equivalence_properties();
        self.operator.output_partitioning().satisfaction(&required, known, true).is_satisfied()
    }
}

impl Builder<'_> {
    pub(super) async fn exchange(
        &mut self,
        distribution: &Distribution,
        input: NodeId,
        request: Request,
    ) -> Result<Subplan> {
        let rows = self.node(input, request.and_columns(distribution.columns().iter().copied())).await?;
        match distribution {
            Distribution::Any => Ok(rows),
            // In one process, all readers of a broadcast share one copy.
            Distribution::Single | Distribution::Broadcast => rows.gathered(),
            _ if self.target_partitions() == 1 => rows.gathered(),
            Distribution::RoundRobin => rows.dealt_out(self.target_partitions()),
            // The few rows of a table that is read in one partition are together already.
            _ if rows.partitions() == 1 && !self.is_worth_threads(rows.estimate, Work::Heavy) => Ok(rows),
            Distribution::Hash(keys) | Distribution::Clustered(keys) => {
                let keys = self.keys(&rows, keys)?;
                self.hashed(rows, keys)
            }
            other => Err(Error::unsupported(format!("an exchange to the distribution {other:?}"))),
        }
    }

    pub(super) fn target_partitions(&self) -> usize {
        self.state.config().target_partitions()
    }

    fn is_worth_threads(&self, rows: f64, work: Work) -> bool {
        self.target_partitions() > 1 && rows > work.least_batches() * self.state.config().batch_size() as f64
    }

    /// Whether `rows` leave partitions idle that would have enough to do, and have no order to keep.
    pub(super) fn can_spread(&self, rows: &Subplan, work: Work) -> bool {
        !rows.is_ordered && rows.operator.output_ordering().is_none() && self.leaves_partitions_idle(rows, work)
    }

    fn leaves_partitions_idle(&self, rows: &Subplan, work: Work) -> bool {
        self.settings().enable_round_robin_repartition
            && rows.partitions() < self.target_partitions()
            && self.is_worth_threads(rows.estimate, work)
    }

    /// In all partitions, if they [can be](Self::can_spread). The planner takes every scan for split in this way.
    pub(super) fn spread(&self, rows: Subplan, work: Work) -> Result<Subplan> {
        if self.can_spread(&rows, work) { rows.dealt_out(self.target_partitions()) } else { Ok(rows) }
    }

    /// Likewise, for a reader that has no use for their order.
    pub(super) fn spread_in_any_order(&self, rows: Subplan, work: Work) -> Result<Subplan> {
        if self.leaves_partitions_idle(&rows, work) { rows.dealt_out(self.target_partitions()) } else { Ok(rows) }
    }

    /// In all partitions, by the hash of just these keys in this order, as the other input of a join is.
    pub(super) fn hashed(&self, rows: Subplan, keys: Vec<PhysicalValue>) -> Result<Subplan> {
        let classes = rows.operator.equivalence_properties().eq_group();
        let are_the_keys = |own: &[PhysicalValue]| {
            own.len() == keys.len() && own.iter().zip(&keys).all(|(own, key)| classes.exprs_equal(own, key))
        };
        // With this setting, a scan of Hive's folders calls its partitions hashed, though no hash has placed them.
        let is_real_hash = self.settings().preserve_file_partitions == 0 || rows.operator.is::<RepartitionExec>();
        if let Partitioning::Hash(own, count) = rows.operator.output_partitioning()
            && *count == self.target_partitions()
            && are_the_keys(own)
            && is_real_hash
            // DataFusion's final check knows fewer equalities than its classes do.
            && rows.is_clustered_by(&keys)
        {
            return Ok(rows);
        }
        let exchange = |input| RepartitionExec::try_new(input, Partitioning::Hash(keys, self.target_partitions()));
        let exchange = match rows.operator.output_ordering().filter(|_| self.settings().prefer_existing_sort) {
            Some(order) => exchange(known_only_by(order, rows.operator.clone()))?.with_preserve_order(),
            None => exchange(rows.operator.clone())?,
        };
        Ok(rows.repartitioned(exchange))
    }

    /// With the rows that agree on `keys` in one partition.
    pub(super) fn clustered(&self, rows: Subplan, keys: Vec<PhysicalValue>) -> Result<Subplan> {
        if keys.is_empty() || self.target_partitions() == 1 {
            rows.gathered()
        } else if rows.partitions() == 1 || rows.is_clustered_by(&keys) {
            Ok(rows)
        } else {
            self.hashed(rows, keys)
        }
    }
}
