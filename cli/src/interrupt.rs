//! Ctrl-C ends a stream over unbounded input in good order. Other work is dropped, and removes its temporary files.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::signal::ctrl_c;
use tokio::sync::oneshot;
use vaterite_datafusion::TableEnvironment;
use vaterite_planner::Cancellation;

use crate::failure::Failure;

/// 128 plus the number of SIGINT, as shells report it.
pub(crate) const EXIT_CODE: u8 = 130;
/// DataFusion's binding, or reading a terminal, cannot be dropped halfway. After this long the process ends all the same.
const GRACE: Duration = Duration::from_secs(2);

/// The handler of Ctrl-C.
#[derive(Default)]
pub struct Interrupt(Arc<Shared>);

#[derive(Default)]
struct Shared {
    environment: OnceLock<Weak<TableEnvironment>>,
    has_stopped_streams: Mutex<bool>,
    planning: Cancellation,
}

impl Interrupt {
    /// Makes the first Ctrl-C stop the streams of `environment`, if it has any then.
    pub fn watch(&self, environment: &Arc<TableEnvironment>) {
        self.0.environment.get_or_init(|| Arc::downgrade(environment));
    }

    /// The token that Ctrl-C sets to cancel planning.
    pub fn cancellation(&self) -> Cancellation {
        self.0.planning.clone()
    }

    /// Whether Ctrl-C has stopped streams, after which no further statement may start.
    pub fn has_stopped_streams(&self) -> bool {
        *self.0.has_stopped_streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Awaits `work`, unless Ctrl-C cancels it first.
    pub async fn around(&self, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let (notify, interrupted) = oneshot::channel();
        let shared = self.0.clone();
        tokio::spawn(async move {
            if shared.wait_for_cancellation().await.is_ok() {
                shared.planning.cancel();
                let _ = notify.send(());
                tokio::time::sleep(GRACE).await;
                std::process::exit(EXIT_CODE.into());
            }
        });
        tokio::select! {
            outcome = work => outcome.map_err(|failure| self.0.planning.check().map_or(Failure::Interrupted, |()| failure)),
            Ok(()) = interrupted => Err(Failure::Interrupted),
        }
    }
}

impl Shared {
    /// Waits for the first Ctrl-C, or the second if the first has stopped streams.
    async fn wait_for_cancellation(&self) -> std::io::Result<()> {
        ctrl_c().await?;
        let has_streams = {
            // The lock is held throughout, or the next statement could start before the flag is set.
            let mut has_stopped = self.has_stopped_streams.lock().unwrap_or_else(PoisonError::into_inner);
            *has_stopped = self.environment.get().and_then(Weak::upgrade).is_some_and(|it| it.stop_streams());
            *has_stopped
        };
        if has_streams { ctrl_c().await } else { Ok(()) }
    }
}
