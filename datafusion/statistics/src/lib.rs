//! Vaterite's statistics that need a scan, and feedback from queries that ran.
//!
//! This is an internal layer of `vaterite-datafusion`. Each module imports only those listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `feedback` | actual row counts, as a provider |
//! | `collect` | the passes over the data |
//! | `load` | matching records with tables |
//! | `sample` | stored rows, as the estimator uses them |
//! | `statistics`, `file` | the statistics of a set of tables; their format on disk |
//! | `record`, `stamp` | what is known of one table; of its files |
//! | `hashing`, `dense` | values as numbers that compare across types; close integers, without hashing |
//! | `engine` | all that is asked of DataFusion |
//! | `options`, `atomic` | settings and reports of progress; replacing a file at once |

mod atomic;
mod collect;
mod dense;
mod engine;
mod feedback;
mod file;
mod hashing;
mod load;
mod options;
mod record;
mod sample;
mod stamp;
mod statistics;

pub use atomic::HIDDEN_PREFIX;
pub use collect::collect;
pub use feedback::Feedback;
pub use load::{Change, Loaded, StaleTable};
pub use options::{AnalyzeOptions, AnalyzeStage, Progress, Samples};
pub use statistics::{AnalyzedTable, Statistics};
use vaterite_bridge::{Error, Result};
