//! Guards against the faults of DataFusion 55, a file for each. `docs/guards.md` lists them.
//!
//! | File | DataFusion's fault |
//! |---|---|
//! | `join_filter_wait` | a join with a runtime filter waits for partitions that nobody reads |
//! | `exchange_spill` | an exchange that spills from several inputs waits for ever |
//! | `nested_loop_spill` | a nested-loop join that spills loses or repeats rows |
//! | `null_aware_join` | the partitions of a `NOT IN` share flags without synchronizing |
//! | `runtime_filter_keys` | runtime filters drop matches on some types |
//! | `parquet_bounds` | bounds that leave out NaN or a row group are taken for exact |
//! | `int96` | timestamps wrap around |
//! | `casts` | casts are dropped from comparisons, and taken to keep order |
//! | `file_functions` | `input_file_name()` and `file_row_index()` run only within a scan |
//! | `float_keys` | -0 differs from 0, and one NaN from another |
//! | `float_extremes` | a grouped `min` or `max` mishandles infinity and NaN |
//! | `sum_overflow` | `sum` and `avg` wrap around |
//! | `wrapping_arithmetic` | so do `+`, `-` and `*` on integers |
//! | `distinct_aggregate` | aggregates ignore or refuse `DISTINCT` |
//! | `volatile_between` | `BETWEEN` draws its operand twice |
//! | `eager_subquery` | a subquery fails the query, though no row reads it |
//! | `sliding_frames` | a value that has left a frame still affects it |
//! | `range_frames` | `RANGE` offsets mishandle NULLs and the ends of a type |
//! | `range_types` | `RANGE` frames refuse some types of key, and drop a large offset |
//! | `window_order` | a window does not recognize the order that it asked for |
//! | `null_structs` | the fields of a NULL struct have values |
//! | `false_constants` | a column is taken for constant or sorted, though it may be NULL |
//!
//! | File | Job |
//! |---|---|
//! | `rewrite` | applies the guards that are functions to an expression or a logical plan |
//! | `fallback` | why a query cannot be left to stock planning |
//! | `unary`, `aggregate` | the common parts of our scalar and aggregate functions |
//! | `footers` | finds the Parquet files of a scan, and reads their footers |

mod aggregate;
mod casts;
pub(crate) mod distinct_aggregate;
pub(crate) mod eager_subquery;
pub(crate) mod exchange_spill;
mod fallback;
pub(crate) mod false_constants;
pub(crate) mod file_functions;
mod float_extremes;
pub(crate) mod float_keys;
pub(crate) mod footers;
pub(crate) mod int96;
pub(crate) mod join_filter_wait;
pub(crate) mod nested_loop_spill;
pub(crate) mod null_aware_join;
mod null_structs;
pub(crate) mod parquet_bounds;
pub(crate) mod range_frames;
pub(crate) mod range_types;
mod rewrite;
pub(crate) mod runtime_filter_keys;
mod sliding_frames;
mod sum_overflow;
mod unary;
pub(crate) mod volatile_between;
pub(crate) mod window_order;
pub(crate) mod wrapping_arithmetic;

use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub(crate) use self::fallback::why_stock_is_wrong;
pub use self::int96::read_int96_as_microseconds;
pub use self::rewrite::guarded_expr;
pub(crate) use self::rewrite::{guarded_plan, guarded_sources, with_checked_arithmetic};
use self::wrapping_arithmetic::Checked;

/// The scalar functions that guards put into a logical plan.
pub(crate) fn scalar_functions() -> Vec<ScalarUDF> {
    let unary = [casts::OPAQUE_CAST, float_keys::FLOAT_KEY, float_keys::POSITIVE_NAN, null_structs::NULL_FIELDS];
    let mut functions = vec![false_constants::always(), volatile_between::function()];
    functions.extend(unary.map(unary::Unary::function));
    functions.extend(Checked::ALL.map(Checked::function));
    functions
}

/// The aggregate functions that guards put into a logical plan.
pub(crate) fn aggregate_functions() -> Vec<AggregateUDF> {
    [sum_overflow::functions(), float_extremes::functions(), sliding_frames::functions()].concat()
}

/// Whether operators may be denied memory, and then spill.
pub(crate) fn may_spill(state: &SessionState) -> bool {
    !matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Infinite)
}
