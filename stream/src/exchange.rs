//! Moves rounds between partitions, and to several readers.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::changes::{Changes, Round};
use crate::exec::{Behavior, Rounds, StreamExec};
use crate::keys::comparable;
use crate::time::Time;

/// How many rounds a sender may be ahead of its reader.
const LEAD: usize = 8;

/// Where an exchange sends each change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Routing {
    /// To the one partition.
    Single,
    /// To the partition that the hash of the columns at these positions picks.
    Hash(Vec<usize>),
    /// To every partition.
    Broadcast,
}

impl StreamExec {
    /// Spreads the changes of `input` over so many partitions.
    pub fn exchange(
        input: Arc<Self>,
        routing: Routing,
        partitions: usize,
        kinds: vaterite_algebra::ChangeKinds,
    ) -> Arc<Self> {
        let shape = (input.schema(), if matches!(routing, Routing::Single) { 1 } else { partitions.max(1) });
        Self::new("StreamExchange", vec![input], shape, kinds, Behavior::Exchange(routing))
    }
}

/// The sending ends of some queues, which all get each round.
pub(crate) struct Outlets(Vec<Sender<Result<Round>>>);

pub(crate) type Inlet = Receiver<Result<Round>>;

impl Outlets {
    pub(crate) fn new(count: usize) -> (Self, Vec<Inlet>) {
        let (senders, receivers) = (0..count).map(|_| channel(LEAD)).unzip();
        (Self(senders), receivers)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Sends a round with one of `parts` to each from the `first` on, and says whether any of those still listens.
    pub(crate) async fn send(&self, first: usize, parts: Vec<Changes>, watermark: Time, clock: Time) -> bool {
        let mut is_heard = false;
        for (outlet, changes) in self.0[first..].iter().zip(parts) {
            is_heard |= outlet.send(Ok(Round { changes, watermark, clock })).await.is_ok();
        }
        is_heard
    }

    /// Runs `produce` in a task, and tells every reader if it fails. A closed queue alone would pass for the end.
    pub(crate) fn spawn<F: Future<Output = Result<()>> + Send + 'static>(
        self,
        produce: impl FnOnce(Arc<Self>) -> F,
    ) -> SpawnedTask<()> {
        let outlets = Arc::new(self);
        let work = AssertUnwindSafe(produce(outlets.clone())).catch_unwind();
        SpawnedTask::spawn(async move {
            let Err(error) = work.await.unwrap_or_else(|panic| Err(of_panic("a stream operator", &*panic))) else {
                return;
            };
            let error = Arc::new(error);
            futures::future::join_all(outlets.0.iter().map(|it| it.send(Err(DataFusionError::Shared(error.clone())))))
                .await;
        })
    }
}

/// What the readers of a task are told when `who` has panicked.
pub fn of_panic(who: &str, payload: &(dyn std::any::Any + Send)) -> DataFusionError {
    let cause = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(|it| &**it));
    DataFusionError::Internal(format!("{who} panicked: {}", cause.unwrap_or("no cause was given")))
}

/// The rounds that arrive at `inlet`. The sender is aborted once all its readers are dropped.
pub(crate) fn received(mut inlet: Inlet, sender: Arc<SpawnedTask<()>>) -> Rounds {
    futures::stream::poll_fn(move |context| {
        let _held = &sender;
        inlet.poll_recv(context)
    })
    .boxed()
}

/// Runs `rounds` in a task of its own, and gives each of so many readers its part of each.
fn distribute(mut rounds: Rounds, routing: Routing, readers: usize) -> Vec<Rounds> {
    let (outlets, inlets) = Outlets::new(readers);
    let task = Arc::new(outlets.spawn(async move |outlets| {
        while let Some(Round { changes, watermark, clock }) = rounds.try_next().await? {
            let parts = match &routing {
                Routing::Hash(keys) if !changes.is_empty() => split(&changes, keys, outlets.len())?,
                _ => vec![changes; outlets.len()],
            };
            if !outlets.send(0, parts, watermark, clock).await {
                break;
            }
        }
        Ok(())
    }));
    inlets.into_iter().map(|inlet| received(inlet, task.clone())).collect()
}

fn split(changes: &Changes, keys: &[usize], partitions: usize) -> Result<Vec<Changes>> {
    let mut hashes = vec![0; changes.len()];
    let columns = keys.iter().map(|&key| comparable(&changes.columns[key])).collect::<Result<Vec<_>>>()?;
    create_hashes(&columns, &QualityRandomState::with_seed(0), &mut hashes)?;
    let mut positions: Vec<Vec<u32>> =
        (0..partitions).map(|_| Vec::with_capacity(2 * changes.len() / partitions)).collect();
    for (position, hash) in (0..).zip(hashes) {
        positions[((u128::from(hash) * partitions as u128) >> 64) as usize].push(position);
    }
    positions.into_iter().map(|positions| changes.selected(positions)).collect()
}

/// For each of `readers`, what each of `senders` has for it.
fn connect(senders: Vec<Rounds>, routing: &Routing, readers: usize) -> Vec<Vec<Rounds>> {
    let mut connected: Vec<Vec<Rounds>> = (0..readers).map(|_| Vec::new()).collect();
    for sender in senders {
        connected.iter_mut().zip(distribute(sender, routing.clone(), readers)).for_each(|(all, own)| all.push(own));
    }
    connected
}

pub(crate) fn route(senders: Vec<Rounds>, routing: &Routing, partitions: usize) -> Vec<Rounds> {
    if (senders.len(), partitions) == (1, 1) {
        return senders;
    }
    connect(senders, routing, partitions).into_iter().map(merge).collect()
}

/// A copy of `partitions` for each of `readers`.
pub(crate) fn share(partitions: Vec<Rounds>, readers: usize) -> Vec<Vec<Rounds>> {
    if readers == 1 { vec![partitions] } else { connect(partitions, &Routing::Broadcast, readers) }
}

/// Each round of all `senders` as one, in their order, with the lowest of their watermarks.
pub(crate) fn merge(senders: Vec<Rounds>) -> Rounds {
    in_step(senders).try_filter_map(async |rounds| Round::merged(rounds)).boxed()
}

/// The message of each input, round by round, until all have ended. One that has ended repeats its last watermark.
pub(crate) fn in_step(inputs: Vec<Rounds>) -> BoxStream<'static, Result<Vec<Round>>> {
    let inputs: Vec<_> = inputs.into_iter().map(|input| (input.fuse(), Time::START)).collect();
    futures::stream::try_unfold(inputs, |mut inputs| async move {
        let (mut rounds, mut now) = (Vec::with_capacity(inputs.len()), None);
        for (input, watermark) in &mut inputs {
            let round = input
                .try_next()
                .await?
                .inspect(|round| (*watermark, now) = (round.watermark, now.max(Some(round.clock))));
            rounds.push(round.map(|round| round.changes).unwrap_or_default());
        }
        let Some(clock) = now else { return Ok(None) };
        let rounds =
            rounds.into_iter().zip(&inputs).map(|(changes, &(_, watermark))| Round { changes, watermark, clock });
        Ok(Some((rounds.collect(), inputs)))
    })
    .boxed()
}
