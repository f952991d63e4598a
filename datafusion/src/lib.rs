//! SQL in, execution out: Vaterite's planner between DataFusion's binder and its operators.
//!
//! ```
//! use vaterite_datafusion::{Options, TableEnvironment};
//!
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! let environment = TableEnvironment::new(Options::default());
//! let setup = "CREATE TABLE rides (id INT PRIMARY KEY, minutes INT); INSERT INTO rides VALUES (1, 5), (2, 45)";
//! environment.run_script(setup).await?;
//!
//! // The key makes the DISTINCT needless.
//! let explained = environment.explain_script("SELECT DISTINCT id FROM rides").await?;
//! assert_eq!(explained[0].plan.op, "Scan");
//! assert_eq!(explained[0].plan.rows, Some(2.0));
//!
//! let results = environment.run_script("SELECT id FROM rides WHERE minutes > 30").await?;
//! assert_eq!(results[0].row_count(), 1);
//! # Ok::<(), vaterite_datafusion::Error>(())
//! # }).unwrap();
//! ```
//!
//! A query is parsed, bound and analyzed by DataFusion, its expressions are simplified, and it is imported into the
//! algebra, planned by `vaterite-planner`, and exported as DataFusion's operators. What the algebra cannot
//! hold is left to stock planning, and the result says why.

mod assemble;
mod atomic;
mod catalog;
mod environment;
mod error;
mod explain;
mod export;
mod feedback;
mod functions;
mod hints;
mod import;
mod job;
mod limits;
mod literals;
mod options;
mod overrides;
mod pipeline;
mod precedence;
mod relay;
mod run;
mod script;
mod session;
mod simplify;
mod spool;
mod statements;
mod statistics;
mod streams;
mod syntax_check;
mod table;
mod types;

pub use catalog::{CsvOptions, CsvOverride, DateOrder, DecimalMark};
pub use environment::TableEnvironment;
pub use error::{Error, Result};
pub use explain::{ActualRows, Explanation, PhasePlan, PlanNode, Role};
pub use feedback::Feedback;
pub use job::FileFormat;
pub use limits::Limit;
pub use options::{Mode, Optimizer, Options, Trace};
pub use overrides::Override;
pub use pipeline::StandardPlan;
pub use run::{ChangeBatch, QueryResult, Run};
pub use script::{Place, Statement};
pub use session::WithVaterite;
pub use statistics::{AnalyzeOptions, AnalyzedTable, Change, Progress, Samples, Stage, StaleTable, Statistics};
pub use streams::{Rows, proctime};
pub use table::{GroupedTable, Table};
