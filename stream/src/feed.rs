//! One partition of a source, cut into the batches of rounds.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::time::{Time, Times};

/// How a source's watermark comes from its rows.
#[derive(Clone, Copy, Debug)]
pub struct EventTime {
    /// The position of the timestamp column.
    pub column: usize,
    /// How far the watermark trails the greatest value so far.
    pub delay: Duration,
}

pub(crate) struct Feed {
    /// The number of its source.
    pub(crate) source: usize,
    batches: BoxStream<'static, Result<RecordBatch>>,
    /// The rows that have been read, and not been in a round.
    rest: Option<RecordBatch>,
    event_time: Option<EventTime>,
    most_rows: usize,
    pub(crate) watermark: Time,
    /// Whether it has asked for a batch that has not come.
    is_reading: bool,
    is_stopped: bool,
}

impl Feed {
    pub(crate) fn new(
        source: usize,
        batches: BoxStream<'static, Result<RecordBatch>>,
        event_time: Option<EventTime>,
        most_rows: usize,
    ) -> Self {
        Self {
            source,
            batches,
            rest: None,
            event_time,
            most_rows: most_rows.max(1),
            watermark: Time::START,
            is_reading: false,
            is_stopped: false,
        }
    }

    /// It asks for no further batch, and does not end either.
    pub(crate) fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.watermark == Time::END
    }

    /// The rows of its next round, or `None` at its end.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        loop {
            if let Some(batch) = self.rest.take().filter(|batch| batch.num_rows() > 0) {
                let rows = self.advance(&batch.slice(0, batch.num_rows().min(self.most_rows)))?;
                self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
                return Poll::Ready(Ok(Some(batch.slice(0, rows))));
            }
            if self.is_stopped && !self.is_reading {
                return Poll::Pending;
            }
            self.is_reading = true;
            self.rest = ready!(self.batches.poll_next_unpin(context)).transpose()?;
            self.is_reading = false;
            if self.rest.is_none() {
                self.watermark = Time::END;
                return Poll::Ready(Ok(None));
            }
        }
    }

    /// Moves the watermark over the first rows of `batch`, and gives their number.
    ///
    /// It stops at a row that the earlier ones of the batch make late. So lateness does not depend on how rows are batched.
    fn advance(&mut self, batch: &RecordBatch) -> Result<usize> {
        let Some(EventTime { column, delay }) = self.event_time else { return Ok(batch.num_rows()) };
        let announced = self.watermark;
        for (position, time) in Times::of(batch.column(column))?.iter().enumerate() {
            let Some(time) = time else { continue };
            if time < self.watermark && announced < self.watermark {
                return Ok(position);
            }
            self.watermark = self.watermark.max(time.before(delay));
        }
        Ok(batch.num_rows())
    }
}
