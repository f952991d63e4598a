//! Planning for streams. Nothing is left to stock planning here: it knows no changes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::watch;
use vaterite_algebra::Plan;
use vaterite_bridge::{Estimates, Exporter, Goal, Output, Planned, Tables, query_of};
use vaterite_planner::Convention;
use vaterite_stream::{Clock, Control};

use super::{Pipeline, StreamOperators};
use crate::Result;
use crate::stream_builder::{StreamBuilder, StreamInputs};

/// What the streams of one environment share with it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Supervision {
    /// Each job over an unbounded source listens to it.
    pub(crate) stop: watch::Sender<()>,
    pub(crate) late_rows: Arc<AtomicU64>,
}

impl Pipeline {
    pub(super) async fn plan_streams(
        &self,
        analyzed: Vec<Output>,
        tables: &Tables,
        goal: Goal,
    ) -> Result<(Planned, StreamOperators)> {
        let outputs: Vec<Output> = analyzed.into_iter().map(|output| output.for_goal(goal)).collect();
        let plan = Plan::new();
        let mut planned = Planned::default();
        // A metadata query cannot be held across `await`.
        let (roots, inputs, estimates, optimized) = {
            let optimization = self.planner.optimize(&plan, &outputs, tables, Convention::STREAM)?;
            planned.explanation = (goal != Goal::Run).then(|| optimization.explanation()).transpose()?;
            if goal == Goal::Explain {
                return Ok((planned, StreamOperators::new()));
            }
            let inputs = StreamInputs::of(optimization.query(), optimization.root())?;
            let estimates = Estimates::of(optimization.query(), &inputs.tables)?;
            (optimization.outputs(), inputs, estimates, optimization.into_optimized())
        };

        let mut batch = self.planner.builder(&plan, &estimates, goal);
        let mut table_operators = Vec::with_capacity(inputs.tables.len());
        for &root in &inputs.tables {
            let schema = Exporter::new(&plan, self.state()).schema(plan.node(root).columns())?;
            table_operators.push(batch.standalone(root, &schema).await?);
        }
        let rows_per_round = inputs.rows_per_round(self.state());
        let inputs = inputs.open(table_operators, self.state()).await?;

        // A replay that was stopped would pass for a whole one. Like a batch job, it is cancelled by dropping it.
        let stop = if inputs.is_unbounded() { self.supervision.stop.subscribe() } else { watch::channel(()).1 };
        let late_rows = self.supervision.late_rows.clone();
        let clock = Clock::new(Control {
            time_to_live: self.state_ttl,
            idle_time: self.idle_time,
            stop,
            late_rows,
            rows_per_round,
        });
        let (sinks, operators) = {
            let query = self.planner.query(&plan);
            let mut builder =
                StreamBuilder::new(&query, &optimized, self.state(), clock, inputs, batch.pending_errors());
            let sink = |(output, &root): (&Output, _)| builder.sink(root, query_of(&output.statement).schema());
            let sinks = outputs.iter().zip(&roots).map(sink).collect::<Result<Vec<_>>>()?;
            (sinks, builder.into_operators())
        };
        for ((output, root), sink) in outputs.iter().zip(roots).zip(sinks) {
            planned.operators.push(batch.around(&output.statement, root, sink).await?);
        }
        planned.profile = batch.into_profile();
        Ok((planned, operators))
    }
}
