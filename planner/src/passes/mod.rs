//! The standard rewrites that need to see more than a few nodes at once.

mod join_order;
mod prune_columns;

pub(crate) use self::join_order::order_joins;
pub(crate) use self::prune_columns::prune_columns;
