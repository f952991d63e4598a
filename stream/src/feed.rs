//! One partition of a source, cut into the batches of rounds.

use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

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
    /// The watermark of its own rows. Neither its end nor its silence moves that.
    pub(crate) reached: Time,
    /// Whether a warning has said that it holds back the watermark.
    pub(crate) is_named: bool,
    /// When it asked for a batch that has not come.
    reading_since: Option<Instant>,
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
            reached: Time::START,
            is_named: false,
            reading_since: None,
            is_stopped: false,
        }
    }

    /// It asks for no further batch, and does not end either.
    pub(crate) fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub(crate) fn has_event_time(&self) -> bool {
        self.event_time.is_some()
    }

    /// How long it has waited for rows.
    pub(crate) fn silence(&self) -> Duration {
        self.reading_since.map_or(Duration::ZERO, |since| since.elapsed())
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
            if self.is_stopped && self.reading_since.is_none() {
                return Poll::Pending;
            }
            self.reading_since.get_or_insert_with(Instant::now);
            self.rest = ready!(self.batches.poll_next_unpin(context)).transpose()?;
            self.reading_since = None;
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
            self.reached = self.reached.max(time.before(delay));
            self.watermark = self.watermark.max(self.reached);
        }
        Ok(batch.num_rows())
    }
}
