//! What a plan costs.
//!
//! A [`CostEstimator`] prices single steps from the sizes of their inputs. The kinds [`OwnCost`],
//! [`CumulativeCost`] and [`LowerBoundCost`] apply it to nodes, so that a provider can override any of them.
//!
//! ```
//! use std::sync::Arc;
//! use vaterite_algebra::{DataType, Nullability, Plan, Table};
//! use vaterite_metadata::{Providers, Query};
//! use vaterite_planner::cost::{self, CostModel, CumulativeCost, Factor};
//!
//! let table = Table::new("rides").with_column("id", DataType::Int64, Nullability::NotNull).with_rows(1000.0);
//! let plan = Plan::new();
//! let root = plan.scan(&Arc::new(table))?.node();
//!
//! let query = Query::new(&plan, &cost::with_costs(&Providers::built_in()));
//! let pricing = CostModel::distributed().pricing(&query, root)?;
//! assert_eq!(query.ask(CumulativeCost, root, pricing)?.measured(Factor::Disk), Some(8000.0));
//! # Ok::<(), vaterite_planner::Error>(())
//! ```

mod costs;
mod distributed;
mod estimator;
mod formulas;
pub(crate) mod joins;
mod kinds;
mod local;
pub(crate) mod memory;
mod model;
mod operators;
mod price_list;
mod ranking;

pub use self::costs::{Costs, Factor};
pub use self::distributed::Distributed;
pub use self::estimator::{
    CostEstimator, Driver, HashTable, LocalStrategy, Setting, ShipStrategy, Size, Topology, Unmatched,
};
pub use self::formulas::formula_loader;
pub(crate) use self::kinds::GuessRisk;
pub use self::kinds::{CumulativeCost, LowerBoundCost, OwnCost, with_costs};
pub use self::local::{Local, MAX_ARRAY_SLOTS, Rates};
pub use self::model::{CostModel, Pricing};
pub(crate) use self::ranking::Rank;
pub use self::ranking::{Basis, Ranking};
