//! The plans and providers that the benchmarks time, and the soak.

pub mod chains;
pub mod peer_plans;
pub mod random_plans;
pub mod soak;
