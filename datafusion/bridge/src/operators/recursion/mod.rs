//! Recursive queries. DataFusion's operator for them lets a round read the last one only once.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | the loop |
//! | `quota` | which bindings have had enough rows |
//! | `source` | what a round reads: the last round, or a block that has several readers |

mod quota;
mod source;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use vaterite_algebra::Quantifier;

use self::quota::Counts;
pub(crate) use self::quota::Quota;
use self::source::in_one_partition;
pub(crate) use self::source::{Replay, WorkTable};
use super::Operator;

/// Yields the rows of `start`, and then those of `step` on the rows of the round before, until a round has none.
#[derive(Clone, Debug)]
pub(crate) struct RecursiveQueryExec {
    work_table: Arc<WorkTable>,
    start: Operator,
    step: Operator,
    quantifier: Quantifier,
    quota: Option<Quota>,
    properties: Arc<PlanProperties>,
}

impl RecursiveQueryExec {
    /// Both terms have one partition, and the types of `work_table`.
    pub(crate) fn new(
        work_table: Arc<WorkTable>,
        [start, step]: [Operator; 2],
        quantifier: Quantifier,
        quota: Option<Quota>,
    ) -> Self {
        Self { properties: in_one_partition(work_table.schema()), work_table, start, step, quantifier, quota }
    }
}

impl DisplayAs for RecursiveQueryExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_distinct = self.quantifier == Quantifier::Distinct;
        write!(f, "{}: name={}, is_distinct={is_distinct}", self.name(), self.work_table.name())
    }
}

impl ExecutionPlan for RecursiveQueryExec {
    fn name(&self) -> &str {
        "RecursiveQueryExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Operator> {
        vec![&self.start, &self.step]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; 2])
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; 2]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, terms: Vec<Operator>) -> Result<Operator> {
        let [start, step] =
            terms.try_into().map_err(|_| internal_datafusion_err!("a recursive query has two terms"))?;
        Ok(Arc::new(Self { start, step, ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let is_distinct = self.quantifier == Quantifier::Distinct;
        let reservation = MemoryConsumer::new("RecursiveQuery").register(task.memory_pool());
        let rounds = Rounds {
            query: self.clone(),
            term: self.start.execute(partition, task.clone())?,
            produced: Vec::new(),
            seen: is_distinct.then(|| new_group_values(schema.clone(), &GroupOrdering::None)).transpose()?,
            counts: self.quota.clone().map(|quota| Counts::new(quota, &schema, reservation.new_empty())).transpose()?,
            seen_bytes: reservation.new_empty(),
            last_bytes: reservation.new_empty(),
            produced_bytes: reservation,
            task,
        };
        let next = async |mut rounds: Rounds| Ok(rounds.next().await?.map(|batch| (batch, rounds)));
        let batches = futures::stream::try_unfold(rounds, next).fuse();
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(schema, batches))))
    }
}

struct Rounds {
    query: RecursiveQueryExec,
    task: Arc<TaskContext>,
    /// The rows of this round that are still to come.
    term: SendableRecordBatchStream,
    produced: Vec<RecordBatch>,
    /// For `UNION`, the rows of all rounds.
    seen: Option<Box<dyn GroupValues>>,
    counts: Option<Counts>,
    produced_bytes: MemoryReservation,
    last_bytes: MemoryReservation,
    seen_bytes: MemoryReservation,
}

impl Rounds {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.term.try_next().await? {
                let batch = self.new_rows(with_schema(&batch, self.query.schema())?)?;
                if batch.num_rows() > 0 {
                    self.produced_bytes.try_grow(batch.get_array_memory_size())?;
                    self.produced.push(batch.clone());
                    return Ok(Some(batch));
                }
                continue;
            }
            if let Some(counts) = &mut self.counts {
                self.produced = counts.rows_still_needed(&self.produced)?;
            }
            let is_last = self.produced.is_empty();
            self.query.work_table.begin_round(std::mem::take(&mut self.produced));
            self.last_bytes = self.produced_bytes.take();
            if is_last {
                return Ok(None);
            }
            self.term = reset_plan_states(self.query.step.clone())?.execute(0, self.task.clone())?;
        }
    }

    fn new_rows(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(seen) = &mut self.seen else { return Ok(batch) };
        let known = seen.len();
        let mut groups = Vec::new();
        seen.intern(batch.columns(), &mut groups)?;
        self.seen_bytes.try_resize(seen.size())?;
        let mut is_unseen = vec![true; seen.len() - known];
        let is_new =
            |group: usize| Some(group.checked_sub(known).is_some_and(|new| std::mem::take(&mut is_unseen[new])));
        Ok(filter_record_batch(&batch, &groups.into_iter().map(is_new).collect::<BooleanArray>())?)
    }
}

/// The terms may differ in which columns they declare `NOT NULL`.
fn with_schema(batch: &RecordBatch, schema: SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema, batch.columns().to_vec(), &options)?)
}
