//! To estimate a filter, DataFusion casts the least and the greatest value that a column may have. The query fails if
//! those change places, as 4 and 16 do as text, or if one does not fit, even though no row of the filter has it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_expr::intervals::utils::{check_support, is_datatype_supported};

use super::unary::OPAQUE;
use crate::types::from_arrow;

/// `predicate` over rows of `schema`, with such casts out of sight.
pub(crate) fn guarded(predicate: Arc<dyn PhysicalExpr>, schema: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    if !check_support(&predicate, schema) {
        return Ok(predicate);
    }
    let hide = |part: Arc<dyn PhysicalExpr>| match part.downcast_ref::<CastExpr>() {
        Some(cast) if breaks_bounds(&cast.expr().data_type(schema)?, cast.cast_type()) => {
            OPAQUE.around(part, schema).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(part)),
    };
    predicate.transform_up(hide).data()
}

/// Likewise, for a filter whose operator another planner makes.
pub(super) fn guarded_logical(predicate: Expr, schema: &DFSchema) -> Result<Expr> {
    let hide = |mut part: Expr| match &part {
        Expr::Cast(cast)
            if cast.expr.any_column_refs()
                && cast.expr.get_type(schema).is_ok_and(|from| breaks_bounds(&from, cast.field.data_type())) =>
        {
            OPAQUE.wrap(&mut part).map(|()| Transformed::yes(part))
        }
        _ => Ok(Transformed::no(part)),
    };
    predicate.transform_up(hide).data()
}

fn breaks_bounds(from: &DataType, to: &DataType) -> bool {
    let keeps_them = from.is_numeric() && to.is_floating() || from_arrow(from).widens_to(&from_arrow(to));
    is_datatype_supported(from) && !keeps_them
}
