//! Time: the length of an interval, watermarks, and the functions that an engine must offer for windows.

use std::time::Duration;

use crate::{ExprId, ExprKind, Plan, Value};

/// The name of the volatile function that gives the time at which a row is processed.
pub const PROCESSING_TIME: &str = "proctime";

/// The length by which SQL compares intervals. As in PostgreSQL, a day counts 24 hours, and a month 30 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IntervalLength(i128);

impl IntervalLength {
    const DAY: i128 = 24 * 3600 * 1_000_000_000;
    const MONTH: i128 = 30 * Self::DAY;

    /// That of the interval with these fields.
    pub fn of(months: i32, days: i32, nanoseconds: i64) -> Self {
        Self(i128::from(months) * Self::MONTH + i128::from(days) * Self::DAY + i128::from(nanoseconds))
    }

    /// The months, days and nanoseconds, each but the first below a whole one of the field before, if they fit.
    ///
    /// These compare field by field as the lengths do.
    pub fn fields(self) -> Option<(i32, i32, i64)> {
        let months = i32::try_from(self.0.div_euclid(Self::MONTH)).ok()?;
        let rest = self.0.rem_euclid(Self::MONTH);
        Some((months, (rest / Self::DAY) as i32, (rest % Self::DAY) as i64))
    }
}

/// Declares a timestamp column to be the event time of its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Watermark {
    /// The position of the column in the table.
    pub column: usize,
    /// How far a row may lag behind the latest one before it, and not be late.
    pub delay: Duration,
}

impl Watermark {
    /// The watermark trails the greatest value of `column` by `delay`.
    pub fn new(column: usize, delay: Duration) -> Self {
        Self { column, delay }
    }
}

/// One of the functions that place a time in a window.
///
/// Each takes `(time, slide, size, offset, back)`. The first is a timestamp, and the next three are milliseconds. A
/// window starts at `offset` and at each multiple of `slide` from there. `back` counts windows from the last one that
/// starts at or before `time`, and is 0 for tumbling windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WindowBound {
    /// `window_start`: the first instant of the window.
    Start,
    /// `window_end`: the first instant after it.
    End,
    /// `window_time`: a millisecond before its end.
    Time,
}

/// A call of a [`WindowBound`] function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WindowAssignment {
    /// Which function.
    pub bound: WindowBound,
    /// The time that it places.
    pub time: ExprId,
    /// The length of the window.
    pub size: Duration,
}

impl WindowBound {
    /// Every one of them.
    pub const ALL: &[Self] = &[Self::Start, Self::End, Self::Time];

    /// The name of the function.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Start => "window_start",
            Self::End => "window_end",
            Self::Time => "window_time",
        }
    }

    /// How long before the end of a window of `size` it lies.
    pub const fn before_end(self, size: Duration) -> Duration {
        match self {
            Self::Start => size,
            Self::End => Duration::ZERO,
            Self::Time => Duration::from_millis(1),
        }
    }
}

impl Plan {
    /// `expr` as a call of a [`WindowBound`] function with a constant size, if it is one.
    pub fn window_assignment(&self, expr: ExprId) -> Option<WindowAssignment> {
        let (ExprKind::Call { function, .. }, &[time, _, size, _, _]) = self.expr(expr).parts() else { return None };
        let bound = *WindowBound::ALL.iter().find(|bound| bound.name() == function.name())?;
        let &Value::Integer(size) = self.expr(size).as_literal()? else { return None };
        Some(WindowAssignment { bound, time, size: Duration::from_millis(size.try_into().ok()?) })
    }

    /// Whether `expr` is a call of [`PROCESSING_TIME`].
    pub fn is_processing_time(&self, expr: ExprId) -> bool {
        matches!(self.expr(expr).parts(), (ExprKind::Call { function, .. }, []) if function.name() == PROCESSING_TIME)
    }
}
