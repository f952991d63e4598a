//! Instants, for watermarks and for the machine's clock.

use std::time::{Duration, SystemTime};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::{Result, exec_err};

/// Nanoseconds since 1970. It holds every timestamp of every unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i128);

/// Which clock says that a time has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeSource {
    /// The watermark.
    Event,
    /// The machine's.
    Processing,
}

impl Time {
    /// The watermark before the first row.
    pub(crate) const START: Self = Self(i128::MIN);
    /// The watermark after the last row.
    pub(crate) const END: Self = Self(i128::MAX);

    /// By the machine's clock.
    pub fn now() -> Self {
        Self(0).after(SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }

    /// As a timestamp in nanoseconds, or the nearest one.
    pub fn nanoseconds(self) -> i64 {
        self.0.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    pub(crate) fn shifted(self, nanoseconds: i128) -> Self {
        Self(self.0.saturating_add(nanoseconds))
    }

    pub(crate) fn after(self, duration: Duration) -> Self {
        self.shifted(duration.as_nanos() as i128)
    }

    pub(crate) fn before(self, duration: Duration) -> Self {
        self.shifted(-(duration.as_nanos() as i128))
    }
}

/// A column of timestamps, read as times.
pub(crate) struct Times {
    counts: ArrayRef,
    unit: i128,
}

impl Times {
    pub(crate) fn of(array: &dyn Array) -> Result<Self> {
        let unit = match array.data_type() {
            DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
            DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
            other => return exec_err!("a time attribute must be a timestamp, not {other}"),
        };
        Ok(Self { counts: cast(array, &DataType::Int64)?, unit })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Option<Time>> {
        self.counts.as_primitive::<Int64Type>().iter().map(|count| Some(Time(i128::from(count?) * self.unit)))
    }
}
