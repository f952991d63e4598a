//! Plans with Vaterite, and runs on an Apache Ballista cluster.
//!
//! ```no_run
//! use vaterite_ballista::Cluster;
//! use vaterite_datafusion::Options;
//!
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! let cluster = Cluster::connect("df://127.0.0.1:50050".parse()?, Options::default()).await?;
//! cluster.environment().register_folder("/shared/tpch")?;
//! cluster.environment().declare_script("ALTER TABLE customer ADD PRIMARY KEY (c_custkey)").await?;
//!
//! let jobs = cluster.run_script("SELECT count(*) FROM orders JOIN customer ON o_custkey = c_custkey").await?;
//! assert_eq!(jobs[0].row_count(), 1);
//! for stage in cluster.stages(&jobs[0].id).await? {
//!     println!("{stage}");
//! }
//! # Ok::<(), vaterite_ballista::Error>(())
//! # }).unwrap();
//! ```
//!
//! A query is planned in this process, under the `distributed` cost model, and sent as a logical plan. The cluster
//! consists of a [`Scheduler`], which leaves the order of its joins alone, and any number of [`Executor`]s. Each of
//! them must see a table's files under the same path.

mod address;
mod chunks;
mod cluster;
mod error;
mod job;
mod limits;
mod probe;
mod server;
mod session;
mod views;

pub use address::SchedulerUrl;
pub use cluster::Cluster;
pub use error::{Error, Result};
pub use job::{FinishedJob, JobId, JobStage, Operator};
pub use server::{Executor, ExecutorOptions, Scheduler, SchedulerOptions};
