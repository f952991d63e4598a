//! Operators that count the rows that pass them.
//!
//! DataFusion's physical rules push no filter, limit or statistic through an operator that they do not know. So the
//! node below a counter yields its whole result, unless its reader stops early.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::StreamExt;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use vaterite_algebra::{Exchange, Hint, Node, NodeId, Project, Sort, Window};

use crate::ActualRows;
use crate::relay::Relay;

/// Whether `node` has a row for each of its input's. It then needs no counter, and a top-N stays one operator.
pub(crate) fn keeps_every_row(node: &Node) -> bool {
    node.operator::<Project>().is_some()
        || node.operator::<Sort>().is_some()
        || node.operator::<Window>().is_some()
        || node.operator::<Exchange>().is_some()
        || node.operator::<Hint>().is_some()
        || node.operator::<vaterite_algebra::Sink>().is_some()
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CounterNode {
    id: NodeId,
    input: Arc<LogicalPlan>,
}

impl CounterNode {
    pub(super) fn over(input: Arc<LogicalPlan>, id: NodeId) -> Arc<LogicalPlan> {
        Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(Self { id, input }) }))
    }
}

impl PartialOrd for CounterNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for CounterNode {
    fn name(&self) -> &str {
        "VateriteCounter"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Counter of node {}", self.id.get())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a counter has an input"))?;
        Ok(Self { id: self.id, input: Arc::new(input) })
    }
}

/// What one counter has seen, over all its partitions.
#[derive(Debug, Default)]
struct Tally {
    rows: u64,
    partitions: usize,
    started: HashSet<usize>,
    finished: usize,
    is_repeated: bool,
}

impl Tally {
    fn actual(&self) -> ActualRows {
        match self {
            Self { is_repeated: true, .. } => ActualRows::Repeated(self.rows),
            _ if self.started.is_empty() => ActualRows::NotRun,
            _ if self.finished == self.partitions => ActualRows::Complete(self.rows),
            _ => ActualRows::AtLeast(self.rows),
        }
    }
}

/// Builds the counters of one plan, and reads them after it has run.
#[derive(Debug, Default)]
pub(crate) struct Tallies {
    /// A node with several readers runs once for each.
    by_node: Mutex<HashMap<u32, Vec<Arc<Mutex<Tally>>>>>,
}

impl Tallies {
    fn count(&self, id: u32, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let tally = Arc::new(Mutex::new(Tally::default()));
        self.by_node.lock().entry(id).or_default().push(tally.clone());
        Counter(tally).over(input)
    }

    /// Counts at every operator of finished plans. They are numbered from 0, each after its inputs.
    pub(crate) fn count_all(&self, roots: Vec<Arc<dyn ExecutionPlan>>) -> Result<Vec<Arc<dyn ExecutionPlan>>> {
        let mut next_id = 0;
        let mut count = |operator| {
            next_id += 1;
            Ok(Transformed::yes(self.count(next_id - 1, operator)))
        };
        roots.into_iter().map(|root| Ok(root.transform_up(&mut count)?.data)).collect()
    }

    /// The most telling of the node's runs.
    pub(crate) fn actual(&self, id: u32) -> ActualRows {
        let by_node = self.by_node.lock();
        let runs = by_node.get(&id).into_iter().flatten().map(|tally| tally.lock().actual());
        let rank = |actual: &ActualRows| match *actual {
            ActualRows::NotRun => (0, 0),
            ActualRows::AtLeast(rows) => (1, rows),
            ActualRows::Repeated(rows) => (2, rows),
            ActualRows::Complete(rows) => (3, rows),
        };
        runs.max_by_key(rank).unwrap_or(ActualRows::NotRun)
    }
}

#[async_trait]
impl ExtensionPlanner for Tallies {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(counter), [input]) = (node.as_any().downcast_ref::<CounterNode>(), inputs) else { return Ok(None) };
        Ok(Some(self.count(counter.id.get(), input.clone())))
    }
}

#[derive(Clone, Debug)]
struct Counter(Arc<Mutex<Tally>>);

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Relay for Counter {
    const NAME: &'static str = "CounterExec";

    fn execute(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (schema, partitions) = (input.schema(), input.properties().partitioning.partition_count());
        let (mut input, tally) = (input.execute(partition, task)?.fuse(), self.0.clone());
        // Operators open streams that they never read, so a run starts with the first poll.
        let mut is_started = false;
        let counted = futures::stream::poll_fn(move |context| {
            if input.is_done() {
                return Poll::Ready(None);
            }
            if !std::mem::replace(&mut is_started, true) {
                let mut tally = tally.lock();
                tally.partitions = partitions;
                tally.is_repeated |= !tally.started.insert(partition);
            }
            let next = ready!(input.poll_next_unpin(context));
            match &next {
                Some(Ok(batch)) => tally.lock().rows += batch.num_rows() as u64,
                Some(Err(_)) => {}
                None => tally.lock().finished += 1,
            }
            Poll::Ready(next)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, counted)))
    }
}
