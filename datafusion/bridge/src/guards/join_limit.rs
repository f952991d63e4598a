//! A hash join with a limit and an empty loaded side yields nothing until its other side has ended, which a recursive
//! query may never do. Without the limit it yields each batch once that is full.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, Result};
use datafusion::physical_plan::joins::HashJoinExec;

use crate::operators::recursion::RecursiveQueryExec;

/// Whether `join` is sure to end if it is given a limit.
pub(crate) fn takes_a_limit(join: &HashJoinExec) -> Result<bool> {
    let keeps_unmatched =
        matches!(join.join_type(), JoinType::Right | JoinType::Full | JoinType::RightAnti | JoinType::RightMark);
    Ok(!keeps_unmatched || !join.right().exists(|operator| Ok(operator.is::<RecursiveQueryExec>()))?)
}
