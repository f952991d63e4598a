//! The `vaterite` command: arguments and presentation.

mod analyze;
mod arguments;
mod bench;
mod commands;
mod completions;
mod demo;
mod examples;
mod failure;
mod interrupt;
mod render;
mod script;
mod setup;
mod streams;
mod warnings;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::thread;

use clap::Parser;
use vaterite_datafusion::Trace;

use crate::arguments::{Arguments, Command};
use crate::failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// DataFusion recurses over plans and expressions. Pages of a stack that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;
/// There can be hundreds of workers, and their stacks count against a limit on address space.
const WORKER_STACK_BYTES: usize = 32 << 20;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    std::panic::set_hook(Box::new(|panic| {
        report(format_args!("internal error: {}", panic.payload_as_str().unwrap_or("no cause was given")));
    }));
    warnings::show();
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| execute(command));
    match worker.map(thread::JoinHandle::join) {
        Ok(Ok(Ok(()) | Err(Failure::ClosedPipe))) => return ExitCode::SUCCESS,
        Ok(Ok(Err(Failure::Interrupted))) => return ExitCode::from(interrupt::EXIT_CODE),
        Ok(Ok(Err(failure))) => report(failure),
        // The hook has reported it.
        Ok(Err(_)) => {}
        Err(cause) => report(Failure::Start(cause)),
    }
    ExitCode::FAILURE
}

fn execute(command: Command) -> Result<(), Failure> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_stack_size(WORKER_STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(Failure::Start)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let interrupt = interrupt::Interrupt::default();
    let outcome = runtime.block_on(interrupt.around(async {
        match command {
            Command::Demo { dispatch } => demo::show(dispatch.into(), &mut out).await,
            Command::Explain { input, format, analyze, phases, stages } => {
                let stages = if stages { commands::Stages::Shown } else { commands::Stages::Hidden };
                let figures = if analyze { commands::Figures::Actual } else { commands::Figures::Estimated };
                let trace = if phases { Trace::Phases } else { Trace::Off };
                commands::explain(&input, format, figures, stages, trace, &interrupt, &mut out).await
            }
            Command::Analyze(arguments) => analyze::analyze(&arguments).await,
            Command::Bench { input, time, format } => bench::bench(&input, time, format, &interrupt, &mut out).await,
            Command::Completions { shell } => completions::print(shell, &mut out),
            Command::Run { input, format } => commands::run(&input, format, &interrupt, &mut out).await,
        }
    }));
    // After a failure or a closed pipe, a query may still be at work.
    runtime.shutdown_background();
    outcome.and(out.flush().map_err(Failure::from))
}

fn report(failure: impl std::fmt::Display) {
    // With standard error closed, the exit code is all that is left.
    let _ = writeln!(io::stderr(), "error: {failure}");
}
