//! The `vaterite-ballista` command: arguments and presentation.

mod arguments;
mod failure;
mod plans;
mod queries;
mod rows;
mod servers;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;

use crate::arguments::{Arguments, Command};
use crate::failure::Failure;
use crate::queries::Stages;

/// DataFusion recurses over plans and expressions. Pages of a stack that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    std::panic::set_hook(Box::new(|panic| {
        note(format_args!("error: internal error: {}", panic.payload_as_str().unwrap_or("no cause was given")));
    }));
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| execute(command));
    match worker.map(thread::JoinHandle::join) {
        Ok(Ok(Ok(()) | Err(Failure::ClosedPipe))) => return ExitCode::SUCCESS,
        Ok(Ok(Err(failure))) => note(format_args!("error: {failure}")),
        // The hook has reported it.
        Ok(Err(_)) => {}
        Err(cause) => note(format_args!("error: {}", Failure::Start(cause))),
    }
    ExitCode::FAILURE
}

fn execute(command: Command) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(Failure::Start)?;
    let mut out = BufWriter::new(io::stdout());
    let outcome = runtime.block_on(async {
        match command {
            Command::Run { input, format } => queries::run(&input, format, &mut out).await,
            Command::Explain { input, format, analyze } => {
                let stages = if analyze { Stages::Shown } else { Stages::NotRun };
                queries::explain(&input, format, stages, &mut out).await
            }
            Command::Scheduler(arguments) => servers::scheduler(arguments, &mut out).await,
            Command::Executor(arguments) => servers::executor(arguments, &mut out).await,
        }
    });
    // A look-up of a host name may still be at work.
    runtime.shutdown_background();
    outcome.and(out.flush().map_err(Failure::from))
}

fn note(line: impl Display) {
    // With standard error closed, the exit code is all that is left.
    let _ = writeln!(io::stderr(), "{line}");
}

/// To the microsecond.
fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
