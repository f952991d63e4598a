//! Guards.

pub(crate) mod distinct_aggregate;
pub(crate) mod eager_subquery;
pub(crate) mod volatile_between;
pub(crate) mod wrapping_arithmetic;
