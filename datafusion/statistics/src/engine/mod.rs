//! All that this crate asks of DataFusion.
//!
//! | File | Job |
//! |---|---|
//! | `scan` | one pass over a table, on all cores |
//! | `evaluator` | predicates over sampled rows |
//! | `kernels` | hashes, extremes, sketches and coercion |
//! | `stamps` | the files of a table as they are now |

mod evaluator;
pub(crate) mod kernels;
pub(crate) mod scan;
mod stamps;

pub(crate) use datafusion::execution::SessionState;

pub(crate) use self::evaluator::Evaluator;
pub(crate) use self::stamps::current_stamps;
