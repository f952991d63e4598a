//! Plans and rows, in each output format.

pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod text;

use std::time::Duration;

/// To the microsecond.
fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
