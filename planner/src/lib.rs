//! Vaterite's planner. All that it knows about a plan, it learns from the metadata query.
//!
//! ```
//! use std::sync::Arc;
//! use vaterite_algebra::{DataType, KeyKind, Nullability, Plan, Table};
//! use vaterite_metadata::{Providers, Query};
//! use vaterite_planner::Planner;
//!
//! let docks = Table::new("docks")
//!     .with_column("id", DataType::Int64, Nullability::NotNull)
//!     .with_key(KeyKind::Primary, &["id"])?;
//! let plan = Plan::new();
//! let root = plan.scan(&Arc::new(docks))?.distinct()?.node();
//!
//! let optimized = Planner::new().optimize(&Query::new(&plan, &Providers::built_in()), root)?;
//! assert_eq!(plan.show_tree(optimized.root), "Scan docks [id]\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod build_side;
mod distinct;
mod error;
mod planner;
mod rewrite;

pub use error::{Error, Result};
pub use planner::{Optimized, Planner};
