//! The arithmetic behind the built-in estimates, over plain numbers and statistics, for any host to call.

pub mod defaults;
mod distinct;
mod sampled;
mod values;

pub use self::distinct::{distinct_after_draws, distinct_after_thinning, join_key_domain};
pub use self::sampled::{Repeats, share_from_sample};
pub use self::values::{ValueRange, equal_fraction, guesses_together, range_fraction};
pub(crate) use self::values::{rough_order, values_between};
