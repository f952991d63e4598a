//! Ctrl-C ends a stream over unbounded input in good order. Other work is dropped, and removes its temporary files.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::signal::ctrl_c;
use tokio::sync::oneshot;
use vaterite_datafusion::TableEnvironment;
use vaterite_planner::Cancellation;

use crate::failure::Failure;

/// What a shell reports of a process that SIGINT has ended.
pub(crate) const EXIT_CODE: u8 = 130;
/// DataFusion's binding, or reading a terminal, cannot be dropped halfway. After this long the process ends all the same.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Interrupt(Arc<Shared>);

#[derive(Default)]
struct Shared {
    environment: OnceLock<Weak<TableEnvironment>>,
    has_stopped_streams: Mutex<bool>,
    planning: Cancellation,
}

impl Interrupt {
    /// Makes the first Ctrl-C stop the streams of `environment`, if it has any then.
    pub(crate) fn watch(&self, environment: &Arc<TableEnvironment>) {
        self.0.environment.get_or_init(|| Arc::downgrade(environment));
    }

    /// What ends planning, when other work is dropped.
    pub(crate) fn cancellation(&self) -> Cancellation {
        self.0.planning.clone()
    }

    /// No further statement is to start then.
    pub(crate) fn has_stopped_streams(&self) -> bool {
        *self.0.has_stopped_streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn around(&self, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let ((notify, interrupted), shared) = (oneshot::channel(), self.0.clone());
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
    /// That is the first Ctrl-C, or the second if the first has stopped streams.
    async fn wait_for_cancellation(&self) -> std::io::Result<()> {
        ctrl_c().await?;
        let has_streams = {
            // Held meanwhile, or the next statement could start before this is noted.
            let mut has_stopped = self.has_stopped_streams.lock().unwrap_or_else(PoisonError::into_inner);
            *has_stopped = self.environment.get().and_then(Weak::upgrade).is_some_and(|it| it.stop_streams());
            *has_stopped
        };
        if has_streams { ctrl_c().await } else { Ok(()) }
    }
}
