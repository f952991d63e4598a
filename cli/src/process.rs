//! The body of `main`: threads, standard output, panics and the exit code.

use std::io::{self, BufWriter, Stdout, Write};
use std::process::ExitCode;
use std::thread;

use crate::failure::{Failure, report};
use crate::warnings;

/// The stack of the thread that plans. DataFusion recurses over plans and expressions, and untouched pages are free.
pub const PLANNING_STACK_BYTES: usize = 256 << 20;

/// Standard output.
pub type Output = BufWriter<Stdout>;

/// Runs `command` on a Tokio runtime, and reports its failure.
pub fn run(
    worker_stack_bytes: usize,
    command: impl AsyncFnOnce(&mut Output) -> Result<(), Failure> + Send + 'static,
) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        report(format_args!("internal error: {}", panic.payload_as_str().unwrap_or("no cause was given")));
    }));
    warnings::show();
    let thread = thread::Builder::new().stack_size(PLANNING_STACK_BYTES);
    match thread.spawn(move || block_on(worker_stack_bytes, command)).map(thread::JoinHandle::join) {
        Ok(Ok(Ok(()) | Err(Failure::ClosedPipe))) => return ExitCode::SUCCESS,
        Ok(Ok(Err(Failure::Interrupted(signal)))) => return ExitCode::from(signal.exit_code()),
        Ok(Ok(Err(failure))) => report(failure),
        // The panic hook has reported it.
        Ok(Err(_)) => {}
        Err(cause) => report(Failure::Start(cause)),
    }
    ExitCode::FAILURE
}

fn block_on(
    worker_stack_bytes: usize,
    command: impl AsyncFnOnce(&mut Output) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_stack_size(worker_stack_bytes).enable_all().build();
    let runtime = runtime.map_err(Failure::Start)?;
    let mut out = BufWriter::new(io::stdout());
    let outcome = runtime.block_on(command(&mut out));
    // After a failure or a closed pipe, a query or the look-up of a host name may still be running.
    runtime.shutdown_background();
    outcome.and(out.flush().map_err(Failure::from))
}
