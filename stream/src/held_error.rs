//! The operators that keep the error of a subquery from a job that does not need it.

use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};

use crate::changes::{Changes, Round};
use crate::exec::{Behavior, Operator, Rounds, StreamExec};
use crate::time::Time;

/// Takes an error, and gives it back if it is to be raised.
pub(crate) type Catch = Arc<dyn Fn(DataFusionError) -> Result<()> + Send + Sync>;

impl StreamExec {
    /// Passes `input` on. Its error goes to `catch`, and is the end of the input unless that gives it back.
    pub fn hold_error(
        input: Arc<Self>,
        catch: impl Fn(DataFusionError) -> Result<()> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (shape, kinds) = ((input.schema(), input.partitions()), input.kinds);
        Self::new("StreamHoldError", vec![input], shape, kinds, Behavior::HoldError(Arc::new(catch)))
    }

    /// Passes `input` on, as long as `check` accepts its column at `position`.
    pub fn raise_error(
        input: Arc<Self>,
        position: usize,
        check: impl Fn(&dyn Array) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let (schema, kinds) = (input.schema(), input.kinds);
        Self::of_operator("StreamRaiseError", vec![input], schema, kinds, move || {
            Ok(Checked { position, check: check.clone() })
        })
    }
}

struct Checked<F> {
    position: usize,
    check: F,
}

impl<F: Fn(&dyn Array) -> Result<()> + Send> Operator for Checked<F> {
    fn step(&mut self, mut inputs: Vec<Round>) -> Result<Round> {
        let round = inputs.swap_remove(0);
        if let Some(column) = round.changes.columns.get(self.position) {
            (self.check)(column)?;
        }
        Ok(round)
    }
}

/// `rounds`, with a last one in the place of an error that `catch` keeps. It has the clock of the one before.
pub(crate) fn until_error(rounds: Rounds, catch: Catch) -> Rounds {
    futures::stream::try_unfold(Some((rounds, catch, Time::START)), async |running| {
        let Some((mut rounds, catch, clock)) = running else { return Ok(None) };
        match rounds.try_next().await {
            Ok(round) => Ok(round.map(|round| {
                let clock = round.clock;
                (round, Some((rounds, catch, clock)))
            })),
            Err(error) => {
                catch(error)?;
                Ok(Some((Round { changes: Changes::default(), watermark: Time::END, clock }, None)))
            }
        }
    })
    .boxed()
}
