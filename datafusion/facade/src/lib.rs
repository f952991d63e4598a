//! Vaterite's planner between DataFusion's binder and its operators.
//!
//! There are two ways in. [`WithVaterite`] and [`VateriteContext`] put the planner into your own `SessionContext`.
//! `TableEnvironment`, of the default feature `sql`, is a session of its own, with CSV, constraints, jobs and streams:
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
//! Either way a query is bound and analyzed by DataFusion, imported into the algebra, planned by `vaterite-planner`,
//! and built as DataFusion's operators. What the algebra cannot hold is left to stock planning, with the reason.

mod feedback;
mod session;

pub use feedback::Feedback;
pub use session::{VateriteContext, WithVaterite};
#[cfg(not(feature = "sql"))]
pub use vaterite_bridge::Options;
pub use vaterite_bridge::statistics::{Change, StaleTable, Statistics};
pub use vaterite_bridge::{
    ActualRows, Counting, Error, Explanation, Limit, Optimizer, Override, PhasePlan, Place, PlanNode, Reason, Result,
    Role, Trace, Usage,
};
#[cfg(feature = "sql")]
pub use vaterite_files::{CsvOptions, CsvOverride, DateOrder, DecimalMark};
#[cfg(feature = "sql")]
pub use vaterite_sql::{
    ChangeBatch, FileFormat, GroupedTable, Mode, Options, QueryResult, Rows, Run, StandardPlan, Statement, Table,
    TableEnvironment, WriteMode, proctime,
};
pub use vaterite_statistics::{AnalyzeOptions, AnalyzeStage, AnalyzedTable, Progress, Samples};
