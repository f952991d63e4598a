//! A job that has run: its rows, and the scheduler's record of it.

use std::fmt;
use std::time::Duration;

use ballista_core::serde::protobuf::{JobStageMetrics, OperatorWithMetrics, operator_metric::Metric};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use vaterite_datafusion::Explanation;

/// What the scheduler calls a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobId(pub(crate) String);

/// A query that the cluster has run.
#[derive(Debug)]
#[non_exhaustive]
pub struct FinishedJob {
    /// For [`Cluster::stages`](crate::Cluster::stages).
    pub id: JobId,
    /// The columns.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
    /// The plan that Vaterite chose.
    pub explanation: Explanation,
    /// The time from SQL text to the plan that was sent.
    pub planning: Duration,
    /// The time from there to the last row, with the scheduler's planning.
    pub execution: Duration,
}

/// A part of a job between shuffles, as the executors ran it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobStage {
    /// What the shuffle readers of later stages call it.
    pub number: u32,
    /// The partitions that it ran with.
    pub partitions: u32,
    /// Its plan, with each operator ahead of its inputs.
    pub operators: Vec<Operator>,
}

/// A physical operator of a [`JobStage`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operator {
    /// How far it is below the root of its stage.
    pub depth: usize,
    /// DataFusion's or Ballista's name for it, such as `HashJoinExec`.
    pub name: String,
    /// That name and its arguments, as text for people.
    pub detail: String,
    /// The rows that it yielded, if it counts them.
    pub rows: Option<u64>,
}

impl FinishedJob {
    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

impl JobStage {
    pub(crate) fn recorded(stage: JobStageMetrics) -> Self {
        let operators = stage.operators.into_iter().map(Operator::recorded).collect();
        Self { number: stage.stage_id, partitions: stage.partitions, operators }
    }
}

impl Operator {
    fn recorded(operator: OperatorWithMetrics) -> Self {
        let counts = operator.metrics.iter().filter_map(|it| match it.metric {
            Some(Metric::OutputRows(rows)) => Some(rows),
            _ => None,
        });
        let rows = counts.reduce(u64::saturating_add);
        let detail = operator.operator_desc.trim_end().to_owned();
        Self { depth: operator.depth as usize, name: operator.operator_type, detail, rows }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A heading, and a line for each operator with its rows.
impl fmt::Display for JobStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stage {}, partitions: {}", self.number, self.partitions)?;
        self.operators.iter().try_for_each(|operator| {
            let rows = operator.rows.map_or_else(String::new, |rows| rows.to_string());
            write!(f, "\n{rows:>13}  {}{}", "  ".repeat(operator.depth), operator.detail)
        })
    }
}
