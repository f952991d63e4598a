//! A wrapper that measures an operator, and otherwise passes for it. So a measured plan is the plan that runs.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, InvariantLevel, replace_children_if_necessary};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements,
    PlanProperties, SortOrderPushdownResult, StatisticsArgs,
};
use futures::{Stream, StreamExt};
use vaterite_algebra::with_stack;

use super::rows::RowCounter;
use super::usage::{Meter, OperatorMeter};
use crate::Operator;

#[derive(Debug)]
pub(super) struct MeteredExec {
    inner: Operator,
    node: Arc<Meter>,
    /// Made when it first runs.
    own: OnceLock<Arc<OperatorMeter>>,
    /// One for each node whose result this operator yields.
    counters: Vec<Arc<RowCounter>>,
}

/// Notes that each partition of `operator` now ends after so many rows, if it is measured.
pub(crate) fn note_limit(operator: &Operator, rows: usize) {
    MeteredExec::of(operator).iter().flat_map(|it| &it.counters).for_each(|counter| counter.set_limit(rows));
}

impl MeteredExec {
    /// The usual downcast would see through it.
    fn of(operator: &Operator) -> Option<&Self> {
        (&**operator as &dyn Any).downcast_ref()
    }

    /// `operator`, with each operator wrapped down to those that are wrapped already.
    pub(super) fn cover(operator: Operator, node: &Arc<Meter>) -> Result<Operator> {
        if Self::of(&operator).is_some() {
            return Ok(operator);
        }
        let children = operator.children().into_iter().map(|child| with_stack(|| Self::cover(child.clone(), node)));
        let children = children.collect::<Result<_>>()?;
        let inner = replace_children_if_necessary(operator, children)?;
        Ok(Arc::new(Self { inner, node: node.clone(), own: OnceLock::new(), counters: Vec::new() }))
    }

    /// A [covered](Self::cover) operator, with one more counter.
    pub(super) fn counted(operator: Operator, counter: Arc<RowCounter>) -> Operator {
        let Some(metered) = Self::of(&operator) else { return operator };
        let mut counted = metered.around(metered.inner.clone());
        counted.counters.push(counter);
        Arc::new(counted)
    }

    fn around(&self, inner: Operator) -> Self {
        Self { inner, node: self.node.clone(), own: OnceLock::new(), counters: self.counters.clone() }
    }

    fn rewrap(&self, inner: Operator) -> Operator {
        Arc::new(self.around(inner))
    }
}

impl DisplayAs for MeteredExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for MeteredExec {
    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let meter = self.own.get_or_init(|| self.node.add_operator()).clone();
        let task = self.node.charged(&task);
        let input = meter.timed(|| with_stack(|| self.inner.execute(partition, task)))?;
        let stream = MeteredStream {
            input: input.fuse(),
            operator: self.inner.clone(),
            meter,
            counters: self.counters.clone(),
            unstarted: Some(partition),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.inner)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn check_invariants(&self, level: InvariantLevel) -> Result<()> {
        self.inner.check_invariants(level)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.inner.dynamic_expressions_produced()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.inner.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.inner.required_input_ordering()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.inner.maintains_input_order()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.inner.benefits_from_input_partitioning()
    }

    fn children(&self) -> Vec<&Operator> {
        self.inner.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Operator>) -> Result<Operator> {
        Ok(self.rewrap(replace_children_if_necessary(self.inner.clone(), children)?))
    }

    fn reset_state(self: Arc<Self>) -> Result<Operator> {
        Ok(self.rewrap(self.inner.clone().reset_state()?))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.inner.metrics()
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        self.inner.statistics_from_inputs(inputs, args)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.inner.child_stats_requests(partition)
    }

    fn supports_limit_pushdown(&self) -> bool {
        self.inner.supports_limit_pushdown()
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Operator> {
        self.inner.with_fetch(limit).map(|inner| self.rewrap(inner))
    }

    fn fetch(&self) -> Option<usize> {
        self.inner.fetch()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.inner.cardinality_effect()
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Operator> {
        self.inner.with_new_state(state).map(|inner| self.rewrap(inner))
    }

    fn try_pushdown_sort(&self, order: &[PhysicalSortExpr]) -> Result<SortOrderPushdownResult<Operator>> {
        Ok(self.inner.try_pushdown_sort(order)?.map(|inner| self.rewrap(inner)))
    }
}

struct MeteredStream {
    input: futures::stream::Fuse<SendableRecordBatchStream>,
    operator: Operator,
    meter: Arc<OperatorMeter>,
    counters: Vec<Arc<RowCounter>>,
    /// Its partition, until the first poll. Operators open streams that they never read.
    unstarted: Option<usize>,
}

impl Stream for MeteredStream {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { input, operator, meter, counters, unstarted } = self.get_mut();
        if input.is_done() {
            return Poll::Ready(None);
        }
        if let Some(partition) = unstarted.take() {
            let partitions = operator.output_partitioning().partition_count();
            counters.iter().for_each(|counter| counter.start(partition, partitions));
            meter.set_metrics(operator.metrics());
        }
        let next = ready!(meter.timed(|| with_stack(|| input.poll_next_unpin(context))));
        match &next {
            Some(Ok(batch)) => counters.iter().for_each(|counter| counter.add(batch.num_rows())),
            Some(Err(_)) => {}
            None => counters.iter().for_each(|counter| counter.finish()),
        }
        Poll::Ready(next)
    }
}

/// Some operators register metrics only as they run.
impl Drop for MeteredStream {
    fn drop(&mut self) {
        self.meter.set_metrics(self.operator.metrics());
    }
}
