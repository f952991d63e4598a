//! Guards against the faults of DataFusion 55, a file for each. `docs/guards.md` lists them. The other files are:
//!
//! | File | Job |
//! |---|---|
//! | `rewrite` | applies the guards that are functions to an expression or a logical plan |
//! | `fallback`, `stock_errors`, `stock_subqueries` | why a query cannot be left to stock planning |
//! | `stock_operators` | applies the other guards to a query that is left to it |
//! | `keys` | picks the guard for a value that is compared |
//! | `unary`, `aggregate` | the common parts of our scalar and aggregate functions |
//! | `footers` | finds the Parquet files of a scan, and reads their footers |

mod aggregate;
mod casts;
mod constant_call;
mod date_difference;
pub(crate) mod decimal_overflow;
pub(crate) mod distinct_aggregate;
mod double_digits;
pub(crate) mod eager_subquery;
pub(crate) mod exchange_spill;
mod fallback;
pub(crate) mod false_constants;
pub(crate) mod false_keys;
pub(crate) mod false_orders;
pub(crate) mod file_functions;
pub(crate) mod filter_bounds;
mod float_extremes;
pub(crate) mod float_keys;
pub(crate) mod footers;
pub(crate) mod hoisted_filters;
pub(crate) mod int96;
pub(crate) mod intervals;
pub(crate) mod join_filter_wait;
pub(crate) mod join_limit;
pub(crate) mod keys;
mod merged_lists;
pub(crate) mod nested_loop_spill;
pub(crate) mod null_aware_join;
mod null_structs;
pub(crate) mod parquet_bounds;
pub(crate) mod range_frames;
pub(crate) mod range_types;
mod rewrite;
pub(crate) mod runtime_filter_keys;
mod sliding_frames;
mod stock_errors;
mod stock_operators;
mod stock_subqueries;
mod sum_overflow;
mod unary;
pub(crate) mod view_keys;
pub(crate) mod volatile_between;
pub(crate) mod window_order;
pub(crate) mod wrapping_arithmetic;

use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub(crate) use self::fallback::why_stock_is_wrong;
pub use self::int96::read_int96_as_microseconds;
pub use self::rewrite::guarded_expr;
pub(crate) use self::rewrite::{guarded_plan, guarded_sources, with_unplanned_guards};
pub(crate) use self::stock_operators::guarded_state;
use self::wrapping_arithmetic::Checked;

/// The scalar functions that guards put into a logical plan.
pub(crate) fn scalar_functions() -> Vec<ScalarUDF> {
    let unary = [
        decimal_overflow::WITHIN_PRECISION,
        intervals::INTERVAL_KEY,
        unary::OPAQUE,
        float_keys::FLOAT_KEY,
        float_keys::POSITIVE_NAN,
        null_structs::NULL_FIELDS,
    ];
    let mut functions = vec![false_constants::always(), double_digits::function(), volatile_between::function()];
    functions.extend(unary.map(unary::Unary::function));
    functions.extend(Checked::ALL.map(Checked::function));
    functions
}

/// The aggregate functions that guards put into a logical plan.
pub(crate) fn aggregate_functions() -> Vec<AggregateUDF> {
    [sum_overflow::functions(), float_extremes::functions(), intervals::functions(), sliding_frames::functions()]
        .concat()
}

/// Whether operators may be denied memory, and then spill.
pub(crate) fn may_spill(state: &SessionState) -> bool {
    !matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Infinite)
}
