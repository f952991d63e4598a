//! `scheduler` and `executor`. Each prints one line when it is ready, for scripts to wait for.

use std::io::Write;

use vaterite_ballista::{Executor, ExecutorOptions, Result, Scheduler, SchedulerOptions};

use crate::arguments::{ExecutorArguments, SchedulerArguments};

pub(crate) async fn scheduler(arguments: SchedulerArguments, out: &mut impl Write) -> Result<()> {
    let mut options = SchedulerOptions::default();
    options.address = (arguments.bind, arguments.port).into();
    options.advertise = arguments.advertise;
    let scheduler = Scheduler::bind(options).await?;
    announce(&format!("listening at {}", scheduler.url()), out);
    scheduler.serve().await
}

pub(crate) async fn executor(arguments: ExecutorArguments, out: &mut impl Write) -> Result<()> {
    let mut options = ExecutorOptions::default();
    options.ip = arguments.bind;
    options.advertise = arguments.advertise;
    options.cores = arguments.cores;
    options.data_port = arguments.data_port;
    options.task_port = arguments.task_port;
    options.work_folder = arguments.work_dir.unwrap_or(options.work_folder);
    let executor = Executor::new(&arguments.scheduler, options).await?;
    executor.serve(|| announce(&format!("registered with {}", arguments.scheduler), out)).await
}

fn announce(line: &str, out: &mut impl Write) {
    // A server goes on though no one reads its output.
    let _ = writeln!(out, "{line}").and_then(|()| out.flush());
}
