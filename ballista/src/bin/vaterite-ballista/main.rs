//! The `vaterite-ballista` command: arguments and presentation.

mod arguments;
mod queries;
mod servers;

use std::process::ExitCode;

use clap::Parser;
use vaterite::failure::Failure;
use vaterite::interrupt::Interrupt;
use vaterite::process::{self, Output, PLANNING_STACK_BYTES};

use crate::arguments::{Arguments, Command};
use crate::queries::Stages;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    // The servers decode and plan jobs on their workers, which therefore need deep stacks too.
    process::run(PLANNING_STACK_BYTES, async move |out| execute(command, out).await)
}

async fn execute(command: Command, out: &mut Output) -> Result<(), Failure> {
    let interrupt = Interrupt::default();
    match command {
        Command::Run { input, format } => interrupt.around(queries::run(&input, format, &interrupt, out)).await,
        Command::Explain { input, format, analyze } => {
            let stages = if analyze { Stages::Shown } else { Stages::NotRun };
            interrupt.around(queries::explain(&input, format, stages, &interrupt, out)).await
        }
        // The servers leave signals to Ballista, whose executor deregisters before it exits.
        Command::Scheduler(arguments) => servers::scheduler(arguments, out).await.map_err(Failure::other),
        Command::Executor(arguments) => servers::executor(arguments, out).await.map_err(Failure::other),
    }
}
