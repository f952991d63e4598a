//! Asks a scheduler if it is ready. Ballista's client waits long for a silent one, and for ever for executors.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Error, Result, SchedulerUrl};

const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_ANSWER_BYTES: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    NoExecutors,
}

pub(crate) async fn probe(scheduler: &SchedulerUrl) -> Result<Readiness> {
    let cause = match tokio::time::timeout(PATIENCE, ask(scheduler)).await {
        Ok(Ok(answer)) => match answer.split(' ').nth(1).filter(|_| answer.contains("server: ballista/")) {
            Some("200") => return Ok(Readiness::Ready),
            Some("503") => return Ok(Readiness::NoExecutors),
            _ => "what answers there is not a Ballista scheduler".to_owned(),
        },
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => format!("no answer within {} seconds", PATIENCE.as_secs()),
    };
    Err(Error::Unreachable { scheduler: scheduler.clone(), cause })
}

/// The whole answer to its health check, in lower case.
async fn ask(scheduler: &SchedulerUrl) -> io::Result<String> {
    let authority = scheduler.authority();
    let mut stream = TcpStream::connect(&authority).await?;
    let request = format!("GET /readyz HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut answer = Vec::new();
    stream.take(LONGEST_ANSWER_BYTES).read_to_end(&mut answer).await?;
    Ok(String::from_utf8_lossy(&answer).to_ascii_lowercase())
}
