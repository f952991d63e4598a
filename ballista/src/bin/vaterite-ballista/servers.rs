//! `scheduler` and `executor`. Each prints one line when it is ready, for scripts to wait for.

use std::io::Write;

use vaterite_ballista::{Executor, ExecutorOptions, Scheduler, SchedulerOptions};

use crate::arguments::{ExecutorArguments, SchedulerArguments};
use crate::failure::Failure;

pub(crate) async fn scheduler(arguments: SchedulerArguments, out: &mut impl Write) -> Result<(), Failure> {
    let mut options = SchedulerOptions::default();
    (options.address, options.advertise) = ((arguments.bind, arguments.port).into(), arguments.advertise);
    let scheduler = Scheduler::bind(options).await?;
    announce(&format!("listening at {}", scheduler.url()), out);
    Ok(scheduler.serve().await?)
}

pub(crate) async fn executor(arguments: ExecutorArguments, out: &mut impl Write) -> Result<(), Failure> {
    let mut options = ExecutorOptions::default();
    (options.ip, options.advertise, options.cores) = (arguments.bind, arguments.advertise, arguments.cores);
    (options.data_port, options.task_port) = (arguments.data_port, arguments.task_port);
    options.work_folder = arguments.work_dir.unwrap_or(options.work_folder);
    let executor = Executor::new(&arguments.scheduler, options).await?;
    Ok(executor.serve(|| announce(&format!("registered with {}", arguments.scheduler), out)).await?)
}

fn announce(line: &str, out: &mut impl Write) {
    // A server goes on though no one reads its output.
    let _ = writeln!(out, "{line}").and_then(|()| out.flush());
}
