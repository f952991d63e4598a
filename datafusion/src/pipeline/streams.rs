//! Planning for streams. Nothing is left to stock planning here: it knows no changes.

use std::sync::Arc;
use std::time::Instant;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use tokio::sync::watch;
use vaterite_algebra::Plan;
use vaterite_planner::Convention;
use vaterite_stream::{Clock, Control};

use super::ours::{import_all, outputs, stand_ins};
use super::{Goal, Output, Pipeline, Planned, query_within};
use crate::catalog::CatalogTable;
use crate::export::{Folder, ReadyNode, StreamExporter, StreamInputs};
use crate::{Error, Mode, Result};

impl Pipeline<'_> {
    /// Whether a job with this statement in it is planned for streams.
    pub(crate) async fn is_stream(&self, statement: &LogicalPlan) -> Result<bool> {
        if self.is_stock() {
            return Ok(false);
        }
        self.measure(statement).await?;

        Ok(self.mode == Mode::Stream
            || self.options.planner.convention() == Convention::STREAM
            || CatalogTable::read_by(statement)?.iter().any(|table| table.is_stream()))
    }

    pub(super) async fn plan_streams(&self, simplified: &[Output], goal: Goal<'_>) -> Result<Planned> {
        let (plan, mut planned) = (Plan::new(), Planned::default());
        let mut statements: Vec<LogicalPlan> = simplified.iter().map(|output| output.plan.clone()).collect();
        let root = import_all(&plan, &mut statements, simplified)?;
        // A metadata query cannot be held while DataFusion's planner is awaited.
        let (optimized, inputs) = {
            let query = self.query(&plan);
            let optimized = self.planner().for_streams().optimize_with(&query, root, &Folder(&self.state))?;
            if !matches!(goal, Goal::Run) {
                planned.explanation = Some(self.explanation(&query, root, &optimized, Instant::now())?);
            }
            if matches!(goal, Goal::Explain) {
                return Ok(planned);
            }
            let inputs = StreamInputs::of(&query, optimized.root, &self.state, goal.counting())?;
            (optimized, inputs)
        };
        let tables = self.physical(&plan, optimized.root, &inputs.tables, goal).await?;
        let rows_per_round = inputs.rows_per_round(&self.state);
        let inputs = inputs.open(tables, &self.state).await?;
        let mut sinks: Vec<Option<Arc<dyn ExecutionPlan>>> = Vec::with_capacity(statements.len());
        {
            // A replay that was stopped would pass for a whole one. Like a batch job, it is cancelled by dropping it.
            let stop = if inputs.is_unbounded() { self.supervision.stop.subscribe() } else { watch::channel(()).1 };
            let late_rows = self.supervision.late_rows.clone();
            let clock = Clock::new(Control { time_to_live: self.options.state_ttl, stop, late_rows, rows_per_round });
            let (query, roots) = (self.query(&plan), outputs(&plan, optimized.root));
            if roots.len() != statements.len() {
                return Err(Error::unsupported("a phase that changes the sinks of a job"));
            }
            let mut exporter = StreamExporter::new(&query, &optimized, &self.state, clock, inputs);
            for (statement, root) in statements.iter_mut().zip(roots) {
                let writes = matches!(statement, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
                let rows = query_within(statement);
                let sink = exporter.sink(root, rows.schema())?;
                *rows = ReadyNode::of(sink.clone(), rows.schema().clone());
                sinks.push((!writes).then_some(sink));
            }
            if matches!(goal, Goal::Count(_)) {
                (planned.stream_operators, planned.stand_ins) = (exporter.into_operators(), stand_ins(&plan));
            }
        }
        for (statement, sink) in statements.into_iter().zip(sinks) {
            planned.physical.push(match sink {
                Some(sink) => sink,
                None => self.physical(&plan, optimized.root, &[statement], goal).await?.remove(0),
            });
        }
        Ok(planned)
    }
}
