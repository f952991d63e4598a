//! Aggregates that keep their groups up to date, or emit them when their window closes.
//!
//! | File | Job |
//! |---|---|
//! | `slots`, `groups` | A slot for each key, and the calls' accumulators over those |
//! | `updating`, `window` | The two operators |
//! | `accumulator` | Choosing an accumulator, and `DISTINCT` |
//! | `totals`, `exact_sum`, `extremes` | `count`, `sum` and `avg`; floats that are taken back; `min` and `max` |
//! | `general` | Any other function, by DataFusion's accumulators |
//!
//! DataFusion's group accumulators cannot be read without being emptied, and its sliding ones take rows back only in
//! the order of arrival. So the common functions have their own here.

mod accumulator;
mod exact_sum;
mod extremes;
mod general;
mod groups;
mod slots;
mod totals;
mod updating;
mod window;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use vaterite_algebra::ChangeKinds;

use self::groups::Groups;
use self::updating::UpdatingAggregate;
use self::window::WindowAggregate;

use crate::windows::OpenWindows;
use crate::{Clock, StreamExec, WindowSpec};

/// What an aggregate computes.
#[derive(Clone, Debug)]
pub struct AggregateSpec {
    /// The positions of the columns that it groups by.
    pub keys: Vec<usize>,
    /// The functions.
    pub calls: Vec<AggregateCall>,
    /// The keys, and then the result of each call.
    pub schema: SchemaRef,
}

/// A call of an aggregate function.
#[derive(Clone, Debug)]
pub struct AggregateCall {
    /// The function, with its arguments.
    pub function: Arc<AggregateFunctionExpr>,
    /// Only rows for which this is true count.
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    /// What it does with a row that is taken back.
    pub retractions: Retractions,
}

/// What a call does with a row that is taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retractions {
    /// It undoes the row, for which it may have to keep all values.
    Applied,
    /// There is none, or none that could change the result.
    Ignored,
}

impl StreamExec {
    /// Emits each group anew after each round that changes it. Without keys, it has its one row from the first round on.
    pub fn group_aggregate(
        clock: &Clock,
        input: Arc<Self>,
        spec: AggregateSpec,
        kinds: ChangeKinds,
    ) -> Result<Arc<Self>> {
        let (below, time_to_live) = (input.schema(), clock.control().time_to_live.filter(|_| !spec.keys.is_empty()));
        let taken = input.kinds;
        Self::of_operator("StreamGroupAggregate", vec![input], spec.schema.clone(), kinds, move || {
            Ok(UpdatingAggregate::new(Groups::new(&below, &spec)?, taken, kinds, time_to_live))
        })
    }

    /// Emits each group once, when its window closes, and then forgets it. Its input may only insert.
    pub fn window_aggregate(
        clock: &Clock,
        input: Arc<Self>,
        spec: AggregateSpec,
        window: WindowSpec,
    ) -> Result<Arc<Self>> {
        let (below, windows) = (input.schema(), OpenWindows::new(clock, window));
        Self::of_operator("StreamWindowAggregate", vec![input], spec.schema.clone(), ChangeKinds::INSERTS, move || {
            Ok(WindowAggregate::new(Groups::new(&below, &spec)?, windows.clone()))
        })
    }
}
