//! The standard rewrites that need to see more than a few nodes at once.

mod common_expressions;
mod prune_columns;
mod self_join;

pub(crate) use self::common_expressions::share_expressions;
pub(crate) use self::prune_columns::prune_columns;
pub(crate) use self::self_join::aggregates_to_windows;

pub(crate) const PRUNE_COLUMNS: &str = "PruneColumns";
