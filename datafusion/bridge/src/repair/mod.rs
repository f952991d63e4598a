//! Repairs of a bound plan around DataFusion's type coercion. They serve every entry point.
//!
//! | File | Job |
//! |---|---|
//! | `dates` | dates and timestamps that nanoseconds cannot hold |
//! | `deep` | an expression of very many levels |
//! | `exact` | the value of a constant, from its digits |
//! | `join_chains` | coercion itself, for a long chain of joins |
//! | `literals` | a literal beside a decimal or a 32-bit float |
//! | `order_by` | what a subquery in `ORDER BY` reads from outside |
//! | `outer_types` | the type of an outer reference to a union |
//! | `sealed` | a leaf that hides a plan |
//! | `similar` | `SIMILAR TO` |
//! | `zones` | a date or a timestamp without a zone beside one with a zone |

mod dates;
mod deep;
mod exact;
mod join_chains;
mod literals;
mod order_by;
mod outer_types;
mod sealed;
mod similar;
mod zones;

use datafusion::common::Result;
use datafusion::common::tree_node::TransformedResult;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub use self::exact::long_double;
pub(crate) use self::join_chains::coerce;
pub use self::order_by::outer_columns;
pub use self::outer_types::coerced_schema;
pub use self::sealed::Sealed;
pub(crate) use self::similar::similar_to_regex;
use crate::guards::range_types;
use crate::rewrite::compared;
pub use crate::rewrite::{any_expr, rewrite_exprs};

pub(crate) fn before_coercion(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let repair = |node| {
        order_by::supply_outer_columns(node)?
            .transform_data(outer_types::retype)?
            .transform_data(deep::split)?
            .transform_data(similar::translate)?
            .transform_data(|node| zones::before_coercion(node, config))?
            .transform_data(literals::before_coercion)
    };
    range_types::with_accepted_frames(plan.transform_up_with_subqueries(repair).data()?)
}

pub(crate) fn after_coercion(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let repair = |node| {
        zones::after_coercion(node, config)?.transform_data(literals::after_coercion)?.transform_data(dates::compare)
    };
    plan.transform_up_with_subqueries(repair).data()
}

/// The operands of which `expr` returns one, if it is a `CASE` or the like.
fn alternatives(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Alias(alias) => vec![&mut *alias.expr],
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, result)| &mut **result);
            results.chain(case.else_expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call) if matches!(call.func.name(), "coalesce" | "nvl" | "greatest" | "least") => {
            call.args.iter_mut().collect()
        }
        _ => Vec::new(),
    }
}
