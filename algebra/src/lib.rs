//! Relational algebra for Vaterite: types, expressions, operators, tables, and the arena that holds a plan.
//!
//! ```
//! use std::sync::Arc;
//! use vaterite_algebra::{Comparison, DataType, Nullability, Plan, Table};
//!
//! let rides = Arc::new(
//!     Table::new("rides")
//!         .with_column("id", DataType::Int64, Nullability::NotNull)
//!         .with_column("minutes", DataType::Int64, Nullability::Nullable),
//! );
//! let plan = Plan::new();
//! let scan = plan.scan(&rides)?;
//! let long = plan.compare(Comparison::Gt, scan.reference("minutes")?, plan.literal(30));
//! let root = scan.filter(long)?.node();
//!
//! assert_eq!(plan.show_tree(root), "Filter minutes > 30\n  Scan rides [id, minutes]\n");
//! # Ok::<(), vaterite_algebra::Error>(())
//! ```

mod aliases;
mod arena;
mod builder;
mod change;
mod check;
mod class;
mod class_filter;
mod column_set;
mod data_type;
mod error;
mod expr;
mod frequencies;
mod handle;
mod ids;
mod interval;
mod node;
mod operator;
mod operators;
mod plan;
mod sample;
mod stack;
mod statistics;
mod table;
mod time;
mod value;

pub use builder::Builder;
pub use change::{ChangeKind, ChangeKinds};
pub use class::ClassId;
pub use class_filter::type_bits;
pub use column_set::ColumnSet;
pub use data_type::{DataType, TextLayout, TimeUnit};
pub use error::{Error, Result, nearest_name};
pub use expr::{
    Arithmetic, CaseSensitivity, Comparison, Expr, ExprKind, Failure, Fold, Function, NullBehavior, OnFailure,
    SubqueryKind, Test, Volatility,
};
pub use frequencies::{KeyCounts, KeyFrequencies};
pub use handle::Handle;
pub use ids::{ColumnId, ExprId, NodeId};
pub use interval::Interval;
pub use node::Node;
pub use operator::{AnyNode, Operator};
pub use operators::*;
pub use plan::{Column, Plan, PlanId};
pub use sample::{NO_ROW, RowSet, Sample, SampledColumn, Selection};
pub use stack::with_stack;
pub use statistics::{ColumnStatistics, TableStatistics};
pub use table::{Enforcement, ForeignKey, KeyKind, Nullability, Table, TableColumn, TableKey, TableKind};
pub use time::{IntervalLength, PROCESSING_TIME, Watermark, WindowAssignment, WindowBound};
pub use value::Value;
