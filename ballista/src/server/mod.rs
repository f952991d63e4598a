//! Ballista's scheduler and executor, set up for Vaterite's plans.

mod executor;
mod scheduler;

use std::net::SocketAddr;

use tokio::net::TcpListener;

pub use self::executor::{Executor, ExecutorOptions};
pub use self::scheduler::{Scheduler, SchedulerOptions};
use crate::{Error, Result};

/// A listener, and its address, in which port 0 has become a free one.
async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).map_err(|cause| Error::Listen { address, cause })
}

/// The host as a URL has it.
fn host_of(address: SocketAddr) -> String {
    if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() }
}

/// The host by which the other processes reach one that listens on `address`.
fn advertised_host(address: SocketAddr, given: Option<String>) -> Result<String> {
    given.or_else(|| (!address.ip().is_unspecified()).then(|| host_of(address))).ok_or(Error::NoHost(address))
}
