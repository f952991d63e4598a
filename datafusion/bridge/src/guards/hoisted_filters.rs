//! DataFusion's physical rules compute each part of a nested-loop join's filter that reads just one side on all rows of
//! that side, also a part that the rest of the filter guards. They leave alone what is volatile.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::Expr;

use super::false_constants::opaque;
use crate::Result;

/// A `filter` that may fail, in a form of which nothing is computed below its join.
pub(crate) fn kept_in_the_join(filter: Expr) -> Result<Expr> {
    let hide = |part: Expr| match part {
        Expr::Column(_) => Ok(Transformed::yes(opaque(part)?)),
        _ => Ok(Transformed::no(part)),
    };
    Ok(filter.transform_up(hide).data()?)
}
