//! Vaterite's planner. All that it knows about a plan, it learns from the metadata query.
//!
//! A [`Planner`] is a list of named [`Phase`]s. A phase runs [`RuleSet`]s to a fixed point, [`Pass`]es over the
//! whole plan, and [`Volcano`] searches for the lowest [`cost`]. A [`Rule`] rewrites one small tree of nodes.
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

mod budget;
mod cancellation;
mod context;
pub mod cost;
mod decorrelate;
mod eager;
mod effects;
mod error;
mod hep;
mod join_order;
mod passes;
mod phase;
mod physical;
mod planner;
mod rewrite;
mod rule;
mod rules;
mod sharing;
mod simplify;
mod stages;
mod standard;
mod strategies;
mod stream;
mod volcano;

pub use budget::Budget;
pub use cancellation::Cancellation;
pub use context::Context;
pub use decorrelate::SINGLE_VALUE;
pub use error::{Error, Result};
pub use hep::{Order, RuleSet, StopReason};
pub use phase::{Pass, Phase, PhaseReport};
pub use planner::{Optimized, Planner};
pub use rule::{Match, Operand, Rule};
pub use sharing::Share;
pub use stages::{Stage, stages};
pub use strategies::Strategies;
pub use volcano::{Alternative, Convention, Implementation, Request, Trait, Traits, Volcano};
