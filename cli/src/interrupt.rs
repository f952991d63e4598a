//! A signal ends a stream over unbounded input in good order. Other work is dropped, and removes its temporary files.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use vaterite_datafusion::TableEnvironment;
use vaterite_planner::Cancellation;

use crate::failure::Failure;
use crate::signals::{Signal, Signals};

/// DataFusion's binding, or reading a terminal, cannot be dropped halfway. After this long the process ends all the same.
const GRACE: Duration = Duration::from_secs(2);

/// The handler of Ctrl-C, SIGTERM and SIGHUP.
#[derive(Default)]
pub struct Interrupt(Arc<Shared>);

#[derive(Default)]
struct Shared {
    environment: OnceLock<Weak<TableEnvironment>>,
    command: Scope,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_stopped_streams: bool,
    /// At a prompt, the latest statement. Ctrl-C ends that alone.
    statement: Option<Arc<Scope>>,
}

/// Work that a signal cancels.
#[derive(Default)]
struct Scope {
    planning: Cancellation,
    signal: OnceLock<Signal>,
    cancelled: Notify,
}

impl Interrupt {
    /// Makes the first signal stop the streams of `environment`, if it has any then.
    pub fn watch(&self, environment: &Arc<TableEnvironment>) {
        self.0.environment.get_or_init(|| Arc::downgrade(environment));
    }

    /// The token that a signal sets to cancel planning.
    pub fn cancellation(&self) -> Cancellation {
        self.0.command.planning.clone()
    }

    /// Whether a signal has stopped streams, after which no further statement may start.
    pub fn has_stopped_streams(&self) -> bool {
        self.0.state().has_stopped_streams
    }

    /// Awaits `work`, unless a signal cancels it first.
    pub async fn around(&self, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let mut signals = Signals::listen().map_err(Failure::Start)?;
        let shared = self.0.clone();
        tokio::spawn(async move {
            let signal = shared.wait_for_cancellation(&mut signals).await;
            shared.command.cancel(signal);
            tokio::time::sleep(GRACE).await;
            std::process::exit(signal.exit_code().into());
        });
        self.0.command.around(work).await
    }

    /// Awaits a statement at a prompt, which plans under the token that it is given. Ctrl-C then ends no more than that.
    pub async fn around_statement(
        &self,
        work: impl AsyncFnOnce(Cancellation) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let scope = Arc::new(Scope::default());
        self.0.state().statement = Some(scope.clone());
        scope.around(work(scope.planning.clone())).await
    }
}

impl Scope {
    fn cancel(&self, signal: Signal) {
        self.signal.get_or_init(|| signal);
        self.planning.cancel();
        self.cancelled.notify_one();
    }

    async fn around(&self, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let interrupted = || self.signal.get().copied().map(Failure::Interrupted);
        tokio::select! {
            outcome = work => outcome.map_err(|failure| interrupted().unwrap_or(failure)),
            () = self.cancelled.notified() => interrupted().map_or(Ok(()), Err),
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the first signal that is for the whole command, or the second if the first has stopped streams.
    async fn wait_for_cancellation(&self, signals: &mut Signals) -> Signal {
        let stop_streams = || self.environment.get().and_then(Weak::upgrade).is_some_and(|it| it.stop_streams());
        let mut stopped_statement = Weak::new();
        loop {
            let signal = signals.next().await;
            // The lock is held throughout, or the next statement could start before the flag is set.
            let mut state = self.state();
            match state.statement.clone() {
                Some(statement) if signal == Signal::Interrupt => {
                    let earlier = std::mem::replace(&mut stopped_statement, Arc::downgrade(&statement));
                    if earlier.ptr_eq(&stopped_statement) || !stop_streams() {
                        statement.cancel(signal);
                    }
                }
                _ if !state.has_stopped_streams && stop_streams() => state.has_stopped_streams = true,
                statement => {
                    statement.inspect(|statement| statement.cancel(signal));
                    return signal;
                }
            }
        }
    }
}
