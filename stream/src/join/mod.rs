//! Joins of every kind: of two streams, of a stream and a table, and within a time interval.
//!
//! Each side keeps its distinct rows with their numbers of copies, before the round and after. A pair's copies are the
//! product of those, so the difference is the round's exact change. It is emitted as deletes, and then inserts.

mod operator;
mod side;
mod table;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use vaterite_algebra::{ChangeKinds, JoinKind, Side};

use self::operator::Join;
use crate::{Clock, StreamExec, TimeSource};

/// What a join computes.
#[derive(Clone, Debug)]
pub struct JoinSpec {
    /// Which rows and columns come out.
    pub kind: JoinKind,
    /// The columns that must be equal.
    pub keys: Vec<JoinKey>,
    /// The rest of the condition, over the columns of the left input and then those of the right.
    pub residual: Option<Arc<dyn PhysicalExpr>>,
    /// How long rows are kept.
    pub retention: Retention,
    /// The columns of the result.
    pub schema: SchemaRef,
}

/// A column of each input, of one type, that must be equal.
#[derive(Clone, Copy, Debug)]
pub struct JoinKey {
    /// Their positions in the left input, and in the right.
    pub columns: [usize; 2],
    /// Whether NULL equals NULL.
    pub matches_null: bool,
}

/// How long a join keeps rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Retention {
    /// Until they are taken back, or have outlived their time to live.
    Both,
    /// This side is a table, complete after the first round. Only its rows are kept.
    Table(Side),
    /// Until no match can come. Only then is a row emitted on its own, so nothing is ever taken back.
    Interval(IntervalSpec),
}

/// How far apart the times of matching rows can be. Both inputs may only insert.
#[derive(Clone, Copy, Debug)]
pub struct IntervalSpec {
    /// The position of the time in the left input, and in the right.
    pub times: [usize; 2],
    /// For each side, the most nanoseconds by which a match's time can lie after that of its own row.
    pub reach: [i128; 2],
    /// Which clock both follow.
    pub time: TimeSource,
}

impl StreamExec {
    /// Joins each partition of the left input with the same one of the right.
    pub fn join(clock: &Clock, inputs: [Arc<Self>; 2], spec: JoinSpec, kinds: ChangeKinds) -> Result<Arc<Self>> {
        let name = match spec.retention {
            Retention::Both => "StreamJoin",
            Retention::Table(_) => "StreamTableJoin",
            Retention::Interval(interval) => {
                if interval.time == TimeSource::Processing {
                    clock.keep_ticking();
                }
                "StreamIntervalJoin"
            }
        };
        let (schemas, control) = (inputs.each_ref().map(|input| input.schema()), clock.control().clone());
        Self::of_operator(name, inputs.into(), spec.schema.clone(), kinds, move || {
            Join::new(&schemas, spec.clone(), control.clone())
        })
    }
}
