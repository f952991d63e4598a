//! The planner's tests, linked as one binary.

mod costs;
mod embedding;
mod fixtures;
mod hep;
mod join_order;
mod optimize;
mod volcano;
