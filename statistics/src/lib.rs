//! Table statistics and samples for Vaterite's estimator, from Arrow batches. It needs no query engine.
//!
//! ```
//! use std::sync::Arc;
//!
//! use vaterite_statistics::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use vaterite_statistics::{AnalyzeOptions, Input, Loaded, NoFunctions, Statistics};
//!
//! let ages: ArrayRef = Arc::new(Int64Array::from(vec![3, 3, 7]));
//! let pets = RecordBatch::try_from_iter([("age", ages)])?;
//! let inputs = vec![Input::of_batches("pets", pets.schema(), vec![pets])?];
//! let statistics = Statistics::collect_blocking(inputs, &AnalyzeOptions::default())?;
//!
//! // A plan that scans this table is estimated from its columns and its sample.
//! let table = Loaded::new(&statistics, Arc::new(NoFunctions)).table("pets").expect("it was analyzed");
//! assert_eq!(table.statistics.columns[0].distinct, Some(2.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each module imports only those listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `load`, `adjust` | matching records with tables; with tables that have changed |
//! | `draw` | a sample of a few columns, without an analysis |
//! | `statistics` | the statistics of a set of tables |
//! | `collect` | the passes over the data |
//! | `sample`, `key_counts` | stored rows, and the frequencies of keys, as the estimator uses them |
//! | `evaluate` | expressions over stored rows |
//! | `file`, `record`, `stamp` | the format on disk; what is known of one table; of its files |
//! | `hashing`, `dense` | values as numbers that compare across types; close integers, without hashing |
//! | `input`, `types`, `options` | what an engine hands in |
//! | `atomic`, `error` | replacing a file at once; errors |

mod adjust;
#[doc(hidden)]
pub mod atomic;
mod collect;
mod dense;
mod draw;
mod error;
mod evaluate;
mod file;
mod hashing;
mod input;
mod key_counts;
mod load;
mod options;
mod record;
mod sample;
mod stamp;
mod statistics;
pub mod types;

/// The version of Arrow whose batches this crate takes.
pub use arrow;
pub use draw::Draw;
pub use error::{Error, Result};
pub use evaluate::{Functions, NoFunctions};
pub use input::{Input, Reader, RowNumber, Sink};
pub use load::{CurrentTable, Freshness, Loaded};
pub use options::{AnalyzeOptions, AnalyzeStage, Progress, Samples};
pub use stamp::FileStamp;
pub use statistics::{AnalyzedTable, Statistics};
