//! Tests that cross crates, as one binary so that DataFusion is linked once.

mod actual_rows;
mod catalog;
mod constraints;
mod csv_size;
mod errors;
mod explain;
mod export;
mod facts;
mod hints;
mod import;
mod jobs;
mod literals;
mod physical;
mod providers;
mod random_queries;
mod regressions;
mod rewrites;
mod round_trip;
mod rule_cases;
mod session;
mod sharing;
mod soundness;
mod statistics;
mod streams;
mod table_api;
