//! A nested-loop join that is denied memory runs its loaded side a second time, to spill it. Few operators can run
//! twice: a scan goes on with the files that are left. From then on, each partition also decides alone which loaded
//! rows have no match.

use std::sync::Arc;

use datafusion::common::{JoinType, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};

use crate::Operator;
use crate::operators::relay::{Relay, RunState};
use crate::operators::spool::two_readers;

/// Runs its input once, and can be run twice.
#[derive(Clone, Debug, Default)]
struct Replay(RunState<Vec<Operator>>);

/// `loaded`, which is one partition, in a form that yields the same rows a second time.
pub(crate) fn replayable(loaded: Operator) -> Operator {
    Replay::default().over(loaded)
}

/// Whether the result depends on which loaded rows have a match in any partition.
pub(crate) fn needs_one_partition(kind: JoinType) -> bool {
    matches!(kind, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark | JoinType::Full)
}

impl Relay for Replay {
    const NAME: &'static str = "ReplayExec";

    fn execute(&self, input: &Operator, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let reader = self.0.with(|| Ok(two_readers(input.clone()).into()), Vec::pop)?;
        reader.as_ref().unwrap_or(input).execute(partition, task)
    }
}
