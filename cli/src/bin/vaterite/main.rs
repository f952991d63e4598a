//! The `vaterite` command: arguments and presentation.

mod analyze;
mod arguments;
mod bench;
mod commands;
mod completions;
mod demo;
mod examples;
mod setup;
mod shell;
mod stats;
mod streams;

use std::process::ExitCode;

use clap::Parser;
use vaterite::failure::Failure;
use vaterite::interrupt::Interrupt;
use vaterite::process::{self, Output};
use vaterite_datafusion::{Counting, Trace};

use crate::arguments::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// There can be hundreds of workers, and their stacks count against a limit on address space.
const WORKER_STACK_BYTES: usize = 32 << 20;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    process::run(WORKER_STACK_BYTES, async move |out| {
        let interrupt = Interrupt::default();
        interrupt.around(execute(command, &interrupt, out)).await
    })
}

async fn execute(command: Command, interrupt: &Interrupt, out: &mut Output) -> Result<(), Failure> {
    match command {
        Command::Demo { dispatch } => demo::show(dispatch.into(), out).await,
        Command::Explain { input, format, analyze, exact_rows, phases, why, stages } => {
            let stages = if stages { commands::Stages::Shown } else { commands::Stages::Hidden };
            let counting = if exact_rows { Counting::Exact } else { Counting::AsRun };
            let figures = if analyze { commands::Figures::Actual(counting) } else { commands::Figures::Estimated };
            let trace = match (phases, why) {
                (true, true) => Trace::All,
                (true, false) => Trace::Phases,
                (false, true) => Trace::Estimates,
                (false, false) => Trace::Off,
            };
            commands::explain(&input, format, figures, stages, trace, interrupt, out).await
        }
        Command::Analyze(arguments) => analyze::analyze(&arguments).await,
        Command::Bench { input, time, format } => bench::bench(&input, time, format, interrupt, out).await,
        Command::Completions { shell } => completions::print(shell, out),
        Command::Run { input, format } => commands::run(&input, format, interrupt, out).await,
        Command::Shell { input, format } => shell::shell(&input, format, interrupt, out).await,
        Command::Stats { file, table } => stats::stats(&file, table.as_deref(), out).await,
    }
}
