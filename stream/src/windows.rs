//! What waits for its window to close.

use std::collections::BTreeMap;
use std::time::Duration;

use datafusion::common::Result;

use crate::changes::{Changes, Round};
use crate::time::{Time, Times};
use crate::{Clock, Control, TimeSource};

/// When the groups of an operator over windows are complete.
#[derive(Clone, Copy, Debug)]
pub struct WindowSpec {
    /// The position in the input of a key that is a bound of the window.
    pub bound: usize,
    /// How long after that the window ends.
    pub until_end: Duration,
    /// Which clock has to reach the end.
    pub time: TimeSource,
}

#[derive(Clone)]
pub(crate) struct OpenWindows<T> {
    spec: WindowSpec,
    /// The groups of each, by its end.
    open: BTreeMap<Time, Vec<T>>,
    /// Every window that ends by then has been emitted.
    closed: Time,
    control: Control,
}

impl<T> OpenWindows<T> {
    pub(crate) fn new(clock: &Clock, spec: WindowSpec) -> Self {
        if spec.time == TimeSource::Processing {
            clock.keep_ticking();
        }
        Self { spec, open: BTreeMap::new(), closed: Time::START, control: clock.control().clone() }
    }

    /// The rows that are not late, and the end of each one's window. The others are counted.
    pub(crate) fn admit(&self, changes: Changes) -> Result<(Changes, Vec<Time>)> {
        if changes.is_empty() {
            return Ok((changes, Vec::new()));
        }
        // A group without a time is complete only when the input is.
        let end = |bound: Option<Time>| bound.map_or(Time::END, |bound| bound.after(self.spec.until_end));
        let mut ends: Vec<Time> = Times::of(&changes.columns[self.spec.bound])?.iter().map(end).collect();
        if ends.iter().all(|&end| end > self.closed) {
            return Ok((changes, ends));
        }
        let on_time =
            changes.selected((0..).zip(&ends).filter(|(_, end)| **end > self.closed).map(|(at, _)| at).collect())?;
        ends.retain(|&end| end > self.closed);
        self.control.count_late(changes.len() - on_time.len());
        Ok((on_time, ends))
    }

    pub(crate) fn add(&mut self, end: Time, group: T) {
        self.open.entry(end).or_default().push(group);
    }

    /// The groups whose windows are over after `round`.
    pub(crate) fn close(&mut self, round: &Round) -> Vec<T> {
        self.closed = self.closed.max(round.progress(self.spec.time));
        let mut complete = Vec::new();
        while let Some(window) = self.open.first_entry().filter(|window| *window.key() <= self.closed) {
            complete.append(&mut window.remove());
        }
        complete
    }
}
