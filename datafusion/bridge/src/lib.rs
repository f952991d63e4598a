//! From DataFusion's logical plans, through Vaterite's planner, to DataFusion's operators.
//!
//! This is an internal layer of `vaterite-datafusion`. Each module imports only those listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | the hook in a user's `SessionContext` |
//! | `planner` | one statement: optimize, build, or fall back to stock planning |
//! | `logical` | a physical plan as DataFusion's logical nodes, for Ballista |
//! | `build` | a physical plan as DataFusion's operators |
//! | `explain`, `profile`, `fingerprint` | a plan with its metadata; what it did when it ran; digests for feedback |
//! | `statistics` | DataFusion's tables and functions for `vaterite-statistics`; sampling while planning |
//! | `import`, `repair`, `nullability` | from a bound plan to the algebra |
//! | `export` | the algebra's expressions as DataFusion's |
//! | `table` | table providers as the algebra describes them |
//! | `guards` | what keeps DataFusion's faults out of the answers |
//! | `operators` | operators of our own |

mod build;
mod explain;
mod export;
mod extent;
mod field_metadata;
mod guards;
mod import;
mod nullability;
mod operators;
mod options;
mod planner;
mod profile;
mod rewrite;
mod stack;
mod statement;
mod table;
mod volatile_cte;

mod error;
pub mod fingerprint;
mod functions;
mod hint;
mod limit;
pub mod logical;
#[doc(hidden)]
pub mod repair;
pub mod session;
pub mod statistics;
pub mod types;

pub use build::{Builder, Estimates};
pub use error::{Error, Place, Result};
pub use explain::{Explanation, Override, PhasePlan, PlanNode, Reason, Role};
pub use export::{Exporter, convert, provider_of, schema_of};
pub use extent::Extent;
pub use guards::{guarded_expr, read_int96_as_microseconds};
pub use hint::{BlockHints, HintNode};
pub use limit::Limit;
pub use operators::Operator;
pub use operators::held_error::PendingError;
pub use options::{Optimizer, Options, Trace};
pub use planner::{Goal, Optimization, Output, Planned, Refusal, StatementPlanner};
pub use profile::{ActualRows, Counting, Profile, Usage};
pub use stack::StackSize;
pub use statement::query_of;
pub use table::{CatalogTable, Files, ProcessingTime, Storage, Succession, Tables, qualified_name};
pub use volatile_cte::VolatileCte;
