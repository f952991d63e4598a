//! A side in a process of its own, which answers the name of a file with the times of its query.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use vaterite_engine_benches::Outcome;

use crate::side::Timing;

/// Its process ends with its input, and so with ours.
pub(crate) struct Worker {
    command: Command,
    process: Child,
    answers: Receiver<String>,
    limit: Duration,
}

fn start(command: &mut Command) -> Outcome<(Child, Receiver<String>)> {
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(process.stdout.take().ok_or("there is no pipe")?);
    let (sender, answers) = channel();
    thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    Ok((process, answers))
}

impl Worker {
    /// A query that takes longer than `limit` is stopped with the process, since an operator may never yield.
    pub(crate) fn new(mut command: Command, limit: Duration) -> Outcome<Self> {
        let (process, answers) = start(&mut command)?;
        Ok(Self { command, process, answers, limit })
    }

    /// An answer is the milliseconds in all, the rows, and perhaps the milliseconds of planning.
    pub(crate) fn time(&mut self, file: &Path) -> Outcome<Timing> {
        writeln!(self.process.stdin.as_mut().ok_or("there is no pipe")?, "{}", file.display())?;
        let answer = match self.answers.recv_timeout(self.limit) {
            Err(RecvTimeoutError::Timeout) => {
                self.process.kill()?;
                self.process.wait()?;
                (self.process, self.answers) = start(&mut self.command)?;
                return Ok(Timing { total: self.limit.as_secs_f64() * 1e3, ..Timing::NONE });
            }
            answer => answer.map_err(|_| "a side has stopped")?,
        };
        let [total, rows, ref planning @ ..] = answer.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("a side printed `{answer}`").into());
        };
        let planning = planning.first().map_or(Ok(f64::INFINITY), |planning| planning.parse())?;
        Ok(Timing { total: total.parse()?, planning, rows: Some(rows.parse()?) })
    }
}
