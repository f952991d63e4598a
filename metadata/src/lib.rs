//! Answers an optimizer's questions about a plan: how many rows, which keys, how selective, how large.
//!
//! A [`Kind`] is a question. A [`Handler`] answers it for one class of nodes, a [`Provider`] is a named
//! set of handlers, and [`Providers`] is a chain of those. A [`Query`] asks the chain and remembers
//! the answers. Once a kind is asked often, Cranelift turns its dispatch into machine code.
//!
//! ```
//! use std::sync::Arc;
//! use vaterite_algebra::{Comparison, DataType, KeyKind, Nullability, Plan, Table};
//! use vaterite_metadata::{Bound, MaxRows, Providers, Query, RowCount};
//!
//! let docks = Table::new("docks")
//!     .with_column("id", DataType::Int64, Nullability::NotNull)
//!     .with_key(KeyKind::Primary, &["id"])?
//!     .with_rows(400.0);
//! let plan = Plan::new();
//! let scan = plan.scan(&Arc::new(docks))?;
//! let lookup = scan.filter(plan.compare(Comparison::Eq, scan.reference("id")?, plan.literal(7)))?;
//!
//! let providers = Providers::built_in();
//! let query = Query::new(&plan, &providers);
//! assert_eq!(query.get(RowCount, scan.node())?.value(), Some(400.0));
//! assert_eq!(query.get(MaxRows, lookup.node())?, Bound::AtMost(1));
//! # Ok::<(), vaterite_metadata::Error>(())
//! ```
//!
//! The [`tutorials`] add a node class, add a kind and override a provider. [`FormulaLoader`] reads a
//! provider from a file, [`Host`] puts the framework on another optimizer's nodes, and [`harness`] times it.

#![forbid(unsafe_code)]

mod calculation;
mod chain;
mod dispatcher;
mod erased;
mod error;
mod estimate;
pub mod estimation;
mod family;
mod formula;
mod formula_file;
mod handler;
pub mod harness;
mod host;
mod kind;
mod kinds;
mod memo_tables;
mod provider;
mod query;
pub mod tutorials;

pub use calculation::Calculation;
pub use chain::Providers;
pub use error::{Error, ErrorKind, Result};
pub use estimate::{Estimate, Source};
pub use formula::Formula;
pub use formula_file::{FormulaFileError, FormulaLoader};
pub use handler::{Answer, Call, Handler};
pub use host::Host;
pub use kind::{Kind, Nature, Range};
pub use kinds::*;
pub use provider::{IdleHandler, Provider};
pub use query::{Backend, Counters, Memo, Query};
/// Node ids, classes and statistics, for a crate that depends on this one alone.
pub use vaterite_algebra as algebra;
