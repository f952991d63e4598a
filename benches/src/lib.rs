//! The plans and providers that the benchmarks time.

pub mod chains;
pub mod peer_plans;
pub mod random_plans;
