//! Plans and rows, in each output format.

pub mod csv;
mod dot;
pub mod figures;
mod graph;
mod html;
pub mod json;
mod json_values;
mod label;
pub mod plans;
pub mod rows;
pub mod table;
pub mod text;

use std::time::Duration;

/// To the microsecond.
fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
