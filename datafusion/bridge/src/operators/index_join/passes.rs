//! One partition of a join whose sorted side does not fit. It reads its probing rows once for each part of that.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream as Batches, TaskContext};
use futures::{Stream, TryStreamExt, stream};

use super::Definition;
use super::load::{Fill, Part};
use super::probe::Probe;
use crate::operators::spill::Spilled;

struct Passes {
    join: Arc<Definition>,
    task: Arc<TaskContext>,
    /// The parts that are still to come.
    parts: Batches,
    probing: Spilled,
    /// The part of this pass, and the probing batches that it has yet to meet.
    pass: Option<(Arc<Part>, Batches)>,
    probe: Option<Probe>,
    /// For each probing batch that is not in `probe`, in the order in which they come again: the rows with a partner.
    matches: VecDeque<BooleanBuffer>,
    is_first: bool,
}

pub(super) async fn joined(
    join: Arc<Definition>,
    loaded: &Spilled,
    probing: Batches,
    task: Arc<TaskContext>,
) -> Result<impl Stream<Item = Result<RecordBatch>> + Send + use<>> {
    let probing = Spilled::write(probing, &task).await?;
    let parts = loaded.read();
    let passes =
        Passes { join, task, parts, probing, pass: None, probe: None, matches: VecDeque::new(), is_first: true };
    Ok(stream::try_unfold(passes, |mut passes| async move { Ok(passes.next().await?.map(|batch| (batch, passes))) }))
}

impl Passes {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(step) = self.probe.as_mut().and_then(Probe::next) {
                return step.map(Some);
            }
            self.matches.extend(self.probe.take().map(|done| BooleanBuffer::from(done.is_matched)));
            let Some((part, probing)) = &mut self.pass else {
                let part = Fill::from(&mut self.parts, &self.join, &self.task).await?.indexed(&self.join)?;
                self.pass = Some((part, self.probing.read()));
                continue;
            };
            match probing.try_next().await? {
                Some(batch) => {
                    let batch_size = self.task.session_config().batch_size();
                    let mut probe = Probe::new(self.join.clone(), part.clone(), batch, batch_size)?;
                    if let Some(earlier) = self.matches.pop_front_if(|_| !self.is_first) {
                        probe.is_matched = earlier.iter().collect();
                    }
                    self.probe = Some(probe);
                }
                None if part.is_last => return Ok(None),
                None => {
                    self.pass = None;
                    self.is_first = false;
                }
            }
        }
    }
}
