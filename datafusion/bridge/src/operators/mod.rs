//! Operators of our own.
//!
//! | File | Job |
//! |---|---|
//! | `spool/` | runs a block once for several readers |
//! | `recursion/` | recursive queries |
//! | `index_join/` | joins by ranges, and by the parts of an `OR` |
//! | `spilling_join` | runs a hash join in parts under a memory limit |
//! | `drop_repeats` | keeps a semi join from visiting all pairs of equal keys |
//! | `held_error` | keeps the error of a subquery from a query that does not need it |
//! | `spill` | the temporary files of joins that work in parts |
//! | `headroom` | keeps operators that can spill from starving the others |
//! | `relay` | the common part of operators that only pass batches on |
//! | `array_table` | lets a join on one integer use a larger array |
//! | `grow_stack` | gives a deep plan the stack to run |
//! | `stand_in` | a finished plan as a leaf of a logical one |

pub(crate) mod array_table;
pub(crate) mod drop_repeats;
pub(crate) mod grow_stack;
pub(crate) mod headroom;
pub(crate) mod held_error;
pub(crate) mod index_join;
pub(crate) mod recursion;
pub(crate) mod relay;
mod spill;
pub(crate) mod spilling_join;
pub(crate) mod spool;
pub(crate) mod stand_in;

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

/// One of DataFusion's operators, with all below it.
pub type Operator = Arc<dyn ExecutionPlan>;

/// A copy of `task`, to give part of a plan other settings or another memory pool.
pub(crate) fn copy_of(task: &TaskContext) -> TaskContext {
    TaskContext::new(
        task.task_id(),
        task.session_id(),
        task.session_config().clone(),
        task.scalar_functions().clone(),
        task.higher_order_functions().clone(),
        task.aggregate_functions().clone(),
        task.window_functions().clone(),
        task.runtime_env(),
    )
}
