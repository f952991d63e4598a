//! Tests that cross crates, as one binary so that DataFusion is linked once.

mod catalog;
mod constraints;
mod errors;
mod explain;
mod export;
mod import;
mod literals;
mod physical;
mod round_trip;
