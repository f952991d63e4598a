//! What can go wrong between SQL text and a cluster's rows.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::SchedulerUrl;

/// Why a statement failed, or a scheduler or an executor could not serve.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is no address of a scheduler.
    #[error("`{0}` is not a scheduler's address; expected one like df://HOST:50050")]
    Address(String),
    /// No scheduler answers there.
    #[error("cannot reach the scheduler at {scheduler}: {cause}")]
    Unreachable {
        /// Where it was looked for.
        scheduler: SchedulerUrl,
        /// What happened instead.
        cause: String,
    },
    /// The scheduler answers, but a job would wait for ever.
    #[error("the scheduler at {0} has no executors")]
    NoExecutors(SchedulerUrl),
    /// The statement could not be planned, or not for a cluster.
    #[error(transparent)]
    Planning(#[from] vaterite_datafusion::Error),
    /// The plan holds something that Ballista cannot be sent.
    #[error("cannot send the plan to a cluster: {0}")]
    Encoding(String),
    /// The cluster refused a job, failed at it, or has no record of it.
    #[error("the cluster at {scheduler} failed: {cause}")]
    Job {
        /// Its scheduler.
        scheduler: SchedulerUrl,
        /// What it said.
        cause: String,
    },
    /// The address is taken, or is not one of this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// Which one.
        address: SocketAddr,
        /// What is wrong.
        cause: io::Error,
    },
    /// Others could not call back a process that listens on all interfaces.
    #[error("listening on {0} needs a host name to advertise")]
    NoHost(SocketAddr),
    /// An executor has no place for its shuffle files.
    #[error("cannot write in {}: {cause}", .path.display())]
    WorkFolder {
        /// The folder.
        path: PathBuf,
        /// What is wrong.
        cause: io::Error,
    },
    /// Ballista's scheduler or executor gave up.
    #[error("cannot serve: {0}")]
    Server(String),
}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn server(cause: impl ToString) -> Self {
        Self::Server(cause.to_string())
    }
}
