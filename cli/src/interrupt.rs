//! Ctrl-C drops the work in hand, so that it removes its temporary files.

use std::time::Duration;

use tokio::sync::oneshot;

use crate::failure::Failure;

/// What a shell reports of a process that SIGINT has ended.
pub(crate) const EXIT_CODE: u8 = 130;
/// Planning, or reading a terminal, cannot be dropped halfway. After this long the process ends all the same.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) async fn unless_interrupted(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let (notify, interrupted) = oneshot::channel();
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            let _ = notify.send(());
            tokio::time::sleep(GRACE).await;
            std::process::exit(EXIT_CODE.into());
        }
    });
    tokio::select! {
        outcome = work => outcome,
        Ok(()) = interrupted => Err(Failure::Interrupted),
    }
}
