//! Vaterite's SQL environment: a catalog, statements, jobs, streams and the Table API.
//!
//! This is an internal layer of `vaterite-datafusion`. Each module imports only those listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `environment` | `TableEnvironment` and the Table API |
//! | `session` | our front end for a user's own session |
//! | `statements` | binding statements, and carrying out those that are not queries |
//! | `binder` | what is repaired before and around DataFusion's binder |
//! | `pipeline` | bound queries to the bridge, as batch jobs or as streams |
//! | `stream_builder` | a plan for streams as the operators of `vaterite-stream` |
//! | `catalog` | the tables |
//! | `syntax` | scripts, hints, and the syntax for time |
//! | `run`, `options`, `time_functions` | a planned query; settings; windows and processing time |

mod binder;
mod catalog;
mod environment;
mod options;
mod pipeline;
mod run;
mod session;
mod statements;
mod stream_builder;
mod syntax;
mod time_functions;

pub use catalog::Rows;
pub use environment::{GroupedTable, Table, TableEnvironment};
pub use options::{Mode, Options};
pub use pipeline::StandardPlan;
pub use run::{ChangeBatch, QueryResult, Run};
pub use session::sql_in_session;
pub use statements::{FileFormat, WriteMode};
pub use syntax::Statement;
pub use time_functions::proctime;
use vaterite_bridge::{Error, Explanation, Limit, Place, Result};
