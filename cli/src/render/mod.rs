//! Plans and rows, in each output format.

pub(crate) mod csv;
mod dot;
pub(crate) mod figures;
mod graph;
mod html;
pub(crate) mod json;
mod label;
pub(crate) mod plans;
pub(crate) mod table;
pub(crate) mod text;

use std::time::Duration;

/// To the microsecond.
fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
